/* Whole-file input and output. */
#pragma once

#include "base/source.h"

/* Reads a regular file or a pipe to its end, into memory for bytes_free(). A copy, not a mapping,
 * because the file can change afterwards. The caller's message names the file. */
int file_read(int fd, struct bytes *contents, struct error *error);

/* The same by path, relative to the folder `directory` or AT_FDCWD. The message names the path. */
int file_read_path(int directory, const char *path, struct bytes *contents, struct error *error);

void bytes_free(struct bytes *contents);

int file_write(int fd, const void *data, size_t size, struct error *error);
