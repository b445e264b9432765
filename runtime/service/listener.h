/* The control socket, and who is on the other end of a connection. */
#pragma once

#include "service/settings.h"
#include "shm/io.h"

#include <sys/stat.h>
#include <sys/un.h>

struct listener {
    struct io_watch watch;
    struct sockaddr_un address;
    struct stat identity; /* of the file, so that a successor's is never removed */
    int spare_fd;         /* given up to accept, and so to refuse, when descriptors run out */
};

/* Refuses a socket that a runtime is listening on, and replaces a stale one. */
int listener_open(struct listener *listener, const struct settings *settings, struct error *error);

/* Removes the socket. Harmless the second time, and after a failed open. */
void listener_close(struct listener *listener);

/* A connection, or -EAGAIN if none is waiting; after any other failure, call again. */
int listener_accept(struct listener *listener);

/* Tells the peer why, and closes the connection. */
void connection_refuse(int socket, int status, const char *text);

struct peer {
    pid_t pid;
    uid_t uid;
    bool is_admin;
};

int connection_peer(int socket, gid_t admin_group, struct peer *peer);
