/* Whole-file input and output. */
#pragma once

#include "base/source.h"

#include <stdbool.h>

/* Reads a regular file or a pipe to its end, into memory for bytes_free(). A copy, not a mapping,
 * because the file can change afterwards. The caller's message names the file. */
int file_read(int fd, struct bytes *contents, struct error *error);

/* Fails with -EFBIG for more than `max` bytes; for a regular file, before it reads any. */
int file_read_up_to(int fd, size_t max, struct bytes *contents, struct error *error);

/* A descriptor for those, or a negative errno value. The path is relative to the folder `directory`
 * or AT_FDCWD, and the message names it. */
int file_open(int directory, const char *path, struct error *error);

/* file_open(), then file_read(). */
int file_read_path(int directory, const char *path, struct bytes *contents, struct error *error);

/* For /proc and /sys: as much as fits in `size` bytes with a terminator, or only its first line.
 * Neither allocates. False, with an empty text, if there is nothing to read. */
bool file_read_start(const char *path, char *text, size_t size);
bool file_read_line(const char *path, char *text, size_t size);

void bytes_free(struct bytes *contents);

int file_write(int fd, const void *data, size_t size, struct error *error);
