/* Reading weights back: as a file, or mapped. */
#include "client/connection.h"

#include "shm/clock.h"
#include "shm/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <ringside/admin.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct mapping {
    ringside_mapping public;
    struct segment blob;
    struct message description; /* the reply that names point into */
    ringside_weight constants[];
};

static int write_file(const char *path, int flags, const struct segment *contents)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (fd < 0)
        return -errno;
    int status = memfd_append(fd, contents->base, contents->size);
    if (status == 0 && fsync(fd) < 0 && errno != EINVAL)
        status = -errno;
    close(fd);
    return status;
}

static int replace_file(const char *path, const struct segment *contents)
{
    /* Renaming over a device or a pipe would remove it; renaming over a link would cut it. */
    struct stat info;
    char target[PATH_MAX];
    char temporary[PATH_MAX + 32];
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return S_ISCHR(info.st_mode) ? write_file(path, 0, contents) : -EINVAL;
    if (realpath(path, target))
        path = target;
    snprintf(temporary, sizeof temporary, "%s.%" PRIx64 ".tmp", path, (uint64_t)clock_now());
    int status = write_file(temporary, O_CREAT | O_EXCL, contents);
    if (status == 0 && rename(temporary, path) < 0)
        status = -errno;
    if (status < 0 && status != -EEXIST)
        unlink(temporary);
    return status;
}

static int map_reply(struct message *reply, struct segment *segment)
{
    size_t bytes = message_number(reply);
    int fd = message_take_fd(reply, 0);
    int status = fd < 0 ? -EBADMSG : segment_attach(fd, bytes, false, segment);
    if (fd >= 0)
        close(fd);
    return status < 0 ? failure_system(status, "cannot map the weights") : 0;
}

int ringside_export(ringside_client *client, const char *model, uint64_t flags, const char *path)
{
    if (!path)
        return failure_null("path");
    struct message request = {0};
    struct message reply;
    message_put_text(&request, model);
    message_put_number(&request, flags);
    int status = client_call(client, CALL_EXPORT, &request, &reply, NULL);
    if (status < 0)
        return status;
    struct segment contents;
    status = map_reply(&reply, &contents);
    message_free(&reply);
    if (status < 0)
        return status;
    status = replace_file(path, &contents);
    segment_destroy(&contents);
    if (status == -EINVAL)
        return failure(status, "cannot write %s: it is not a regular file", path);
    return status < 0 ? failure_system(status, "cannot write %s", path) : 0;
}

static int read_constants(struct mapping *mapping)
{
    struct message *reply = &mapping->description;
    for (size_t i = 0; i < mapping->public.constant_count; i++) {
        ringside_weight *constant = &mapping->constants[i];
        constant->tensor = message_tensor(reply);
        constant->offset = message_number(reply);
        if (constant->offset != OFFSET_ELSEWHERE)
            constant->data = (const char *)mapping->blob.base + constant->offset;
    }
    return reply->broken ? failure_literal(-EBADMSG, "the runtime's reply is malformed") : 0;
}

int ringside_map_weights(ringside_client *client, const char *model,
                         const ringside_mapping **mapping_out)
{
    if (!mapping_out)
        return failure_null("mapping");
    struct message request = {0};
    struct message reply;
    message_put_text(&request, model);
    int status = client_call(client, CALL_MAP, &request, &reply, NULL);
    if (status < 0)
        return status;
    uint64_t generation = message_number(&reply);
    size_t count = message_count(&reply);
    struct mapping *mapping = calloc(1, sizeof *mapping + count * sizeof *mapping->constants);
    if (!mapping) {
        message_free(&reply);
        return failure_memory();
    }
    mapping->description = reply;
    status = map_reply(&mapping->description, &mapping->blob);
    mapping->public = (ringside_mapping){generation, mapping->blob.base, mapping->blob.size,
                                         mapping->constants, count};
    if (status == 0)
        status = read_constants(mapping);
    if (status < 0)
        ringside_unmap_weights(&mapping->public);
    else
        *mapping_out = &mapping->public;
    return status;
}

void ringside_unmap_weights(const ringside_mapping *public_mapping)
{
    struct mapping *mapping = (struct mapping *)public_mapping;
    if (!mapping)
        return;
    segment_destroy(&mapping->blob);
    message_free(&mapping->description);
    free(mapping);
}
