#include "service/states/named_states.h"

#include "base/log.h"
#include "base/memory.h"
#include "sched/adoption.h"
#include "service/states/records.h"
#include "service/task.h"
#include "shm/clock.h"

#include <stdlib.h>
#include <string.h>

#define LOOK_INTERVAL (100 * MICROSECOND)

struct named_state *named_state_find(const struct user *user, const char *model, const char *name)
{
    struct named_state *state;
    LIST_FOREACH (state, &user->named_states, link)
        if (strcmp(state->name, name) == 0 && strcmp(state->model, model) == 0)
            break;
    return state;
}

static int add(struct user *user, const char *model, const char *name,
               struct named_state **state_out, struct error *error)
{
    if (strlen(name) > MAX_STATE_NAME_BYTES)
        return fail(error, -EINVAL, "a state's name can have %d bytes, not %zu",
                    MAX_STATE_NAME_BYTES, strlen(name));
    struct named_state *state = calloc(1, sizeof *state + strlen(model) + strlen(name) + 2);
    if (!state)
        return fail_memory(error);
    char *own_name = stpcpy(state->model, model) + 1;
    state->name = memcpy(own_name, name, strlen(name) + 1);
    state->user = user;
    LIST_INSERT_HEAD(&user->named_states, state, link);
    user->named_state_count++;
    *state_out = state;
    return 0;
}

/* A holder is charged for its channel instead. That was more, so no limit is checked here. */
static void recharge(struct named_state *state)
{
    size_t bytes = state->is_held ? 0 : state->bytes;
    atomic_fetch_add(&state->user->bytes, bytes - state->charged_bytes);
    state->charged_bytes = bytes;
}

static void forget(struct named_state *state)
{
    struct user *user = state->user;
    atomic_fetch_sub(&user->bytes, state->charged_bytes);
    LIST_REMOVE(state, link);
    free(state->image);
    free(state);
    user->named_state_count--;
    user_forget_if_unused(user);
}

int named_state_claim(struct user *user, const char *model, const char *name,
                      struct named_state **state_out, struct error *error)
{
    struct named_state *state = named_state_find(user, model, name);
    /* The call can overtake the news that the holder was closed. */
    if (state && state->holder) {
        open_channel_close_if_hung_up(state->holder);
        state = named_state_find(user, model, name);
    }
    if (state && state->holder)
        return fail(error, -EBUSY, "state \"%s\" of model \"%s\" is held by process %d", name,
                    model, state->holder->client->peer.pid);
    if (state && state->is_held)
        return fail(error, -EBUSY, "state \"%s\" of model \"%s\" is being opened or dropped", name,
                    model);
    int status = state ? 0 : add(user, model, name, &state, error);
    if (status < 0)
        return status;
    state->is_held = true;
    recharge(state);
    *state_out = state;
    return 0;
}

void named_state_release(struct named_state *state)
{
    state->is_held = false;
    state->holder = NULL;
    recharge(state);
    if (!atomic_load(&state->is_leaving) && !state->image)
        forget(state);
}

static int import(const struct named_state *state, struct channel *channel,
                  const struct generation *active, struct error *error)
{
    if (state->contract != active->contract)
        return fail(error, -ESTALE, "the model's contract is not the one that the states had");
    int status = key_store_import(&channel->session.state->store,
                                  (struct bytes){state->image, state->bytes}, error);
    return status < 0 ? status : keyed_state_resume(channel->session.state, 0, error);
}

int named_state_take_up(struct named_state *state, struct channel *channel,
                        const struct generation *active, struct job *job)
{
    while (atomic_load(&state->is_leaving)) {
        if (atomic_load(&job->is_interrupted))
            return fail(&job->error, -ECANCELED, "the call was interrupted");
        clock_sleep(LOOK_INTERVAL);
    }
    int status = channel && state->image ? import(state, channel, active, &job->error) : 0;
    if (status == -ESTALE || status == -EINVAL)
        error_append(&job->error, "; `ringside states drop` starts it afresh");
    if (status == 0)
        status = named_state_unsave(state, &job->error);
    return status < 0 ? fail_within(&job->error, status, "state \"%s\"", state->name) : 0;
}

void named_state_bind(struct named_state *state, struct open_channel *open)
{
    free(state->image);
    state->image = NULL;
    state->bytes = open->channel->session.state->store.layout.bytes;
    state->holder = open;
}

int named_state_copy(struct named_state *state, struct channel *channel, struct error *error)
{
    const struct key_store *store = &channel->session.state->store;
    key_store_save_all(store); /* whatever the client has made of it */
    channel_settle(channel);
    int status = memory_allocate(store->layout.bytes, &state->image, error);
    if (status < 0)
        return status;
    memcpy(state->image, store->header, store->layout.bytes);
    state->contract = atomic_load(&channel->ring.header->identity.contract);
    return 0;
}

struct leaving {
    struct task task;
    struct named_state *state;
    struct channel *channel; /* with a hold, which keeps its pages too */
};

static int run_leaving(struct task *task)
{
    struct leaving *leaving = (struct leaving *)task;
    while (atomic_load(&leaving->channel->reclaimable.holds) > 1)
        clock_sleep(LOOK_INTERVAL);
    return named_state_copy(leaving->state, leaving->channel, task_error(task));
}

static void clean_up_leaving(struct task *task, int status)
{
    struct leaving *leaving = (struct leaving *)task;
    struct named_state *state = leaving->state;
    if (status < 0)
        log_error("state \"%s\" of model %s is lost: %s", state->name, state->model,
                  task_error(task)->message);
    hold_drop(&leaving->channel->reclaimable);
    atomic_store(&state->is_leaving, false);
    if (!state->is_held)
        named_state_release(state);
}

static const struct task_type leaving_task = {.size = sizeof(struct leaving),
                                              .runs_trial = true, /* it can wait for a long run */
                                              .run = run_leaving,
                                              .clean_up = clean_up_leaving};

void named_state_leave(struct named_state *state, struct channel *channel)
{
    struct leaving *leaving = (struct leaving *)task_create(state->user->service, &leaving_task);
    if (leaving) {
        leaving->state = state;
        leaving->channel = channel;
        hold_add(&channel->reclaimable);
        atomic_store(&state->is_leaving, true);
        task_start(&leaving->task);
    } else {
        log_error("state \"%s\" of model %s is lost: out of memory", state->name, state->model);
    }
    named_state_release(state);
}

struct named_state *named_states_next(struct service *service, struct named_state *previous)
{
    if (previous && LIST_NEXT(previous, link))
        return LIST_NEXT(previous, link);
    struct user *user = previous ? LIST_NEXT(previous->user, link) : LIST_FIRST(&service->users);
    while (user && LIST_EMPTY(&user->named_states))
        user = LIST_NEXT(user, link);
    return user ? LIST_FIRST(&user->named_states) : NULL;
}

void named_states_clear(struct service *service)
{
    for (struct named_state *state; (state = named_states_next(service, NULL));)
        forget(state);
}
