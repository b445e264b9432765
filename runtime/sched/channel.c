#include "sched/channel.h"

#include "base/checked.h"
#include "sched/adoption.h"
#include "sched/latest.h"
#include "sched/tap.h"
#include "shm/bell.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_STARTED_REQUESTS 8
#define MAX_WARM_UP_BYTES ((size_t)64 << 10)

/* By default a latest-only ring has no more than these bytes, or these slots if that is more. */
#define DEFAULT_RING_BYTES ((size_t)1 << 30)
#define DEFAULT_LARGE_SLOTS 256

/* For one command: enough to save round trips, and too little to hold the worker up for long. */
#define RECORD_BATCH_BYTES ((size_t)64 << 10)

static void release_channel(struct reclaimable *reclaimable)
{
    channel_destroy((struct channel *)reclaimable);
}

int channel_create(struct container *container, struct channel **channel_out, struct error *error)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return fail_memory(error);
    *channel_out = channel;
    channel->reclaimable.release = release_channel;
    channel->container = container_retain(container);
    channel->entry.doorbell.fd = -1;
    channel->entry.run_ns = UNKNOWN_RUN_TIME;
    return ring_view_init(&channel->ring, &container->signature, error);
}

static size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

static size_t records_in_batch(const struct channel *channel)
{
    size_t count = 1 + RECORD_BATCH_BYTES / (channel->ring.layout.record_bytes + CACHE_LINE);
    return at_most(count, channel->session.key_count);
}

/* Latest-only: one for each key, one that runs and one that is being written. */
static size_t default_slots(const struct ring_view *ring, uint32_t keys)
{
    size_t wanted = (size_t)keys + 2;
    if (!ring->latest_only || wanted <= DEFAULT_SLOTS)
        return DEFAULT_SLOTS;
    size_t affordable = DEFAULT_RING_BYTES / ring->layout.slot_bytes;
    affordable = affordable > DEFAULT_LARGE_SLOTS ? affordable : DEFAULT_LARGE_SLOTS;
    return at_most(wanted, at_most(affordable, RING_MAX_LATEST_ONLY_SLOTS));
}

int channel_plan(struct channel *channel, size_t slots, uint32_t keys,
                 const struct compiled_model *model, size_t *bytes, struct error *error)
{
    size_t state_bytes;
    int status = session_plan(&channel->session, &channel->container->signature, keys,
                              model->program, &state_bytes, error);
    if (status < 0)
        return status;
    if (channel->fills_windows)
        session_fill_windows(&channel->session);
    channel->ring.layout.slot_count = slots;
    if (channel->session.state) {
        channel->ring.layout.record_bytes = channel->session.state->store.record_bytes;
        channel->ring.layout.record_capacity = records_in_batch(channel);
    }
    status = ring_view_lay_out(&channel->ring, error);
    if (status == 0 && slots == 0) {
        channel->ring.layout.slot_count = slots = default_slots(&channel->ring, keys);
        status = ring_view_lay_out(&channel->ring, error);
    }
    size_t queue_bytes = channel->ring.latest_only ? latest_queue_bytes(slots, keys) : 0;
    if (!checked_add(states_offset(&channel->ring.layout), state_bytes, bytes) ||
        !checked_add(*bytes, channel->expectation.bytes + queue_bytes, bytes))
        *bytes = SIZE_MAX;
    return status;
}

static void set_capacities(const struct channel_side *side, struct run_tensor *tensors)
{
    for (size_t i = 0; i < side->count; i++)
        if (!side->ports[i].is_window)
            tensors[side->ports[i].program_index].capacity = side->ports[i].ring.capacity;
}

static int create_requests(struct channel *channel, const struct backend *backend,
                           struct error *error)
{
    /* A run that feeds the next cannot overlap it. */
    size_t capacity = backend->poll && !channel->session.state && !channel->ring.latest_only
                          ? MAX_STARTED_REQUESTS
                          : 1;
    channel->started = malloc(capacity * sizeof *channel->started);
    if (!channel->started)
        return fail_memory(error);
    while (channel->started_capacity < capacity) {
        struct request *request = &channel->started[channel->started_capacity++];
        *request = (struct request){0};
        if (session_create_run(&channel->session, &request->run, &request->error) < 0)
            return fail_memory(error);
        set_capacities(&channel->ring.inputs, request->run.inputs);
        set_capacities(&channel->ring.outputs, request->run.outputs);
    }
    return 0;
}

static int create_warm_up_slot(struct channel *channel, struct error *error)
{
    size_t bytes = channel->ring.layout.slot_bytes;
    if (bytes > MAX_WARM_UP_BYTES)
        return 0;
    channel->warm_up_slot = aligned_alloc(RING_SEPARATION, bytes);
    if (!channel->warm_up_slot)
        return fail_memory(error);
    explicit_bzero(channel->warm_up_slot, bytes);
    return 0;
}

static int create_bells(struct channel *channel, int *client_bell, struct error *error)
{
    int status = channel->entry.doorbell.fd = doorbell_create();
    if (status >= 0)
        status = bell_create(&channel->ring.bell, client_bell);
    return status < 0 ? fail_system(error, status, "cannot create the channel's bells") : 0;
}

static size_t segment_bytes(const struct channel *channel)
{
    const struct keyed_state *state = channel->session.state;
    const struct ring_layout *layout = &channel->ring.layout;
    return state ? states_offset(layout) + state->store.layout.bytes : layout->segment_bytes;
}

static const struct device_memory *device_to_attach(const struct compiled_model *model)
{
    const struct device_memory *memory = model->backend->device_memory;
    return memory && memory->helps(model->program) ? memory : NULL;
}

/* Once the ring has its segment. */
static int allocate_own_parts(struct channel *channel, const struct compiled_model *model, int node,
                              struct error *error)
{
    struct keyed_state *state = channel->session.state;
    char *shared = (char *)channel->ring.header + states_offset(&channel->ring.layout);
    int status = state ? keyed_state_allocate(state, shared, node, error) : 0;
    if (status == 0 && channel->ring.latest_only)
        status = latest_queue_create(channel->ring.layout.slot_count, channel->session.key_count,
                                     &channel->latest, error);
    if (status == 0)
        status = create_requests(channel, model->backend, error);
    return status < 0 ? status : create_warm_up_slot(channel, error);
}

int channel_allocate(struct channel *channel, const struct compiled_model *model,
                     enum segment_kind kind, int node, int *client_bell, struct error *error)
{
    int status =
        ring_view_allocate(&channel->ring, segment_bytes(channel), kind, node,
                           device_to_attach(model), model_option_device(&model->options), error);
    if (status == 0)
        status = allocate_own_parts(channel, model, node, error);
    if (status == 0 && channel->session.state)
        status = key_store_format(&channel->session.state->store, error);
    if (status == 0)
        channel_write_identity(channel);
    return status < 0 || !client_bell ? status : create_bells(channel, client_bell, error);
}

int channel_adopt(struct channel *channel, const struct compiled_model *model, int node,
                  struct channel_descriptors descriptors, struct error *error)
{
    channel->entry.doorbell.fd = descriptors.doorbell;
    channel->ring.bell = descriptors.bell;
    int status =
        ring_view_adopt(&channel->ring, segment_bytes(channel), descriptors.segment,
                        device_to_attach(model), model_option_device(&model->options), error);
    return status < 0 ? status : allocate_own_parts(channel, model, node, error);
}

void channel_destroy(struct channel *channel)
{
    if (!channel)
        return;
    if (channel->entry.doorbell.fd >= 0)
        close(channel->entry.doorbell.fd);
    ring_view_destroy(&channel->ring);
    session_destroy(&channel->session);
    expectation_free(&channel->expectation);
    for (size_t i = 0; i < channel->started_capacity; i++)
        session_free_run(&channel->started[i].run);
    container_release(channel->container);
    free(channel->warm_up_slot);
    free(channel->started);
    free(channel->latest);
    tap_destroy(channel->tap);
    free(channel);
}

int64_t channel_trial_ns(const struct channel *channel)
{
    struct generation_set generations = container_generations(channel->container);
    int64_t run_ns = generations.active ? atomic_load(&generations.active->run_ns) : 0;
    generation_set_release(&generations);
    return channel->largest_run_ns ? channel->largest_run_ns : run_ns;
}

void channel_refuse(struct channel *channel, int status)
{
    int32_t none = 0;
    atomic_compare_exchange_strong(&channel->ring.header->refusal, &none, status);
}
