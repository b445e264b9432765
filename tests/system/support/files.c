#include "files.h"

#include "harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

char *read_file(const char *path, size_t *size)
{
    static char contents[1 << 20];
    FILE *file = fopen(path, "re");
    if (!file)
        fail_at(HERE, "cannot open %s", path);
    size_t length = fread(contents, 1, sizeof contents, file);
    fclose(file);
    CHECK(length < sizeof contents);
    contents[length] = 0;
    if (size)
        *size = length;
    return contents;
}

static FILE *create(const char *path)
{
    FILE *file = fopen(path, "we");
    CHECK(file);
    return file;
}

static void put(FILE *file, const void *data, size_t size)
{
    CHECK_EQUAL(fwrite(data, 1, size, file), size);
}

const char *write_file(const char *path, const void *data, size_t size)
{
    FILE *file = create(path);
    put(file, data, size);
    CHECK_OK(fclose(file));
    return path;
}

const char *write_text(const char *path, const char *contents)
{
    return write_file(path, contents, strlen(contents));
}

const char *copy_file(const char *path, const char *original)
{
    size_t size;
    const char *contents = read_file(original, &size);
    return write_file(path, contents, size);
}

size_t file_size(const char *path)
{
    struct stat info;
    CHECK_OK(stat(path, &info));
    return (size_t)info.st_size;
}

void *map_file(const char *path, size_t size)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(fd >= 0);
    CHECK_OK(ftruncate(fd, (off_t)size));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(memory != MAP_FAILED);
    close(fd);
    return memory;
}

static json_t *safetensors_entry(const ringside_tensor *tensor, size_t offset)
{
    static const char *const types[] = {
        [RINGSIDE_FLOAT32] = "F32",   [RINGSIDE_FLOAT64] = "F64", [RINGSIDE_FLOAT16] = "F16",
        [RINGSIDE_BFLOAT16] = "BF16", [RINGSIDE_INT32] = "I32",   [RINGSIDE_INT64] = "I64",
    };
    json_t *shape = json_array();
    for (int i = 0; i < tensor->shape.rank; i++)
        json_array_append_new(shape, json_integer(tensor->shape.dims[i]));
    return json_pack("{ss so s[II]}", "dtype", types[tensor->type], "shape", shape, "data_offsets",
                     (json_int_t)offset, (json_int_t)offset + (json_int_t)tensor->bytes);
}

const char *write_safetensors(const char *path, const ringside_weight *weights, size_t count)
{
    json_t *entries = json_object();
    for (size_t i = 0, offset = 0; i < count; offset += weights[i++].tensor.bytes)
        json_object_set_new(entries, weights[i].tensor.name,
                            safetensors_entry(&weights[i].tensor, offset));
    char *header = json_dumps(entries, JSON_COMPACT);
    CHECK(header);
    uint64_t length = strlen(header);
    FILE *file = create(path);
    put(file, &length, sizeof length);
    put(file, header, length);
    for (size_t i = 0; i < count; i++)
        put(file, weights[i].data, weights[i].tensor.bytes);
    CHECK_OK(fclose(file));
    free(header);
    json_decref(entries);
    return path;
}

const char *write_npy_row(const char *path, const float *values, size_t count)
{
    FILE *file = create(path);
    put(file, "\x93NUMPY\1\0\x76\0", 10); /* version 1.0, then 118 bytes of header */
    fprintf(file, "%-117s\n",
            text("{'descr': '<f4', 'fortran_order': False, 'shape': (1, %zu), }", count));
    put(file, values, count * sizeof *values);
    CHECK_OK(fclose(file));
    return path;
}

size_t count_entries(const char *folder)
{
    DIR *entries = opendir(folder);
    CHECK(entries);
    size_t count = 0;
    while (readdir(entries))
        count++;
    closedir(entries);
    return count - 2;
}

void mount_private(const char *folder, size_t size)
{
    if (unshare(CLONE_NEWNS) < 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", folder, "tmpfs", 0, text("size=%zu,mode=0700", size)) < 0)
        skip("mounting a private file system needs CAP_SYS_ADMIN");
}
