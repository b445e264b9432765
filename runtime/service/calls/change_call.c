/* The calls that change models: load, unload, update, stage, fold, swap, rollback and free. Each is
 * one commit, of one model or of several that were updated together. */
#include "base/json.h"
#include "base/log.h"
#include "model/report.h"
#include "service/calls/calls.h"
#include "service/calls/change_request.h"
#include "service/models/commit.h"
#include "service/models/turns.h"
#include "service/neighbours.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct change_call {
    struct task task;
    const struct change_operation *operation;
    struct turns turns;
    int asking_status;

    /* First those that the caller named, then the first one's partners in a swap or a rollback. */
    struct model_request *requests;
    size_t named_count;
    size_t count;
    json_t *partners; /* as in generation.together; NULL if there are none */
};

static bool is_call(const struct change_call *call, enum call which)
{
    return call->task.request.header.call == which;
}

/* What was published together is rolled back together, and swapped back together. */
static const struct generation *linking_generation(const struct change_call *call,
                                                   const struct generation_set *generations)
{
    return is_call(call, CALL_ROLLBACK) ? generations->active
           : is_call(call, CALL_SWAP)   ? generations->staged
                                        : NULL;
}

static void find_partners(struct change_call *call, const char *name)
{
    struct served_model *model = registry_find(call->task.service, name);
    if (!model || !model->container)
        return;
    struct generation_set generations = container_generations(model->container);
    const struct generation *generation = linking_generation(call, &generations);
    call->partners = generation ? json_incref(generation->together) : NULL;
    generation_set_release(&generations);
}

static void add_partners(struct change_call *call)
{
    const struct model_request *first = &call->requests[0];
    const char *name;
    json_t *number;
    json_object_foreach (call->partners, name, number)
        if (strcmp(name, first->name) != 0 && registry_find(call->task.service, name))
            call->requests[call->count++] = (struct model_request){
                name, .change = {.flags = first->change.flags, .accepted = first->accepted}};
}

static int refuse_repeated_name(const struct change_call *call, struct error *error)
{
    for (size_t i = 0; i < call->count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(call->requests[i].name, call->requests[j].name) == 0)
                return fail(error, -EINVAL, "model \"%s\" is named twice", call->requests[i].name);
    return 0;
}

/* Beforehand, since a change that has happened must not then fail for want of a reply. */
static int make_room_for_results(struct change_call *call)
{
    struct message *reply = &call->task.reply;
    for (size_t i = 0; i < 2 * call->named_count; i++)
        message_put_number(reply, 0);
    reply->header.body_bytes = 0;
    return reply->broken ? fail_memory(task_error(&call->task)) : 0;
}

static int accept_change(struct task *task)
{
    struct change_call *call = (struct change_call *)task;
    struct message *message = &task->request;
    struct error *error = task_error(task);
    call->operation = &change_operations[message->header.call];
    size_t count = is_call(call, CALL_UPDATE_TOGETHER) ? message_count(message) : 1;
    if (count == 0 || count > MAX_MODELS_TOGETHER)
        return fail(error, -EINVAL, "an update takes 1 to %d models, not %zu", MAX_MODELS_TOGETHER,
                    count);
    struct message peek = *message;
    find_partners(call, message_text(&peek));
    call->requests = calloc(count + json_object_size(call->partners), sizeof *call->requests);
    int status = call->requests ? 0 : fail_memory(error);
    for (; status == 0 && call->count < count; call->count++)
        status = model_request_read(message, call->count, &call->requests[call->count], error);
    call->named_count = call->count;
    if (status == 0)
        status = task_check_request(task);
    if (status == 0)
        status = refuse_repeated_name(call, error);
    if (status < 0)
        return status;
    add_partners(call);
    return make_room_for_results(call);
}

/* Once it has been updated on its own, a model has left its partners. */
static bool is_still_partner(const struct change_call *call, const struct served_model *model)
{
    const struct generation *generation =
        model->container ? linking_generation(call, &model->container->generations) : NULL;
    return generation && generation->together && json_equal(generation->together, call->partners);
}

static int check_partners(struct change_call *call, struct error *error)
{
    const struct served_model *model = call->requests[0].model;
    const struct generation *generation =
        model->container ? linking_generation(call, &model->container->generations) : NULL;
    if (!generation || !generation->together)
        call->count = call->named_count;
    else if (!is_still_partner(call, model))
        return fail(error, -ESTALE,
                    "model \"%s\" was changed together with others while this %s waited; look at "
                    "`ringside weights list`, and try again",
                    model->name, call->operation->name);
    return 0;
}

static int begin_request(struct change_call *call, struct model_request *request,
                         struct error *error)
{
    struct service *service = call->task.service;
    struct served_model *model = request->model;
    bool is_load = is_call(call, CALL_LOAD);
    bool clears_failure = is_call(call, CALL_UNLOAD) && model->status == MODEL_FAILED;
    int status =
        is_load || clears_failure ? 0 : registry_find_ready(service, model->name, &model, error);
    if (is_load && model->status != MODEL_ABSENT && !(request->change.flags & RINGSIDE_REPLACE))
        status =
            fail(error, -EEXIST, "the name \"%s\" is taken; to replace that model, load %s=FILE",
                 model->name, model->name);
    if (status == 0)
        status = change_begin(&request->change, service, model, &request->options, error);
    request->change.user = call->task.client->peer.uid;
    request->change.is_rollback = is_call(call, CALL_ROLLBACK);
    return status;
}

/* With every turn. */
static int begin_requests(struct change_call *call)
{
    struct error *error = task_error(&call->task);
    int status = call->asking_status < 0 ? call->asking_status : check_partners(call, error);
    struct change *last = NULL;
    for (size_t i = 0; i < call->count && status == 0; i++) {
        struct model_request *request = &call->requests[i];
        if (i >= call->named_count && !is_still_partner(call, request->model))
            continue;
        status = begin_request(call, request, error);
        if (last)
            last->with = &request->change;
        last = &request->change;
    }
    return status;
}

static void on_all_turns_taken(struct mailbox_message *message)
{
    struct change_call *call = container_of(message, struct change_call, turns.all_taken);
    int status = begin_requests(call);
    call->task.job.lane = LANE_FILES;
    if (status == 0)
        pool_submit(&call->task.service->pool, &call->task.job);
    else
        task_end(&call->task, status);
}

static int ask_for_turn(struct change_call *call, struct model_request *request,
                        struct error *error)
{
    struct service *service = call->task.service;
    if (!is_call(call, CALL_LOAD) && !registry_find(service, request->name))
        return registry_find_ready(service, request->name, &request->model, error);
    return turns_ask(&call->turns, request->name, &request->model, error);
}

static int begin_change(struct task *task)
{
    struct change_call *call = (struct change_call *)task;
    turns_init(&call->turns, task->service, on_all_turns_taken);
    for (size_t i = 0; i < call->count && call->asking_status == 0; i++)
        call->asking_status = ask_for_turn(call, &call->requests[i], task_error(task));
    return turns_await(&call->turns) ? begin_requests(call) : TASK_HELD;
}

static int arrange(struct change_call *call, struct model_request *request, struct error *error)
{
    struct change *change = &request->change;
    change->next = change_generations(change);
    if (!call->operation->has_source)
        return call->operation->arrange(request, error);
    int status = request->expected ? model_request_expect(request, change->next.active, "active",
                                                          "it is not loaded", error)
                                   : 0;
    if (status < 0)
        return status;
    status = source_read(change, &request->source, is_call(call, CALL_LOAD), &request->options,
                         &request->fresh, error);
    return status < 0 ? commit_blame(&call->requests[0].change, change, status, error)
                      : call->operation->arrange(request, error);
}

static int link_generations(struct change_call *call, struct error *error)
{
    json_t *together = json_object();
    for (size_t i = 0; i < call->count; i++)
        together = json_put(together, call->requests[i].name,
                            report_number(call->requests[i].change.number));
    if (!together)
        return fail_memory(error);
    for (size_t i = 0; i < call->count; i++)
        call->requests[i].fresh->together = json_incref(together);
    json_decref(together);
    return 0;
}

static int run_change(struct task *task)
{
    struct change_call *call = (struct change_call *)task;
    struct change *first = &call->requests[0].change;
    struct error *error = task_error(task);
    int status = 0;
    for (size_t i = 0; i < call->count && status == 0; i++)
        if (call->requests[i].change.model)
            status = arrange(call, &call->requests[i], error);
    if (status == 0 && call->named_count > 1)
        status = link_generations(call, error);
    if (status == 0)
        status = commit_changes(first, error);
    else
        commit_abandon(first);
    for (size_t i = 0; i < call->count; i++)
        generation_release(call->requests[i].fresh);
    reclaimer_sweep(first->reclaimer);
    return status;
}

static void log_change(const struct change_call *call, const struct model_request *request)
{
    const struct change *change = &request->change;
    const char *label = request->source.label;
    const char *states = change->state_flags == RINGSIDE_RESET_STATE    ? "; states were reset"
                         : change->state_flags == RINGSIDE_WARMED_STATE ? "; states were warmed"
                         : change->state_flags                          ? "; states were kept"
                                                                        : "";
    if (!call->operation->done)
        log_info("model %s: %s", request->name,
                 is_call(call, CALL_UNLOAD) ? "unloaded" : "freed the inactive generations");
    else
        log_info("model %s: %s generation %" PRIu64 "%s%s%s", request->name, call->operation->done,
                 change->number, label ? " from " : "", label ? label : "", states);
}

static void conclude(struct change_call *call, struct model_request *request, int status)
{
    struct service *service = call->task.service;
    struct served_model *model = request->change.model;
    change_conclude(&request->change, service, status);
    if (status < 0) {
        log_warning("model %s: %s refused: %s", model->name, call->operation->name,
                    task_error(&call->task)->message);
        return;
    }
    log_change(call, request);
    if (is_call(call, CALL_LOAD) || is_call(call, CALL_UNLOAD))
        model->origin = NULL;
    if (call->operation->has_source || is_call(call, CALL_SWAP))
        neighbours_log(service, model);
}

static void clean_up_change(struct task *task, int status)
{
    struct change_call *call = (struct change_call *)task;
    for (size_t i = 0; i < call->count; i++)
        if (call->requests[i].change.model)
            conclude(call, &call->requests[i], status);
    for (size_t i = 0; i < call->named_count; i++) {
        message_put_number(&task->reply, call->requests[i].change.number);
        message_put_number(&task->reply, call->requests[i].change.state_flags);
        model_request_free(&call->requests[i]);
    }
    turns_release(&call->turns);
    json_decref(call->partners);
    free(call->requests);
}

const struct task_type change_task = {
    .size = sizeof(struct change_call),
    .needs_admin = true,
    .touches_files = true,
    .accept = accept_change,
    .begin = begin_change,
    .run = run_change,
    .clean_up = clean_up_change,
};
