#include "record/rerun/rerun.h"

#include "base/pages.h"
#include "base/sizes.h"
#include "container/state/key_image.h"
#include "shm/clock.h"

#include <ringside/client.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPEN_CHANNELS 65536

struct rerun_channel {
    uint64_t number;
    uint32_t sequence;
    struct compiled_model *model; /* has the session's signature; NULL until there is a session */
    uint64_t checked_model;       /* the serial of the last one that was found to fit */
    struct session session;
    struct run run;
    size_t bytes;

    /* For each key, if the model has states or windows. */
    bool *is_known;  /* the session has what its next request needs */
    bool *is_missed; /* some request since the client's last reset was not run */
};

int player_create(struct generation *generation, bool is_guest, struct player *player,
                  struct error *error)
{
    struct compiled_model *model = generation->model;
    const struct replica *replica;
    *player = (struct player){.generation = generation_retain(generation)};
    int status = generation_replica(generation, generation->node, &replica, error);
    if (status == 0)
        status = is_guest ? instance_pool_create_for_trial(model, &player->instances, error)
                          : instance_pool_create(model, 1, &generation->node, 1, &player->instances,
                                                 error);
    if (status == 0)
        player->runner = (struct runner){.backend = model->backend,
                                         .program = model->program,
                                         .executable = replica->executable,
                                         .constants = replica->constants,
                                         .instance = player->instances->items,
                                         .generation = generation->number ? generation->number : 1,
                                         .serial = 1};
    return status;
}

void player_destroy(struct player *player)
{
    instance_pool_release(player->instances);
    generation_release(player->generation);
    *player = (struct player){0};
}

static void destroy_channel(struct rerun *rerun, struct rerun_channel *channel)
{
    rerun->bytes -= channel->bytes;
    session_free_run(&channel->run);
    session_destroy(&channel->session);
    compiled_model_release(channel->model);
    free(channel->is_known);
    free(channel->is_missed);
    free(channel);
}

void rerun_destroy(struct rerun *rerun)
{
    for (size_t i = 0; i < rerun->channel_count; i++)
        destroy_channel(rerun, rerun->channels[i]);
    for (size_t i = 0; i < rerun->tensor_count; i++)
        free(rerun->tensors[i].owned);
    free(rerun->channels);
    free(rerun->tensors);
    free(rerun->rooms);
}

/* Where it is, or would be. */
static size_t place_of(const struct rerun *rerun, uint64_t number)
{
    size_t low = 0;
    for (size_t high = rerun->channel_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rerun->channels[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int add_channel(struct rerun *rerun, size_t place, const struct event_header *header,
                       struct error *error)
{
    if (rerun->channel_count == MAX_OPEN_CHANNELS)
        return fail(error, -ENOSPC, "more than %d channels are open at once", MAX_OPEN_CHANNELS);
    struct rerun_channel **channels =
        reallocarray(rerun->channels, rerun->channel_count + 1, sizeof *channels);
    rerun->channels = channels ? channels : rerun->channels;
    struct rerun_channel *channel = channels ? calloc(1, sizeof *channel) : NULL;
    if (!channel)
        return fail_memory(error);
    channel->number = header->channel;
    channel->sequence = header->sequence - event_is_answer(header);
    memmove(&channels[place + 1], &channels[place],
            (rerun->channel_count++ - place) * sizeof *channels);
    channels[place] = channel;
    return 0;
}

static void remove_channel(struct rerun *rerun, size_t place)
{
    destroy_channel(rerun, rerun->channels[place]);
    memmove(&rerun->channels[place], &rerun->channels[place + 1],
            (--rerun->channel_count - place) * sizeof *rerun->channels);
}

static int check_side(const struct signature_side *side, const ringside_tensor *recorded,
                      size_t count, const char *role, struct error *error)
{
    if (side->count != count)
        return fail(error, -EINVAL, "the model has %zu %ss, and the recording %zu", side->count,
                    role, count);
    for (size_t i = 0; i < count; i++) {
        const ringside_tensor *own = &side->tensors[i];
        if (own->type != recorded[i].type || !shape_equal(&own->shape, &recorded[i].shape) ||
            strcmp(own->name, recorded[i].name) != 0)
            return fail(error, -EINVAL,
                        "the model has %s \"%s\", %s %s, where the recording has "
                        "\"%s\", %s %s",
                        role, own->name, ringside_type_name(own->type),
                        shape_text(&own->shape).text, recorded[i].name,
                        ringside_type_name(recorded[i].type), shape_text(&recorded[i].shape).text);
    }
    return 0;
}

static int check_model(struct rerun_channel *channel, const struct recorded_model *recorded,
                       const struct compiled_model *model, struct error *error)
{
    const struct signature *signature = &model->signature;
    int status =
        check_side(&signature->inputs, recorded->tensors, recorded->input_count, "input", error);
    if (status == 0)
        status = check_side(&signature->outputs, recorded->tensors + recorded->input_count,
                            recorded->output_count, "output", error);
    if (status == 0 && channel->model)
        status = signature_compare(channel->session.signature, signature, error);
    channel->checked_model = status == 0 ? model->serial : 0;
    return status;
}

static void miss_all(struct rerun_channel *channel)
{
    if (!channel->is_known)
        return;
    memset(channel->is_known, false, channel->session.key_count);
    memset(channel->is_missed, true, channel->session.key_count);
}

/* With no idle time, room for work ahead helps only where that is reused. It must not take the room
 * that other channels' states need. */
static int plan_session(const struct rerun *rerun, struct session *session,
                        const struct compiled_model *model, uint32_t keys, size_t *bytes,
                        struct error *error)
{
    if (model->program->reuses_ahead) {
        if (session_plan(session, &model->signature, keys, model->program, bytes, NULL) == 0 &&
            *bytes <= (rerun->max_bytes - rerun->bytes) / 2)
            return 0;
        session_destroy(session);
    }
    return session_plan(session, &model->signature, keys, NULL, bytes, error);
}

static int create_session(struct rerun *rerun, struct rerun_channel *channel,
                          const struct event_header *header, struct compiled_model *model,
                          struct error *error)
{
    struct session *session = &channel->session;
    size_t bytes;
    if (header->keys == 0 || header->keys > MAX_KEYS)
        return fail(error, -EINVAL, "a channel has %u keys", header->keys);
    channel->model = compiled_model_retain(model);
    int status = plan_session(rerun, session, model, header->keys, &bytes, error);
    if (status == 0 && bytes > rerun->max_bytes - rerun->bytes)
        status =
            fail(error, -ENOSPC, "the states take more than %s", size_text(rerun->max_bytes).text);
    if (status == 0)
        status = session_allocate(session, ANY_NODE, error);
    if (status == 0)
        status = session_create_run(session, &channel->run, error);
    if (status < 0 || !session->state)
        return status;
    rerun->bytes += channel->bytes = bytes;
    if (header->flags & EVENT_FILLS_WINDOWS)
        session_fill_windows(session);
    channel->is_known = calloc(header->keys, 1);
    channel->is_missed = calloc(header->keys, 1);
    if (!channel->is_known || !channel->is_missed)
        return fail_memory(error);
    if (rerun->has_seen_gap && header->sequence > event_is_answer(header))
        miss_all(channel);
    return 0;
}

static int take_state(const struct rerun *rerun, struct rerun_channel *channel,
                      const struct event *event, const struct runner *runner, struct error *error)
{
    struct keyed_state *state = channel->session.state;
    uint32_t key = event->header.key;
    uint32_t flags = event->header.flags;
    bool is_written = flags & EVENT_WRITTEN;
    bool is_first_in_shadow = rerun->mode == RERUN_SHADOW && !is_written;
    if (channel->is_known[key] && !is_written &&
        (rerun->mode != RERUN_RECORDED_STATES || flags & EVENT_LEFT_OUT))
        return 0;
    if (flags & EVENT_LEFT_OUT && !(is_first_in_shadow && state->store.window_bytes == 0)) {
        channel->is_known[key] = false;
        channel->is_missed[key] = true;
        return 0;
    }
    int status = 0;
    if (flags & (EVENT_FRESH | EVENT_LEFT_OUT))
        keyed_state_reset(state, runner, key);
    else
        status = key_image_write(state, runner, key, event->state, error);
    if (is_first_in_shadow)
        key_reset_states(state, key);
    channel->is_known[key] = true;
    channel->is_missed[key] &= !is_written;
    return status;
}

static void take_reset(struct rerun_channel *channel, uint32_t key, const struct runner *runner)
{
    keyed_state_reset(channel->session.state, runner, key);
    if (key == RINGSIDE_ALL_KEYS)
        memset(channel->is_missed, false, channel->session.key_count);
    else
        channel->is_missed[key] = false;
}

static int give_room(struct rerun *rerun, size_t index, size_t bytes, struct error *error)
{
    struct named_tensor *tensor = &rerun->tensors[index];
    if (tensor->owned && bytes <= rerun->rooms[index])
        return 0;
    if (bytes > rerun->max_bytes)
        return fail(error, -ENOSPC, "a tensor takes more than %s",
                    size_text(rerun->max_bytes).text);
    free(tensor->owned);
    tensor->owned = NULL;
    tensor->info.bytes = rerun->rooms[index] = bytes;
    return named_tensor_allocate(tensor, error);
}

/* Copies the inputs, since runs need them aligned. One that is not there stays without data. */
static int copy_inputs(struct rerun *rerun, const struct event *event, struct error *error)
{
    const struct recorded_model *model = event->model;
    size_t count = model->input_count + model->output_count;
    if (!rerun->tensors) {
        rerun->tensors = calloc(count + 1, sizeof *rerun->tensors);
        rerun->rooms = calloc(count + 1, sizeof *rerun->rooms);
        rerun->tensor_count = rerun->tensors ? count : 0;
    }
    int status = rerun->tensors && rerun->rooms ? 0 : fail_memory(error);
    for (size_t i = 0; i < count && status == 0; i++) {
        const struct named_tensor *given = i < model->input_count ? &event->inputs[i] : NULL;
        bool is_there = given && given->data;
        status = give_room(rerun, i, is_there ? given->info.bytes : model->tensors[i].bytes, error);
        rerun->tensors[i].info = is_there ? given->info : model->tensors[i];
        if (status == 0 && is_there)
            memcpy(rerun->tensors[i].owned, given->data, given->info.bytes);
    }
    return status;
}

/* Anew for each attempt, since beginning a request points a window's input at the window. */
static void point_at_tensors(const struct rerun *rerun, struct rerun_channel *channel)
{
    const struct signature *signature = channel->session.signature;
    for (size_t i = 0; i < signature->inputs.count; i++) {
        const struct named_tensor *own = &rerun->tensors[i];
        size_t index = signature->inputs.program_index[i];
        if (!carry_find_input(&signature->carry, index))
            channel->run.inputs[index] =
                (struct run_tensor){.capacity = own->info.bytes, .shape = own->info.shape};
        channel->run.inputs[index].data = own->owned;
    }
    for (size_t i = 0, own = signature->inputs.count; i < signature->outputs.count; i++, own++)
        channel->run.outputs[signature->outputs.program_index[i]] =
            (struct run_tensor){rerun->tensors[own].owned, rerun->rooms[own],
                                .shape = signature->outputs.tensors[i].shape};
}

/* Notes the outputs' shapes. Returns how many needed more room, or a failure. */
static int fit_outputs(struct rerun *rerun, const struct rerun_channel *channel,
                       struct error *error)
{
    const struct signature *signature = channel->session.signature;
    int grown = 0;
    for (size_t i = 0, own = signature->inputs.count; i < signature->outputs.count; i++, own++) {
        ringside_tensor *info = &rerun->tensors[own].info;
        info->shape = channel->run.outputs[signature->outputs.program_index[i]].shape;
        if (!shape_bytes(&info->shape, info->type, &info->bytes) ||
            info->bytes <= rerun->rooms[own])
            continue;
        int status = give_room(rerun, own, info->bytes, error);
        if (status < 0)
            return status;
        grown++;
    }
    return grown;
}

static int run_with_room(struct rerun *rerun, struct rerun_channel *channel,
                         const struct runner *runner, uint32_t key)
{
    for (;;) {
        point_at_tensors(rerun, channel);
        int status = session_begin(&channel->session, runner, key, &channel->run);
        if (status == 0)
            status = session_run(runner, &channel->run);
        while (status == RUN_PENDING) {
            clock_sleep(10 * MICROSECOND);
            status = runner->backend->poll(runner->instance->instance, &channel->run);
        }
        int grown = status == 0 || status == -EMSGSIZE
                        ? fit_outputs(rerun, channel, channel->run.error)
                        : 0;
        if (grown <= 0)
            return grown < 0 ? grown : status;
    }
}

/* What a worker does with a request that it has begun. */
static void run_request(struct rerun *rerun, struct rerun_channel *channel,
                        const struct event_header *header, const struct runner *runner,
                        struct rerun_outcome *outcome)
{
    struct session *session = &channel->session;
    bool is_past_row = header->flags & EVENT_PAST_ROW;
    session->refuses_nan = !(header->flags & EVENT_ALLOWS_NAN);
    channel->run.error = &outcome->error;
    if (header->status == -ETIME || (is_past_row && !signature_has_state(session->signature))) {
        point_at_tensors(rerun, channel);
        int status = session_skip(session, runner, header->key, &channel->run);
        if (header->status == -ETIME || status != -EDOM)
            return;
    }
    int64_t start = clock_now();
    int status = run_with_room(rerun, channel, runner, header->key);
    if (status == 0 && is_past_row)
        session_keep_generator(session, header->key);
    outcome->status = status == 0 ? session_commit(session, header->key, &channel->run) : status;
    outcome->run_ns = clock_now() - start;
    outcome->has_run = true;
    outcome->outputs = rerun->tensors + session->signature->inputs.count;
}

/* Any other failure has left the key as it was, and need not come again. */
static bool has_effect(const struct event_header *header)
{
    return header->kind == EVENT_REQUEST && header->flags & EVENT_BEGUN &&
           (header->status == 0 || header->status == -ETIME || header->flags & EVENT_NAN);
}

static const char *find_obstacle(const struct rerun_channel *channel, const struct event *event,
                                 const struct player *player)
{
    if (event->header.flags & EVENT_LEFT_OUT)
        return "their tensors were too large for the record-size";
    if (!player)
        return "the recording lacks their generation";
    if (channel->is_known && !channel->is_known[event->header.key])
        return "their states were too large for the record-size";
    for (size_t i = 0; i < event->model->input_count && event->header.status != -ETIME; i++)
        if (!event->inputs[i].data)
            return "their inputs changed while they ran";
    return NULL;
}

static int take_request(struct rerun *rerun, struct rerun_channel *channel,
                        const struct event *event, const struct player *player,
                        const struct runner *runner, struct rerun_outcome *outcome,
                        struct error *error)
{
    const char *obstacle = find_obstacle(channel, event, player);
    if (!obstacle) {
        int status = copy_inputs(rerun, event, error);
        if (status == 0)
            run_request(rerun, channel, &event->header, runner, outcome);
        return status;
    }
    outcome->why_not = event->header.status == -ETIME ? NULL : obstacle;
    if (channel->is_known) {
        channel->is_known[event->header.key] = false;
        channel->is_missed[event->header.key] = true;
    }
    return 0;
}

static int take_event(struct rerun *rerun, struct rerun_channel *channel, const struct event *event,
                      const struct player *player, struct rerun_outcome *outcome,
                      struct error *error)
{
    const struct event_header *header = &event->header;
    bool is_reset = header->kind == EVENT_RESET && header->status == 0;
    if (!is_reset && header->kind != EVENT_STATE && !has_effect(header))
        return 0;
    struct compiled_model *model = player ? player->generation->model : NULL;
    int status = model && model->serial != channel->checked_model
                     ? check_model(channel, event->model, model, error)
                     : 0;
    if (status == 0 && model && !channel->model)
        status = create_session(rerun, channel, header, model, error);
    if (status < 0)
        return status;
    if (channel->model && header->key >= channel->session.key_count &&
        !(is_reset && header->key == RINGSIDE_ALL_KEYS))
        return fail(error, -EINVAL, "key %u is out of its channel's range", header->key);
    struct runner runner = player ? player->runner : (struct runner){0};
    if (rerun->mode != RERUN_SHADOW) {
        runner.resets = header->resets;
        runner.serial = (uint64_t)header->resets + 1;
    }
    if (header->kind == EVENT_REQUEST)
        return take_request(rerun, channel, event, player, &runner, outcome, error);
    if (!player || !channel->is_known)
        miss_all(channel);
    else if (is_reset)
        take_reset(channel, header->key, &runner);
    else
        return take_state(rerun, channel, event, &runner, error);
    return 0;
}

int rerun_event(struct rerun *rerun, const struct event *event, const struct player *player,
                struct rerun_outcome *outcome, struct error *error)
{
    const struct event_header *header = &event->header;
    outcome->missed = 0;
    outcome->why_not = NULL;
    outcome->has_run = false;
    rerun->has_seen_gap |= header->kind == EVENT_GAP;
    if (!event_is_answer(header) && header->kind != EVENT_STATE && header->kind != EVENT_CLOSE)
        return 0;
    size_t place = place_of(rerun, header->channel);
    bool is_new =
        place == rerun->channel_count || rerun->channels[place]->number != header->channel;
    int status = is_new ? add_channel(rerun, place, header, error) : 0;
    if (status < 0)
        return status;
    struct rerun_channel *channel = rerun->channels[place];
    outcome->missed = header->sequence - event_is_answer(header) - channel->sequence;
    channel->sequence = header->sequence;
    if (outcome->missed)
        miss_all(channel);
    if (header->kind != EVENT_CLOSE)
        status = take_event(rerun, channel, event, player, outcome, error);
    if (header->kind == EVENT_CLOSE || status < 0)
        remove_channel(rerun, place);
    return status;
}

size_t rerun_hand_over(struct rerun *rerun, const struct player *player, struct handover *handover)
{
    size_t warm_count = 0;
    handover->channels = calloc(rerun->channel_count + 1, sizeof *handover->channels);
    for (size_t i = 0; handover->channels && i < rerun->channel_count; i++) {
        struct rerun_channel *channel = rerun->channels[i];
        if (!channel->is_known)
            continue;
        struct key_store *store = &channel->session.state->store;
        for (uint32_t key = 0; key < store->key_count; key++) {
            channel->is_known[key] = channel->is_known[key] && !channel->is_missed[key];
            if (channel->is_known[key])
                key_catch_up(store, &store->keys[key], &player->runner);
            warm_count += channel->is_known[key];
        }
        handover->channels[handover->count++] = (struct warmed_channel){
            channel->number, channel->sequence, channel->session, channel->is_known};
        channel->session.state = NULL;
        channel->is_known = NULL;
    }
    return warm_count;
}
