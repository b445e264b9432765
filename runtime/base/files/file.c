#include "base/files/file.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* Returns 1 if the file goes on beyond `capacity`. */
static int fill(int fd, bool is_pipe, size_t capacity, struct bytes *contents, struct error *error)
{
    uint8_t *data = realloc((void *)contents->data, capacity);
    if (!data)
        return fail(error, -ENOMEM, "out of memory for %s", size_text(capacity).text);
    contents->data = data;
    while (contents->size < capacity) {
        ssize_t got = read_some(fd, is_pipe, data, capacity, contents->size);
        if (got == 0)
            return 0;
        if (got > 0) {
            contents->size += (size_t)got;
        } else if (errno != EINTR && errno != EAGAIN) {
            int code = system_error();
            return fail_system(error, code, "cannot read it");
        }
    }
    return 1;
}

static int read_to_end(int fd, const struct stat *info, size_t max, struct bytes *contents,
                       struct error *error)
{
    bool is_pipe = S_ISFIFO(info->st_mode);
    size_t expected = is_pipe ? FIRST_PIPE_BYTES : (size_t)info->st_size;
    int status = 1;
    for (; status == 1; expected = 2 * contents->size) {
        if (contents->size > max || (!is_pipe && (size_t)info->st_size > max))
            return fail(error, -EFBIG, "it is larger than the limit of %s", size_text(max).text);
        /* One byte more, so that the end shows without growing. */
        size_t capacity = (expected < max ? expected : max) + 1;
        size_t growth = capacity - contents->size;
        status = memory_claim(growth, error);
        if (status < 0)
            return status;
        status = fill(fd, is_pipe, capacity, contents, error);
        memory_settle(growth);
    }
    return status;
}

static bool changed_since(int fd, const struct stat *before)
{
    struct stat after;
    return fstat(fd, &after) == 0 &&
           (after.st_size != before->st_size || after.st_mtim.tv_sec != before->st_mtim.tv_sec ||
            after.st_mtim.tv_nsec != before->st_mtim.tv_nsec);
}

int file_read_up_to(int fd, size_t max, struct bytes *contents, struct error *error)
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
    int status = read_to_end(fd, &info, max, &copy, error);
    if (status == 0 && !is_pipe && changed_since(fd, &info))
        status = fail(error, -EINVAL, "it changed while it was read; finish writing it first");
    if (status < 0)
        bytes_free(&copy);
    else
        *contents = copy;
    return status;
}

int file_read(int fd, struct bytes *contents, struct error *error)
{
    return file_read_up_to(fd, SIZE_MAX, contents, error);
}

int file_open(int directory, const char *path, struct error *error)
{
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0)
        return fd;
    int code = system_error();
    return fail_system(error, code, "cannot open %s", path);
}

int file_read_path(int directory, const char *path, struct bytes *contents, struct error *error)
{
    int fd = file_open(directory, path, error);
    if (fd < 0)
        return fd;
    int status = file_read(fd, contents, error);
    close(fd);
    return status < 0 ? fail_within(error, status, "%s", path) : 0;
}

bool file_read_start(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (fd >= 0)
        close(fd);
    return length > 0;
}

bool file_read_line(const char *path, char *text, size_t size)
{
    bool found = file_read_start(path, text, size);
    text[strcspn(text, "\n")] = '\0';
    return found;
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
