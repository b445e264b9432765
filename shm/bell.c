#include "shm/bell.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

int doorbell_create(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

void doorbell_ring(int doorbell)
{
    eventfd_write(doorbell, 1);
}

int bell_create(int *runtime_end, int *client_end)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    /* A client that never reads, or writes back, can then tie up next to no kernel memory. */
    int smallest = 1;
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest);
    shutdown(ends[0], SHUT_RD);
    *runtime_end = ends[0];
    *client_end = ends[1];
    return 0;
}

void bell_ring(int runtime_end)
{
    /* A full socket is readable already. */
    send(runtime_end, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool bell_drain(int client_end)
{
    char rings[64];
    ssize_t got;
    do
        got = recv(client_end, rings, sizeof rings, MSG_DONTWAIT);
    while (got == sizeof rings);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR;
    return got > 0;
}

bool bell_is_hung_up(int end)
{
    struct pollfd bell = {.fd = end};
    return poll(&bell, 1, 0) == 1;
}
