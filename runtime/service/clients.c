#include "service/clients.h"

#include "base/log.h"
#include "service/calls.h"
#include "shm/bell.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* For one turn, so that nobody keeps the loop to themselves. */
#define MOST_AT_ONCE 16

/* Only an admin has lists of weights to send. */
#define MOST_REQUEST_BYTES ((size_t)1 << 20)
#define MOST_ADMIN_REQUEST_BYTES ((size_t)64 << 20)

/* As the kernel counts them: some ten short replies. */
#define MOST_UNREAD_BYTES 8192

static void close_channel(struct open_channel *open)
{
    struct client *client = open->client;
    struct service *service = client->service;
    struct channel *channel = open->channel;
    io_unwatch(&service->loop, &open->hang_up);
    shutdown(channel->bell, SHUT_RDWR); /* the descriptor itself is the worker's a little longer */
    stream_detach(open->stream->stream, channel, &service->loop);
    reclaimer_retire(&service->reclaimer, &channel->reclaimable);
    open->stream->channel_count--;
    client->user->channel_count--;
    atomic_fetch_sub(&client->user->bytes, open->bytes);
    LIST_REMOVE(open, link);
    free(open);
}

static void on_hang_up(struct io_watch *watch)
{
    if (bell_is_hung_up(watch->fd))
        close_channel(OWNER_OF(watch, struct open_channel, hang_up));
}

int client_add_channel(struct client *client, struct channel *channel, struct stream_entry *stream,
                       size_t bytes, struct error *error)
{
    struct io_loop *loop = &client->service->loop;
    struct open_channel *open = malloc(sizeof *open);
    if (!open)
        return fail_memory(error);
    *open = (struct open_channel){
        client, channel, stream, bytes,
        .hang_up = {.fd = channel->bell, .on_ready = on_hang_up, .hangs_up_on_death = true}};
    int status = io_watch(loop, &open->hang_up);
    if (status < 0) {
        free(open);
        return fail_system(error, status, "cannot watch the channel");
    }
    LIST_INSERT_HEAD(&client->channels, open, link);
    stream_attach(stream->stream, channel, loop);
    return 0;
}

struct open_channel *clients_next_channel(struct service *service, struct open_channel *previous)
{
    if (previous && LIST_NEXT(previous, link))
        return LIST_NEXT(previous, link);
    struct client *client =
        previous ? LIST_NEXT(previous->client, link) : LIST_FIRST(&service->clients);
    while (client && LIST_EMPTY(&client->channels))
        client = LIST_NEXT(client, link);
    return client ? LIST_FIRST(&client->channels) : NULL;
}

static void forget_idle_user(struct user *user)
{
    if (user->client_count > 0)
        return;
    LIST_REMOVE(user, link);
    free(user);
}

static void free_if_done(struct client *client)
{
    if (client->watch.fd >= 0 || client->task_count > 0)
        return;
    client->user->client_count--;
    forget_idle_user(client->user);
    free(client);
}

void client_task_done(struct client *client)
{
    client->task_count--;
    free_if_done(client);
}

void client_drop(struct client *client)
{
    for (struct open_channel *open = LIST_FIRST(&client->channels), *next; open; open = next) {
        next = LIST_NEXT(open, link);
        close_channel(open);
    }
    io_unwatch(&client->service->loop, &client->watch);
    close(client->watch.fd);
    client->watch.fd = -1;
    LIST_REMOVE(client, link);
    client->service->client_count--;
    free_if_done(client);
}

/* A descriptor that waits unread counts against the runtime's own limit. */
static bool lets_replies_pile_up(int socket)
{
    int unread = 0;
    return ioctl(socket, SIOCOUTQ, &unread) == 0 && unread > MOST_UNREAD_BYTES;
}

void client_send(struct client *client, const struct message *reply)
{
    int socket = client->watch.fd;
    if (socket < 0)
        return;
    int status =
        reply->fd_count && lets_replies_pile_up(socket) ? -EAGAIN : message_send(socket, reply);
    /* Our own lack of descriptors or memory costs the client this call, not its channels. */
    if (status < 0 && status != -EPIPE && status != -EAGAIN) {
        struct error why;
        error_set_system(&why, status, "the runtime cannot send its reply");
        status = message_refuse(socket, &reply->header, -ENOSPC, why.message);
    }
    if (status < 0 && status != -EPIPE)
        log_warning("dropping process %d: it does not take its replies", client->peer.pid);
    if (status < 0)
        client_drop(client);
}

void client_refuse(struct client *client, const struct message_header *call, int status,
                   const char *text)
{
    if (message_refuse(client->watch.fd, call, status, text) < 0)
        client_drop(client);
}

void clients_drop_truncators(struct service *service)
{
    for (struct open_channel *open = NULL; (open = clients_next_channel(service, open));) {
        if (!guard_was_tripped(open->channel->guarded))
            continue;
        log_warning("dropping process %d: it truncated its ring", open->client->peer.pid);
        client_drop(open->client);
        open = NULL;
    }
}

/* False when there is no more to read for now. */
static bool read_request(struct client *client)
{
    struct message request;
    size_t most_bytes = client->peer.is_admin ? MOST_ADMIN_REQUEST_BYTES : MOST_REQUEST_BYTES;
    int status = message_receive(client->watch.fd, most_bytes, &request);
    if (status == -EAGAIN)
        return false;
    if (status == 0 || status == -EMFILE || status == -ENOMEM) {
        calls_handle(client, &request, status);
        return client->watch.fd >= 0;
    }
    if (status != -EPIPE)
        log_warning("dropping process %d: it sent a malformed message", client->peer.pid);
    client_drop(client);
    return false;
}

static void on_request(struct io_watch *watch)
{
    struct client *client = OWNER_OF(watch, struct client, watch);
    client->task_count++; /* so that it outlives being dropped in here */
    int budget = MOST_AT_ONCE;
    while (budget > 0 && read_request(client))
        budget--;
    if (budget == 0)
        io_requeue(&client->service->loop, watch);
    client_task_done(client);
}

static struct user *find_user(struct service *service, uid_t uid)
{
    struct user *user;
    LIST_FOREACH (user, &service->users, link)
        if (user->uid == uid)
            return user;
    user = calloc(1, sizeof *user);
    if (user) {
        user->uid = uid;
        LIST_INSERT_HEAD(&service->users, user, link);
    }
    return user;
}

static int admit(struct client *client, struct error *error)
{
    struct service *service = client->service;
    int status = connection_peer(client->watch.fd, service->settings->admin_group, &client->peer);
    if (status < 0)
        return fail_system(error, status, "cannot tell who is connecting");
    struct user *user = client->user = find_user(service, client->peer.uid);
    if (!user)
        return fail_memory(error);
    if ((int64_t)user->client_count >= service->settings->max_user_clients)
        status =
            fail(error, -ENOSPC, "user %u has %zu connections, the runtime's --max-user-clients",
                 user->uid, user->client_count);
    else if ((status = io_watch(&service->loop, &client->watch)) < 0)
        error_set_system(error, status, "cannot watch the connection");
    else
        user->client_count++;
    forget_idle_user(user);
    return status;
}

static void add_client(struct service *service, int socket)
{
    struct error error;
    struct client *client = malloc(sizeof *client);
    if (client)
        *client = (struct client){
            service, .watch = {socket, POLLIN, .on_ready = on_request, .hangs_up_on_death = true}};
    int status = client ? admit(client, &error) : fail_memory(&error);
    if (status < 0) {
        connection_refuse(socket, status, error.message);
        free(client);
        return;
    }
    LIST_INSERT_HEAD(&service->clients, client, link);
    service->client_count++;
}

void clients_accept(struct io_watch *watch)
{
    struct service *service = OWNER_OF(watch, struct service, listener.watch);
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        int socket = listener_accept(&service->listener);
        if (socket == -EAGAIN)
            return;
        if (socket >= 0)
            add_client(service, socket);
    }
    io_requeue(&service->loop, watch);
}
