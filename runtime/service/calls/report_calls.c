/* The calls that any client can make about the runtime and its models. */
#include "backends/hosted/hosted.h"
#include "base/json.h"
#include "base/pages.h"
#include "engine/kernels/isa.h"
#include "model/report.h"
#include "service/calls/calls.h"
#include "service/calls/query.h"
#include "service/models/shadowing.h"
#include "service/neighbours.h"
#include "service/runs.h"
#include "service/streams.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t count_channels(const struct served_model *model)
{
    size_t count = 0;
    const struct open_channel *open;
    LIST_FOREACH (open, &model->channels, of_model)
        count++;
    return count;
}

static json_t *report_generations(const struct generation_set *generations)
{
    json_t *list = json_append(json_array(), report_generation(generations->active, "active"));
    if (generations->staged)
        list = json_append(list, report_generation(generations->staged, "staged"));
    if (generations->previous)
        list = json_append(list, report_generation(generations->previous, "previous"));
    return list;
}

static json_t *report_ready(const struct neighbours *neighbours, const struct served_model *model,
                            const struct generation_set *generations, json_t *report)
{
    const struct generation *active = generations->active;
    report = json_put(report, "generation", report_number(active->number));
    report = json_put(report, "source", json_text(active->source));
    report = json_put(report, "digest", json_string(active->digest.hex));
    report =
        json_put(report, "stream", json_text(model_option(&active->model->options, "stream", 0)));
    report =
        json_put(report, "instances", report_number(container_instance_count(model->container)));
    report = json_put(report, "channels", report_number(count_channels(model)));
    report = json_put(report, "generations", report_generations(generations));
    report = json_put(report, "shadow", shadowing_report(model));
    report = json_put(report, "warnings", neighbours_warnings(neighbours, model));
    if (json_object_update_new(report, report_program(active)) == 0)
        return report;
    json_decref(report);
    return NULL;
}

/* The process of a generation that runs in a child; else NULL. */
static struct child_process *process_of(const struct generation *generation)
{
    const struct replica *replica = generation->replicas;
    return generation->model->backend->is_hosted ? hosted_process(replica->executable) : NULL;
}

static json_t *report_activity(const struct service *service, const struct served_model *model,
                               const struct generation *active, json_t *report)
{
    struct child_process *child = process_of(active);
    bool is_alive = child && !child_has_ended(child);
    report = json_put(report, "process", is_alive ? json_integer(child->pid) : json_null());
    child_release(child);
    report = json_put(report, "process_failures", report_number(model->process_failures));
    return json_put(report, "running_seconds",
                    json_real((double)runs_longest_ns(service, model, clock_now()) / SECOND));
}

/* `generations` is empty unless the model is ready. */
static json_t *report_model(const struct service *service, const struct neighbours *neighbours,
                            const struct served_model *model,
                            const struct generation_set *generations)
{
    const char *status = generations->active             ? "ready"
                         : model->status == MODEL_FAILED ? "failed"
                                                         : "loading";
    json_t *report =
        json_pack("{so ss so so}", "name", json_text(model->name), "status", status, "error",
                  json_text(model->failure), "origin", json_text(model->origin));
    if (!generations->active)
        return report;
    report = report_activity(service, model, generations->active, report);
    return report_ready(neighbours, model, generations, report);
}

static json_t *report_models(struct service *service)
{
    struct neighbours neighbours;
    neighbours_survey(service, &neighbours);
    json_t *list = json_array();
    const struct served_model *model;
    TAILQ_FOREACH (model, &service->models, link) {
        struct generation_set generations =
            model->container ? container_generations(model->container) : (struct generation_set){0};
        bool is_gone = model->status == MODEL_ABSENT || (model->container && !generations.active);
        if (!is_gone)
            list = json_append(list, report_model(service, &neighbours, model, &generations));
        generation_set_release(&generations);
    }
    return list;
}

static json_t *report_stream(struct service *service, const struct stream_entry *entry)
{
    const struct stream_settings *settings = &entry->settings;
    json_t *report =
        json_pack("{so so ss si ss si sb sb sb}", "index", report_number(entry->index), "name",
                  json_text(settings->name), "device", device_text(settings->device).text, "cpu",
                  settings->cpu, "wait", wait_mode_names[settings->wait], "fifo", settings->fifo,
                  "background", settings->background, "default", settings->is_default, "stopped",
                  entry->is_stopped);
    report =
        json_put(report, "node", entry->node == ANY_NODE ? json_null() : json_integer(entry->node));
    report = json_put(report, "channels", report_number(entry->channel_count));
    return json_put(report, "in_flight", report_number(streams_in_flight(service, entry)));
}

static int answer_list(struct task *task)
{
    struct service *service = task->service;
    json_t *streams = json_array();
    for (size_t i = 0; i < service->stream_count; i++)
        streams = json_append(streams, report_stream(service, &service->streams[i]));
    struct error stuck;
    bool is_stuck = runs_find_stuck(service, clock_now(), &stuck);
    json_t *report = json_pack(
        "{ss si ss ss sb}", "version", RINGSIDE_VERSION, "pid", getpid(), "io",
        service->loop.uses_uring ? "io_uring" : "epoll", "isa", isa_name(isa_in_use), "ready",
        service->models_starting == 0 && service->start_status == 0 && !is_stuck);
    report = json_put(report, "stuck", json_text(is_stuck ? stuck.message : NULL));
    report = json_put(report, "clients", report_number(service->client_count));
    report = json_put(report, "in_flight", report_number(streams_in_flight(service, NULL)));
    report =
        json_put(report, "failed_jobs", report_number(atomic_load(&service->pool.failed_jobs)));
    report = json_put(report, "state_dir", json_text(service->store.path));
    report = json_put(report, "models", report_models(service));
    return query_reply(task, json_put(report, "streams", streams));
}

const struct task_type list_task = {.accept = answer_list};

static int accept_describe(struct task *task)
{
    struct model_query *query = (struct model_query *)task;
    int status = query_accept(task);
    if (status < 0)
        return status;
    struct neighbours neighbours;
    neighbours_survey(task->service, &neighbours);
    json_t *history = query->model->saved.shown_history;
    query->report =
        json_put(report_model(task->service, &neighbours, query->model, &query->generations),
                 "history", history ? json_incref(history) : json_array());
    return 0;
}

/* On the pool, because a model can have a great many constants. */
static int run_describe(struct task *task)
{
    struct model_query *query = (struct model_query *)task;
    json_t *report =
        json_put(query->report, "constants", report_constants(query->generations.active));
    report = json_put(report, "onnx", report_onnx(query->generations.active));
    generation_set_release(&query->generations);
    return query_reply(task, report);
}

const struct task_type describe_task = {.size = sizeof(struct model_query),
                                        .accept = accept_describe,
                                        .run = run_describe,
                                        .clean_up = query_clean_up};

static int answer_metadata(struct task *task)
{
    struct model_query *query = (struct model_query *)task;
    const char *key = message_text(&task->request);
    const char *value = generation_metadata(query->generations.active, key);
    if (value) {
        message_put_text(&task->reply, value);
        return 0;
    }
    return fail(task_error(task), -ENOENT, "model \"%s\" has no metadata \"%s\"",
                query->model->name, key);
}

const struct task_type metadata_task = {.size = sizeof(struct model_query),
                                        .accept = query_accept,
                                        .begin = answer_metadata,
                                        .clean_up = query_clean_up};

/* A change that has just published shows in the generations before it does in the history. */
static const char *find_digest(const struct model_query *query, uint64_t number)
{
    const struct generation *active = query->generations.active;
    const struct generation *staged = query->generations.staged;
    if (number == 0 || number == active->number)
        return active->digest.hex;
    if (staged && number == staged->number)
        return staged->digest.hex;
    const json_t *entry = history_find(query->model->saved.shown_history, number);
    return json_text_in(entry, "digest");
}

static int answer_digest(struct task *task)
{
    struct model_query *query = (struct model_query *)task;
    uint64_t number = message_number(&task->request);
    const char *digest = find_digest(query, number);
    if (!digest)
        return fail(task_error(task), -ENOENT,
                    "model \"%s\" has no generation %" PRIu64 " on record", query->model->name,
                    number);
    message_put_text(&task->reply, digest);
    return 0;
}

const struct task_type digest_task = {.size = sizeof(struct model_query),
                                      .accept = query_accept,
                                      .begin = answer_digest,
                                      .clean_up = query_clean_up};
