/* Taking channels to another runtime. A runtime takes no descriptors from most clients, so the
 * client opens a dormant channel like the old one, copies the old segment into it, has the runtime
 * resume it, and then puts it at the old one's address. */
#include "client/reconnect.h"

#include "client/channel.h"
#include "client/connection.h"
#include "shm/bell.h"
#include "shm/clock.h"
#include "shm/states.h"

#include <fcntl.h>
#include <ringside/admin.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* For the last process of a dead runtime to close its bells. */
#define HANG_UP_MILLISECONDS 1000

#define LOADING_LOOK_INTERVAL (2 * MILLISECOND)

static bool has_event(int socket, short event)
{
    struct pollfd look = {.fd = socket, .events = POLLRDHUP};
    return poll(&look, 1, 0) == 1 && look.revents & event;
}

static void close_old_socket(ringside_client *client)
{
    if (client->old_socket >= 0)
        close(client->old_socket);
    client->old_socket = -1;
}

static void take_connection(ringside_client *client, const ringside_client *fresh)
{
    pthread_mutex_lock(&client->calling);
    handles_lock();
    /* A runtime that has only dropped us takes the rings' pages away when this closes. */
    if (!has_event(client->socket, POLLHUP)) {
        close_old_socket(client);
        client->old_socket = fcntl(client->socket, F_DUPFD_CLOEXEC, 0);
    }
    dup3(fresh->socket, client->socket, O_CLOEXEC);
    client->is_admin = fresh->is_admin;
    client->clock_offset = fresh->clock_offset;
    client->last_id += fresh->last_id;
    client->reconnections++;
    handles_unlock();
    pthread_mutex_unlock(&client->calling);
}

/* With `reviving` locked. */
static int connect_again(ringside_client *client)
{
    if (!has_event(client->socket, POLLRDHUP | POLLHUP))
        return 0;
    ringside_client_options options = {sizeof options, client->timeout};
    ringside_client *fresh;
    int status = ringside_connect(client->address.sun_path, &options, &fresh);
    if (status == 0) {
        take_connection(client, fresh);
        ringside_disconnect(fresh);
    }
    return status;
}

int client_revive(ringside_client *client)
{
    if (client->socket < 0)
        return failure_lost(-ECHILD);
    pthread_mutex_lock(&client->reviving);
    int status = connect_again(client);
    pthread_mutex_unlock(&client->reviving);
    return status;
}

/* The journal can hold the change of the first request without an answer, which must not count when
 * that gets one from us. */
static int void_journal(const ringside_channel *channel, uint64_t first_unanswered)
{
    struct key_journal journal;
    off_t offset =
        (off_t)(states_offset(&channel->layout) + offsetof(struct states_header, journal));
    if (pread(channel->states, &journal, sizeof journal, offset) < 0)
        return -errno;
    bool counts = journal.sequence < first_unanswered;
    memset(&journal, 0, sizeof journal);
    return counts || pwrite(channel->states, &journal, sizeof journal, offset) >= 0 ? 0 : -errno;
}

/* Answers them in the ring, so that the next runtime passes them over too. */
static int fail_unanswered(ringside_channel *channel)
{
    channel_harvest(channel);
    ringside_request *request = TAILQ_FIRST(&channel->in_flight);
    int status = request && channel->states >= 0 ? void_journal(channel, request->sequence) : 0;
    if (status < 0)
        return failure_system(status, "cannot reach the channel's states");
    TAILQ_FOREACH (request, &channel->in_flight, link) {
        struct response_header *response = (struct response_header *)request->response;
        snprintf(request->slot + channel->layout.error_offset, RING_ERROR_BYTES,
                 "the request was not run: the runtime went away");
        response->generation = response->step = 0;
        response->status = -EPIPE;
        response->flags = request->flags & REQUEST_COMMANDS ? RESPONSE_COMMAND : 0;
        atomic_store(&response->sequence, request->sequence);
        if (channel->latest_only)
            atomic_fetch_or(&((struct request_header *)request->slot)->sequence, SEQUENCE_TAKEN);
    }
    channel_harvest(channel);
    return 0;
}

static int await_model(const ringside_channel *channel)
{
    const char *model = (const char *)channel->terms.body;
    int64_t deadline = clock_after(clock_now(), channel->timeout);
    char digest[RINGSIDE_DIGEST_SIZE];
    int status;
    while ((status = ringside_digest(channel->client, model, 0, digest)) == -EBUSY &&
           clock_now() < deadline)
        clock_sleep(LOADING_LOOK_INTERVAL);
    return status;
}

static int copy_states(const ringside_channel *channel, int to)
{
    struct stat old, new;
    off_t offset = (off_t)states_offset(&channel->layout);
    if (fstat(channel->states, &old) < 0 || fstat(to, &new) < 0 || lseek(to, offset, SEEK_SET) < 0)
        return failure_system(-errno, "cannot copy the channel's states");
    if (old.st_size != new.st_size)
        return failure_literal(-ESTALE, "the model's states are not those that the channel had");
    while (offset < old.st_size) {
        ssize_t sent = sendfile(to, channel->states, &offset, (size_t)(old.st_size - offset));
        int status = sent < 0 ? -errno : sent == 0 ? -EIO : 0;
        if (status < 0 && status != -EINTR)
            return failure_system(status, "cannot copy the channel's states");
    }
    return 0;
}

static int copy_segment(const ringside_channel *channel, const ringside_channel *fresh)
{
    if (memcmp(&channel->layout, &fresh->layout, sizeof channel->layout) != 0)
        return failure_literal(-ESTALE, "the model's tensors are not those that the channel had");
    memcpy(fresh->header + 1, channel->header + 1,
           channel->layout.segment_bytes - sizeof *channel->header);
    memcpy(&fresh->header->identity, &channel->header->identity, sizeof fresh->header->identity);
    atomic_store(&fresh->header->newest, atomic_load(&channel->header->newest));
    return channel->states < 0 ? 0 : copy_states(channel, fresh->states);
}

static int call_with_tags(ringside_client *client, enum call call, const uint64_t *tags,
                          size_t count)
{
    struct message request = {0};
    struct message reply;
    message_put_numbers(&request, tags, count * sizeof *tags);
    int status = client_call(client, call, &request, &reply, NULL);
    return status < 0 ? status : reply_finish(&reply);
}

/* Every pointer into the slots, and the descriptor's number, stay good. */
static int take_place(ringside_channel *channel, ringside_channel *fresh)
{
    struct segment *ring = &channel->segment;
    if (mremap(fresh->segment.base, ring->size, ring->size, MREMAP_MAYMOVE | MREMAP_FIXED,
               ring->base) == MAP_FAILED)
        return failure_system(-errno, "cannot map the channel's ring");
    fresh->segment.base = NULL;
    handles_lock();
    dup3(fresh->doorbell, channel->doorbell, O_CLOEXEC);
    dup3(fresh->bell, channel->bell, O_CLOEXEC);
    if (channel->states >= 0)
        dup3(fresh->states, channel->states, O_CLOEXEC);
    channel_disown(fresh); /* so that closing it does not hang up */
    handles_unlock();
    channel->tag = fresh->tag;
    channel->reconnections = fresh->reconnections;
    channel->first_worker_cpu = fresh->first_worker_cpu;
    channel->clock_offset = fresh->clock_offset;
    channel->timing_period = fresh->timing_period;
    channel->known_flags = fresh->known_flags;
    channel->told_cpu = channel->abandoned = channel->untimed_left = 0;
    channel->worker_park_rung = 0;
    channel->next_liveness_check = 0;
    channel->lost = 0;
    return 0;
}

static int resume(ringside_channel *channel)
{
    ringside_channel *fresh = NULL;
    if (!channel->room_bytes)
        return failure_literal(-ENOTSUP,
                               "the channel's runtime was too old to leave it to another");
    int status = await_model(channel);
    if (status == 0)
        status = channel_open_again(channel, &fresh);
    if (status == -EINVAL) /* these options were good for the model that it had */
        status = -ESTALE;
    if (status == 0)
        status = copy_segment(channel, fresh);
    if (status == 0)
        status = call_with_tags(channel->client, CALL_RESUME, &fresh->tag, 1);
    if (status == 0)
        status = take_place(channel, fresh);
    ringside_close(fresh);
    return status;
}

static bool has_hung_up(const ringside_channel *channel)
{
    bool is_dying = channel->reconnections != channel->client->reconnections;
    return channel->lost ||
           poll(&(struct pollfd){.fd = channel->bell}, 1, is_dying ? HANG_UP_MILLISECONDS : 0) == 1;
}

/* With `reviving` locked. */
static int bring_back(ringside_channel *channel)
{
    if (!has_hung_up(channel))
        return 0;
    channel->lost = -EPIPE;
    int status = fail_unanswered(channel);
    if (status == 0)
        status = connect_again(channel->client);
    if (status == 0)
        status = resume(channel);
    if (status == -ESTALE)
        channel->lost = status;
    return status;
}

bool channel_is_lost(const ringside_channel *channel)
{
    return channel->lost == -EPIPE || channel->lost == -ESTALE;
}

int channel_revive(ringside_channel *channel)
{
    if (channel->embedded)
        return 0;
    if (channel->lost == -ECHILD)
        return failure_lost(-ECHILD);
    pthread_mutex_lock(&channel->client->reviving);
    int status = bring_back(channel);
    pthread_mutex_unlock(&channel->client->reviving);
    return status;
}

/* Goes on after a failure, and keeps the first. */
static int bring_all_back(ringside_client *client)
{
    char cause[2 * RING_ERROR_BYTES];
    const char *model = NULL;
    int first = 0;
    ringside_channel *channel;
    LIST_FOREACH (channel, &client->channels, link) {
        int status = bring_back(channel);
        if (status < 0 && first == 0) {
            first = status;
            model = (const char *)channel->terms.body;
            snprintf(cause, sizeof cause, "%s", ringside_last_error());
        }
    }
    if (first < 0)
        return failure(first, "a channel to model \"%s\" is not back: %s", model, cause);
    handles_lock();
    close_old_socket(client);
    handles_unlock();
    return 0;
}

int ringside_reconnect(ringside_client *client)
{
    if (!client)
        return failure_null("client");
    if (client->socket < 0)
        return failure_lost(-ECHILD);
    pthread_mutex_lock(&client->reviving);
    int status = connect_again(client);
    if (status == 0)
        status = bring_all_back(client);
    pthread_mutex_unlock(&client->reviving);
    return status;
}

int channel_move_name(ringside_channel *from, ringside_channel *to)
{
    if (!from->state_name)
        return 0;
    int status = call_with_tags(from->client, CALL_MOVE_NAME, (uint64_t[]){from->tag, to->tag}, 2);
    if (status == 0) {
        to->state_name = from->state_name;
        from->state_name = NULL;
    }
    return status;
}
