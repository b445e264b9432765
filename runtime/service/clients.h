/* Connections, their channels, and what each user has of the runtime. */
#pragma once

#include "service/runtime.h"
#include "shm/message.h"

struct user {
    uid_t uid;
    size_t client_count;
    size_t channel_count;
    atomic_size_t bytes; /* of rings and states; any thread */
    LIST_ENTRY(user) link;
};

struct open_channel {
    struct client *client;
    struct channel *channel;
    struct stream_entry *stream;
    size_t bytes;
    struct io_watch hang_up;
    LIST_ENTRY(open_channel) link;
};

struct client {
    struct service *service;
    struct user *user;
    struct peer peer;
    struct io_watch watch; /* its fd is -1 once the client is gone */
    bool has_greeted;
    size_t task_count; /* it is freed when it is gone and these are done */
    LIST_HEAD(, open_channel) channels;
    LIST_ENTRY(client) link;
};

/* The listener's on_ready(). */
void clients_accept(struct io_watch *watch);

/* Closes the connection and its channels. The client is freed, unless it has tasks. */
void client_drop(struct client *client);

/* Drops a client that does not take its replies. For one that is gone, it does nothing. */
void client_send(struct client *client, const struct message *reply);

void client_refuse(struct client *client, const struct message_header *call, int status,
                   const char *text);

void client_task_done(struct client *client);

/* Hands a finished channel to its stream. The user and the stream count it already. */
int client_add_channel(struct client *client, struct channel *channel, struct stream_entry *stream,
                       size_t bytes, struct error *error);

/* Every open channel, as in: for (open = NULL; (open = clients_next_channel(service, open));) */
struct open_channel *clients_next_channel(struct service *service, struct open_channel *previous);

/* After the guard's alarm. */
void clients_drop_truncators(struct service *service);
