/* A peer that speaks the protocol without the library, so that it can do what that never would. */
#pragma once

#include "shm/message.h"
#include "shm/ring.h"
#include "shm/segment.h"

int peer_connect_silently(void);
int peer_connect(void);

/* A packet of any bytes. False if the runtime has hung up, or takes no descriptors. */
bool peer_send_bytes(int socket, const void *bytes, size_t size, const int *fds, size_t fd_count);

/* A call with no fields. */
bool peer_send(int socket, enum call call, const int *fds, size_t fd_count);

/* The next reply's status, or -EPIPE. `reply` can be NULL; else the caller frees it. */
int peer_receive(int socket, struct message *reply);

int peer_call(int socket, enum call call);

bool peer_was_dropped(int socket);

struct peer_channel {
    struct segment ring; /* with its descriptor */
    struct ring_header *header;
    struct ring_layout layout;
    int doorbell;
    int bell;
    uint64_t sequence; /* the last that was submitted */
};

void peer_send_open(int socket, const char *model, const char *stream, size_t slots,
                    uint64_t flags);

/* For a model of fixed shapes. Returns the reply's status. */
int peer_open(int socket, const char *model, size_t slots, uint64_t flags,
              struct peer_channel *channel);

/* Submits the next slot as it is, and rings. */
void peer_submit(struct peer_channel *channel);

/* Waits for the last one's answer, without the bell. */
void peer_await(const struct peer_channel *channel);

void peer_close(struct peer_channel *channel);
