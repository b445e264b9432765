/* Files in the test's folder. Writers return `path`. */
#pragma once

#include <ringside/admin.h>

/* Ends with a zero byte, and is valid until the next call. `size` can be NULL. */
char *read_file(const char *path, size_t *size);

const char *write_file(const char *path, const void *data, size_t size);
const char *write_text(const char *path, const char *contents);
const char *copy_file(const char *path, const char *original);
size_t file_size(const char *path);

/* Creates the file if need be, and maps it shared. */
void *map_file(const char *path, size_t size);

const char *write_safetensors(const char *path, const ringside_weight *weights, size_t count);

/* A float32 array of shape [1, count]. */
const char *write_npy_row(const char *path, const float *values, size_t count);

size_t count_entries(const char *folder);

/* Mounts an empty file system that only this process and its children see, or skips the test. */
void mount_private(const char *folder, size_t size);
