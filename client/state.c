/* Resetting, reading and writing state. Each command is a request, which keeps it in order; a
 * record passes through the one place for it in the segment. */
#include "client/channel.h"

#include "client/connection.h"

#include <string.h>

size_t ringside_state_size(const ringside_channel *channel)
{
    return channel ? channel->layout.record_bytes : 0;
}

static char *shared_record(const ringside_channel *channel)
{
    return (char *)channel->segment.base + channel->layout.record_offset;
}

static int command(ringside_channel *channel, uint32_t flag, uint32_t key)
{
    ringside_request *request;
    int status = ringside_acquire(channel, &request);
    if (status < 0)
        return status;
    request->flags = flag;
    request->key = key;
    status = ringside_submit(request);
    if (status == 0)
        status = ringside_wait(request, channel->client->timeout);
    ringside_release(request);
    return status;
}

static int check_key(const ringside_channel *channel, uint32_t key)
{
    if (!channel)
        return failure_null("channel");
    if (channel->layout.record_bytes == 0)
        return failure_literal(-EINVAL, "the model keeps no state; see --state and --window");
    if (key >= channel->keys && key != RINGSIDE_ALL_KEYS)
        return failure(-EINVAL, "key %u is out of range; the channel has %u", key, channel->keys);
    return 0;
}

/* A command that timed out may still use the shared record. */
static int wait_for_earlier_commands(ringside_channel *channel)
{
    const ringside_request *request;
    TAILQ_FOREACH (request, &channel->in_flight, link)
        if (request->flags & REQUEST_COMMANDS)
            return ringside_wait_empty(channel, channel->client->timeout);
    return 0;
}

/* Gives the keys that `key` stands for. */
static int begin_transfer(ringside_channel *channel, uint32_t key, const void *records,
                          size_t bytes, uint32_t *first, uint32_t *count)
{
    int status = records ? check_key(channel, key) : failure_null("records");
    if (status < 0)
        return status;
    if (channel->lost)
        return failure_lost(channel->lost);
    *first = key == RINGSIDE_ALL_KEYS ? 0 : key;
    *count = key == RINGSIDE_ALL_KEYS ? channel->keys : 1;
    size_t wanted = *count * channel->layout.record_bytes;
    if (bytes != wanted)
        return failure(-EINVAL, "the records of %u keys are %zu bytes, not %zu", *count, wanted,
                       bytes);
    return wait_for_earlier_commands(channel);
}

int ringside_reset_state(ringside_channel *channel, uint32_t key)
{
    int status = check_key(channel, key);
    return status < 0 ? status : command(channel, REQUEST_RESET_STATE, key);
}

int ringside_read_state(ringside_channel *channel, uint32_t key, void *records, size_t bytes)
{
    uint32_t first = 0;
    uint32_t count = 0;
    int status = begin_transfer(channel, key, records, bytes, &first, &count);
    size_t size = ringside_state_size(channel);
    for (uint32_t i = 0; i < count && status == 0; i++) {
        status = command(channel, REQUEST_READ_STATE, first + i);
        if (status == 0)
            memcpy((char *)records + i * size, shared_record(channel), size);
    }
    return status;
}

static int send_records(ringside_channel *channel, uint32_t flag, uint32_t first, uint32_t count,
                        const char *records)
{
    size_t size = ringside_state_size(channel);
    int status = 0;
    for (uint32_t i = 0; i < count && status == 0; i++) {
        memcpy(shared_record(channel), records + i * size, size);
        status = command(channel, flag, first + i);
    }
    return status;
}

int ringside_write_state(ringside_channel *channel, uint32_t key, const void *records, size_t bytes)
{
    uint32_t first = 0;
    uint32_t count = 0;
    int status = begin_transfer(channel, key, records, bytes, &first, &count);
    /* So that one bad record changes no key. */
    if (status == 0 && count > 1)
        status = send_records(channel, REQUEST_CHECK_STATE, first, count, records);
    return status < 0 ? status : send_records(channel, REQUEST_WRITE_STATE, first, count, records);
}
