#include "service/clients/listener.h"

#include "service/clients/connection.h"
#include "service/clients/disposal.h"
#include "shm/clock.h"
#include "shm/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#define FOLDER_LOCK_TRIES 200

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* So that two runtimes starting at once cannot both take a stale socket for their own. Anyone can
 * hold a shared folder's lock, so the wait for it is short. Closing the result unlocks. */
static int lock_folder(const struct sockaddr_un *address)
{
    struct sockaddr_un copy = *address;
    const char *folder = dirname(copy.sun_path);
    mkdir(folder, 0755);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < FOLDER_LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0; i++)
        clock_sleep(5 * MILLISECOND);
    return fd;
}

static int remove_if_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat info;
    if (lstat(path, &info) < 0)
        return 0;
    if (!S_ISSOCK(info.st_mode))
        return fail(error, -EEXIST, "%s exists and is not a socket; choose another --socket", path);
    int probe = open_socket();
    int status =
        probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof *address) == 0
            ? 0
            : system_error();
    if (probe >= 0)
        close(probe);
    if (status == 0 || status == -EAGAIN || status == -EPROTOTYPE)
        return fail(error, -EADDRINUSE,
                    "a runtime is already listening on %s; stop it, or choose another --socket",
                    path);
    if (status == -ECONNREFUSED)
        status = unlink(path) == 0 ? 0 : system_error();
    return status < 0 && status != -ENOENT ? fail_system(error, status, "cannot replace %s", path)
                                           : 0;
}

/* Nobody can connect before listen(), so the mode is right from the first connection. */
static int bind_and_listen(struct listener *listener, const struct settings *settings,
                           struct error *error)
{
    const char *path = listener->address.sun_path;
    int fd = listener->watch.fd = open_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&listener->address, sizeof listener->address) < 0 ||
        lstat(path, &listener->identity) < 0) {
        int status = system_error();
        error_set_system(error, status, "cannot listen on %s", path);
        error_append(error, "; choose a place with --socket or RINGSIDE_SOCKET");
        return status;
    }
    bool has_group = settings->socket_group != NO_GROUP;
    mode_t mode = settings->socket_mode ? settings->socket_mode : has_group ? 0660 : 0600;
    if (has_group && chown(path, (uid_t)-1, settings->socket_group) < 0) {
        int status = system_error();
        return fail_system(error, status,
                           "cannot give %s to group %u, which the runtime must be in", path,
                           settings->socket_group);
    }
    /* Until it is admitted, or one that is turned away could still leave us a file to close. */
    connection_allow_fds(fd, false);
    if (chmod(path, mode) < 0 || listen(fd, SOMAXCONN) < 0) {
        int status = system_error();
        return fail_system(error, status, "cannot listen on %s", path);
    }
    return 0;
}

static int open_spare(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

static int find_address(struct listener *listener, const struct settings *settings,
                        struct error *error)
{
    *listener = (struct listener){.watch = {.fd = -1, .events = POLLIN, .hangs_up_on_death = true},
                                  .spare_fd = -1};
    int status = socket_address(settings->socket, false, &listener->address);
    if (status < 0)
        return fail(error, status, "the socket path \"%s\" must have 1 to %zu bytes",
                    listener->address.sun_path, sizeof listener->address.sun_path - 1);
    return 0;
}

int listener_reach_other(struct listener *listener, const struct settings *settings,
                         struct error *error)
{
    int status = find_address(listener, settings, error);
    if (status < 0)
        return status;
    int fd = open_socket();
    if (fd >= 0 &&
        connect(fd, (struct sockaddr *)&listener->address, sizeof listener->address) == 0)
        return fd;
    status = system_error();
    if (fd >= 0)
        close(fd);
    return status == -ENOENT ? -ECONNREFUSED : fail_system(error, status, "cannot connect");
}

void listener_claim(struct listener *listener)
{
    lstat(listener->address.sun_path, &listener->identity);
    listen(listener->watch.fd, SOMAXCONN); /* so that new clients' SO_PEERCRED names this process */
    listener->spare_fd = open_spare();
}

void listener_disown(struct listener *listener)
{
    listener->identity = (struct stat){0};
}

int listener_open(struct listener *listener, const struct settings *settings, struct error *error)
{
    int status = find_address(listener, settings, error);
    if (status < 0)
        return status;
    listener->spare_fd = open_spare();
    int lock = lock_folder(&listener->address);
    status = remove_if_stale(&listener->address, error);
    if (status == 0)
        status = bind_and_listen(listener, settings, error);
    if (lock >= 0)
        close(lock);
    return status;
}

static bool is_anyone_waiting(const struct listener *listener)
{
    struct pollfd waiting = {.fd = listener->watch.fd, .events = POLLIN};
    return poll(&waiting, 1, 0) == 1 && waiting.revents & POLLIN;
}

void listener_close(struct listener *listener)
{
    struct stat info;
    if (listener->watch.fd >= 0 && lstat(listener->address.sun_path, &info) == 0 &&
        info.st_ino == listener->identity.st_ino && info.st_dev == listener->identity.st_dev)
        unlink(listener->address.sun_path);
    if (listener->watch.fd >= 0)
        (is_anyone_waiting(listener) ? dispose_file : close)(listener->watch.fd);
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->watch.fd = listener->spare_fd = -1;
}

static int accept_one(const struct listener *listener)
{
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return fd < 0 ? system_error() : fd;
}

int listener_accept(struct listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = open_spare();
    int fd = accept_one(listener);
    if (fd >= 0 || fd == -ECONNABORTED || fd == -EINTR)
        return fd;
    /* After any other failure, trying again at once would only spin. */
    return (fd == -EMFILE || fd == -ENFILE) && is_anyone_waiting(listener) ? -EMFILE : -EAGAIN;
}

int listener_turn_away(struct listener *listener)
{
    if (listener->spare_fd < 0)
        return -EAGAIN;
    close(listener->spare_fd);
    int fd = accept_one(listener);
    if (fd >= 0) {
        connection_refuse(fd, -ENOSPC,
                          "the runtime is out of descriptors; raise its open file limit");
        connection_close(fd);
    }
    listener->spare_fd = open_spare();
    return fd >= 0 ? -EMFILE : -EAGAIN;
}
