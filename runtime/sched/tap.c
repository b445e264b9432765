#include "sched/tap.h"

#include "container/state/handover.h"
#include "container/state/key_image.h"
#include "sched/loan.h"
#include "shm/clock.h"
#include "shm/tensor.h"

#include <ringside/client.h>
#include <stdlib.h>

/* A channel that can put more on a tape for each request uses the one for large tensors. */
#define MAX_SMALL_BYTES ((size_t)8 << 10)

/* A client can change a shape while it is being recorded, so each is read once, into a copy. */
#define MAX_DYNAMIC_TENSORS 64

struct slot_shapes {
    size_t count;
    size_t taken;
    ringside_shape shapes[MAX_DYNAMIC_TENSORS];
    size_t bytes[MAX_DYNAMIC_TENSORS];
};

static size_t fixed_bytes(const struct channel_side *side)
{
    size_t bytes = 0;
    for (size_t i = 0; i < side->count; i++)
        bytes += side->ports[i].ring.shape_offset ? sizeof(ringside_shape)
                                                  : side->ports[i].tensor->bytes;
    return bytes;
}

/* Faulted in. */
static void *allocate_zeros(size_t bytes)
{
    void *memory = malloc(bytes);
    if (memory)
        explicit_bzero(memory, bytes);
    return memory;
}

int tap_create(struct channel *channel, const struct event_header *identity, struct error *error)
{
    const struct session *session = &channel->session;
    struct tap *tap = channel->tap = malloc(sizeof *tap);
    if (!tap)
        return fail_memory(error);
    *tap = (struct tap){.header = *identity,
                        .fixed_input_bytes = fixed_bytes(&channel->ring.inputs),
                        .fixed_output_bytes = fixed_bytes(&channel->ring.outputs)};
    tap->header.keys = session->key_count;
    tap->header.flags = channel->fills_windows ? EVENT_FILLS_WINDOWS : 0;
    if (!session->state)
        return 0;
    tap->key_eras = allocate_zeros(session->key_count * sizeof *tap->key_eras);
    tap->image = allocate_zeros(key_image_bytes(session->state));
    return tap->key_eras && tap->image ? 0 : fail_memory(error);
}

void tap_destroy(struct tap *tap)
{
    if (!tap)
        return;
    free(tap->key_eras);
    free(tap->image);
    free(tap);
}

/* With so many keys that their states fill a section, nearly every request brings one. */
static size_t bytes_per_request(const struct channel *channel, size_t capacity)
{
    const struct ring_layout *layout = &channel->ring.layout;
    size_t state = channel->session.state ? key_image_bytes(channel->session.state) : 0;
    bool is_frequent = state * channel->session.key_count > capacity / TAPE_SECTIONS / 4;
    return layout->request_bytes + ring_response_bytes(layout) + (is_frequent ? state : 0);
}

void tap_attach(struct channel *channel, struct tapes *tapes)
{
    struct tap *tap = channel->tap;
    if (!tap)
        return;
    bool is_small = bytes_per_request(channel, tapes->each[TAPE_SMALL].capacity) <= MAX_SMALL_BYTES;
    tap->tape = &tapes->each[is_small ? TAPE_SMALL : TAPE_LARGE];
    tap->era++;
}

void tap_close(struct channel *channel)
{
    struct tap *tap = channel->tap;
    if (!tap || tap->header.sequence == 0 || channel->loan)
        return;
    struct event_header header = tap->header;
    header.kind = EVENT_CLOSE;
    tape_turn(tap->tape);
    tape_begin_entry(tap->tape, &header, 0, 0);
    tape_end_entry(tap->tape, clock_now());
}

bool tap_follow(struct channel *channel, const struct publication *publication,
                const struct runner *runner)
{
    struct tap *tap = channel->tap;
    const struct handover *handover = atomic_load(&publication->generation->handover);
    if (handover && tap->image && handover->resets == runner->resets &&
        tap->header.resets != (uint32_t)runner->resets && tap->header.sequence > 0) {
        if (!atomic_load_explicit(&handover->is_ready, memory_order_acquire))
            return false;
        handover_apply(handover, tap->header.channel, tap->header.sequence, &channel->session,
                       runner, tap->image);
    }
    tap->serial = runner->serial;
    if (!channel->loan) /* a child knows of no change but its own first */
        tap->header.resets = (uint32_t)runner->resets;
    tap->era++;
    return true;
}

static void turn(struct tap *tap)
{
    tape_turn(tap->tape);
    tap->era += tap->section != tap->tape->section;
    tap->section = tap->tape->section;
}

static void put_state(struct channel *channel, const struct runner *runner, uint32_t key,
                      uint32_t flags)
{
    struct tap *tap = channel->tap;
    struct keyed_state *state = channel->session.state;
    size_t limit = tape_max_tensor_bytes(tap->tape->capacity);
    tap->key_eras[key] = tap->era;
    if (tap->fixed_input_bytes + tap->fixed_output_bytes > limit)
        return; /* no request could be run from it */
    size_t bytes = key_image_bytes(state);
    if (key_is_fresh(state, runner, key))
        flags |= EVENT_FRESH;
    else if (bytes > tape_max_state_bytes(tap->tape->capacity))
        flags |= EVENT_LEFT_OUT;
    else
        key_image_read(state, runner, key, tap->image);
    bytes = flags & (EVENT_FRESH | EVENT_LEFT_OUT) ? 0 : bytes;
    struct event_header header = tap->header;
    header.kind = EVENT_STATE;
    header.generation = runner->generation;
    header.step = keyed_state_step(state, key);
    header.key = key;
    header.flags |= flags;
    tape_begin_entry(tap->tape, &header, bytes, 0);
    if (bytes)
        tape_put(tap->tape, tap->image, bytes);
    tape_end_entry(tap->tape, clock_now());
}

void tap_begin(struct channel *channel, const struct runner *runner, struct request *request)
{
    struct tap *tap = channel->tap;
    request->event_flags = EVENT_BEGUN | (channel->session.refuses_nan ? 0 : EVENT_ALLOWS_NAN);
    turn(tap);
    if (tap->key_eras && tap->key_eras[request->key] != tap->era)
        put_state(channel, runner, request->key, 0);
}

void tap_note_reset(struct channel *channel, uint32_t key)
{
    struct tap *tap = channel->tap;
    if (tap && key == RINGSIDE_ALL_KEYS)
        tap->era++;
    else if (tap)
        tap->key_eras[key] = tap->era - 1;
}

void tap_note_written(struct channel *channel, const struct runner *runner, uint32_t key)
{
    if (!channel->tap)
        return;
    turn(channel->tap);
    put_state(channel, runner, key, EVENT_WRITTEN);
}

/* Returns the bytes of the side's dynamic tensors. One whose shape is not valid has none. */
static size_t copy_shapes(const struct channel_side *side, const char *slot,
                          struct slot_shapes *copies)
{
    size_t total = 0;
    for (size_t i = 0; i < side->count; i++) {
        const struct channel_port *port = &side->ports[i];
        if (!port->ring.shape_offset)
            continue;
        if (copies->count == MAX_DYNAMIC_TENSORS)
            return UINT32_MAX;
        ringside_shape *shape = &copies->shapes[copies->count];
        size_t *bytes = &copies->bytes[copies->count++];
        memcpy(shape, slot + port->ring.shape_offset, sizeof *shape);
        atomic_signal_fence(memory_order_seq_cst); /* check the copy, never the ring again */
        if (!shape_bytes(shape, port->tensor->type, bytes) || *bytes > port->ring.capacity ||
            !shape_matches(&port->tensor->shape, shape)) {
            shape->rank = RINGSIDE_DYNAMIC;
            *bytes = 0;
        }
        total += *bytes;
    }
    return total;
}

static void put_side(struct tape *tape, const struct channel_side *side, const char *slot,
                     struct slot_shapes *copies)
{
    for (size_t i = 0; i < side->count; i++) {
        const struct channel_port *port = &side->ports[i];
        size_t bytes = port->tensor->bytes;
        if (port->ring.shape_offset) {
            assert(copies->taken < copies->count);
            tape_put(tape, &copies->shapes[copies->taken], sizeof(ringside_shape));
            bytes = copies->bytes[copies->taken++]; // NOLINT(clang-analyzer-core.*)
        }
        tape_put(tape, slot + port->ring.offset, bytes);
    }
}

static enum event_kind kind_of(uint32_t flags)
{
    switch (flags & REQUEST_COMMANDS) {
    case REQUEST_RESET_STATE:
        return EVENT_RESET;
    case REQUEST_READ_STATE:
        return EVENT_READ;
    case REQUEST_WRITE_STATE:
        return EVENT_WRITE;
    case REQUEST_CHECK_STATE:
        return EVENT_CHECK;
    default:
        return EVENT_REQUEST;
    }
}

void tap_answer(const struct channel *channel, const struct request *request, uint64_t step,
                bool is_late)
{
    struct tap *tap = channel->tap;
    struct tape *tape = tap->tape;
    const struct ring_view *ring = &channel->ring;
    if (!(request->event_flags & EVENT_BEGUN))
        turn(tap);
    struct event_header header = tap->header; /* first, since a copy would stall on the store */
    header.sequence = ++tap->header.sequence;
    if (channel->loan)
        atomic_store_explicit(&channel->loan->recorded, header.sequence, memory_order_relaxed);
    header.kind = kind_of(request->flags);
    header.generation = request->generation;
    header.step = step;
    header.key = request->key;
    header.status = request->status;
    header.flags |= request->event_flags | (is_late ? EVENT_LATE : 0) |
                    (request->flags & REQUEST_WARM_STATE ? EVENT_PAST_ROW : 0);

    struct slot_shapes copies;
    copies.count = copies.taken = 0;
    bool has_inputs = header.kind == EVENT_REQUEST;
    bool has_outputs = has_inputs && header.status == 0 && !(header.flags & EVENT_PAST_ROW);
    size_t bytes =
        (has_inputs ? tap->fixed_input_bytes : 0) + (has_outputs ? tap->fixed_output_bytes : 0);
    if (has_inputs && ring->inputs.is_dynamic)
        bytes += copy_shapes(&ring->inputs, request->slot, &copies);
    if (has_outputs && ring->outputs.is_dynamic)
        bytes += copy_shapes(&ring->outputs, request->slot, &copies);
    if (bytes > tape_max_tensor_bytes(tape->capacity)) {
        header.flags |= EVENT_LEFT_OUT;
        has_inputs = has_outputs = false;
        bytes = 0;
        if (tap->key_eras && header.flags & EVENT_BEGUN)
            tap->key_eras[request->key] = tap->era - 1;
    }
    bool has_text = header.status < 0 && header.status != -ETIME && header.status != -ECANCELED;
    size_t error_bytes = has_text ? strnlen(request->error.message, RING_ERROR_BYTES - 1) : 0;
    tape_begin_entry(tape, &header, error_bytes + bytes, error_bytes);
    tape->count++;
    if (has_text)
        tape_put(tape, request->error.message, error_bytes);
    if (has_inputs)
        put_side(tape, &ring->inputs, request->slot, &copies);
    if (has_outputs)
        put_side(tape, &ring->outputs, request->slot, &copies);
}

void tap_finish(struct tap *tap)
{
    tape_end_entry(tap->tape, clock_now());
}
