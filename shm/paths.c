#include "shm/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *environment(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

int socket_address(const char *path, bool for_client, struct sockaddr_un *address)
{
    char in_xdg[PATH_MAX];
    const char *xdg = environment("XDG_RUNTIME_DIR");
    if (!path)
        path = environment("RINGSIDE_SOCKET");
    if (!path && xdg) {
        snprintf(in_xdg, sizeof in_xdg, "%s/ringside.sock", xdg);
        if (!for_client || access(in_xdg, F_OK) == 0)
            path = in_xdg;
    }
    if (!path)
        path = "/run/ringside/ringside.sock";
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strnlen(path, sizeof address->sun_path - 1);
    memcpy(address->sun_path, path, length);
    if (length == 0)
        return -ENOENT; /* it would name an abstract socket, which has no permissions */
    return path[length] ? -ENAMETOOLONG : 0;
}

int open_for_reading(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

static bool climbs_out(const char *name)
{
    if (*name == '/')
        return true;
    for (int depth = 0; *name; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", 2) == 0)
            depth--;
        else if (length != 1 || *name != '.')
            depth++;
        if (depth < 0)
            return true;
        name += length;
    }
    return false;
}

static int resolve_in_folder(const char *folder, const char *name, char resolved[PATH_MAX])
{
    char path[PATH_MAX];
    if (climbs_out(name))
        return -EXDEV;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return -ENAMETOOLONG;
    return realpath(path, resolved) ? 0 : -errno;
}

int open_in_folder(const char *folder, const char *name)
{
    char resolved[PATH_MAX];
    int status = resolve_in_folder(folder, name, resolved);
    return status < 0 ? status : open_for_reading(resolved);
}

static bool lies_under(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

int open_beside_model(const char *model_path, const char *name)
{
    char copy[PATH_MAX];
    char folder[PATH_MAX];
    char real_model[PATH_MAX];
    char resolved[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", model_path) >= (int)sizeof copy)
        return -ENAMETOOLONG;
    if (!realpath(dirname(copy), folder) || !realpath(model_path, real_model))
        return -errno;
    const char *real_folder = dirname(real_model);
    int status = resolve_in_folder(folder, name, resolved);
    if (status == -ENOENT) /* only the model was linked, as in current.onnx -> v7/model.onnx */
        status = resolve_in_folder(real_folder, name, resolved);
    if (status < 0)
        return status;
    if (!lies_under(resolved, folder) && !lies_under(resolved, real_folder))
        return -EXDEV;
    return open_for_reading(resolved);
}
