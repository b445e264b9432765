/* Numbers of bytes, as users read and write them. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* "512 B", "1.5 MiB". Meant for a format argument: size_text(bytes).text */
struct size_text {
    char text[32];
};
struct size_text size_text(uint64_t bytes);

/* "4096", "512MiB", "2G" (binary) or "2 GB" (decimal); at least a byte. Fails like the parsers of
 * text.h. */
int parse_size(const char *text, int64_t *bytes, struct error *error);
