#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_FILE_BYTES ((size_t)64 << 30)
#define FIRST_PIPE_BYTES ((size_t)64 << 10)
#define PIPE_SILENCE_MS 60000

static ssize_t read_some(int fd, bool is_pipe, uint8_t *data, size_t size, size_t offset)
{
    /* pread(), because the caller's descriptor shares its position with ours. */
    if (!is_pipe)
        return pread(fd, data + offset, size - offset, (off_t)offset);
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    if (poll(&readable, 1, PIPE_SILENCE_MS) == 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    return read(fd, data + offset, size - offset);
}

static int read_to_end(int fd, bool is_pipe, size_t capacity, struct bytes *contents)
{
    for (;; capacity *= 2) {
        if (capacity > MOST_FILE_BYTES)
            return -EFBIG;
        uint8_t *data = realloc((void *)contents->data, capacity);
        if (!data)
            return -ENOMEM;
        contents->data = data;
        while (contents->size < capacity) {
            ssize_t got = read_some(fd, is_pipe, data, capacity, contents->size);
            if (got == 0)
                return 0;
            if (got > 0)
                contents->size += (size_t)got;
            else if (errno != EINTR && errno != EAGAIN)
                return system_error();
        }
    }
}

static bool changed_since(int fd, const struct stat *before)
{
    struct stat after;
    return fstat(fd, &after) == 0 &&
           (after.st_size != before->st_size || after.st_mtim.tv_sec != before->st_mtim.tv_sec ||
            after.st_mtim.tv_nsec != before->st_mtim.tv_nsec);
}

int file_read(int fd, struct bytes *contents, struct error *error)
{
    struct stat info;
    if (fstat(fd, &info) < 0) {
        int code = system_error();
        return fail_system(error, code, "cannot read it");
    }
    bool is_pipe = S_ISFIFO(info.st_mode);
    if (!is_pipe && !S_ISREG(info.st_mode))
        return fail(error, -EINVAL, "it is %s, not a file",
                    S_ISDIR(info.st_mode) ? "a folder" : "a device or a socket");
    struct bytes copy = {0};
    /* One byte more, so that the end shows without growing. */
    int status =
        read_to_end(fd, is_pipe, is_pipe ? FIRST_PIPE_BYTES : (size_t)info.st_size + 1, &copy);
    if (status == -EFBIG)
        error_set(error, "it is larger than the limit of %zu GiB", MOST_FILE_BYTES >> 30);
    else if (status < 0)
        error_set_system(error, status, "cannot read it");
    else if (!is_pipe && changed_since(fd, &info))
        status = fail(error, -EINVAL, "it changed while it was read; finish writing it first");
    if (status < 0)
        bytes_free(&copy);
    else
        *contents = copy;
    return status;
}

int file_read_path(int directory, const char *path, struct bytes *contents, struct error *error)
{
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        int code = system_error();
        return fail_system(error, code, "cannot open %s", path);
    }
    int status = file_read(fd, contents, error);
    close(fd);
    return status < 0 ? fail_within(error, status, "%s", path) : 0;
}

void bytes_free(struct bytes *contents)
{
    free((void *)contents->data);
    *contents = (struct bytes){0};
}

int file_write(int fd, const void *data, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno != EINTR) {
            int code = system_error();
            return fail_system(error, code, "cannot write");
        }
    }
    return 0;
}
