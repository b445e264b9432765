/* Resetting, reading and writing state. Each command is a request, which keeps it in order; records
 * pass through the one place for them in the segment. */
#include "client/channel.h"

#include "client/connection.h"

#include <string.h>

size_t ringside_state_size(const ringside_channel *channel)
{
    return channel ? channel->layout.record_bytes : 0;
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

/* A command that timed out may still use the shared records. */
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

/* Records come from `from` or go to `to`, in batches. */
static int transfer(ringside_channel *channel, uint32_t flag, uint32_t first, uint32_t count,
                    const char *from, char *to)
{
    const struct ring_layout *layout = &channel->layout;
    struct ring_records *batch = ring_records(channel->segment.base, layout);
    int status = 0;
    for (size_t done = 0; done < count && status == 0; done += layout->record_capacity) {
        size_t keys =
            count - done < layout->record_capacity ? count - done : layout->record_capacity;
        atomic_store_explicit(&batch->count, keys, memory_order_relaxed);
        if (from)
            memcpy(batch->records, from + done * layout->record_bytes, keys * layout->record_bytes);
        status = command(channel, flag, first + (uint32_t)done);
        if (to && status == 0)
            memcpy(to + done * layout->record_bytes, batch->records, keys * layout->record_bytes);
    }
    return status;
}

int ringside_read_state(ringside_channel *channel, uint32_t key, void *records, size_t bytes)
{
    uint32_t first = 0;
    uint32_t count = 0;
    int status = begin_transfer(channel, key, records, bytes, &first, &count);
    return status < 0 ? status : transfer(channel, REQUEST_READ_STATE, first, count, NULL, records);
}

int ringside_write_state(ringside_channel *channel, uint32_t key, const void *records, size_t bytes)
{
    uint32_t first = 0;
    uint32_t count = 0;
    int status = begin_transfer(channel, key, records, bytes, &first, &count);
    /* So that one bad record changes no key. */
    if (status == 0 && count > 1)
        status = transfer(channel, REQUEST_CHECK_STATE, first, count, records, NULL);
    return status < 0 ? status
                      : transfer(channel, REQUEST_WRITE_STATE, first, count, records, NULL);
}
