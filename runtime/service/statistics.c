#include "service/statistics.h"

#include "base/files/file.h"
#include "base/log.h"
#include "service/calls/calls.h"
#include "service/children/loans.h"
#include "service/models/shadowing.h"
#include "service/runs.h"
#include "shm/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Static_assert(STATS_STREAMS == MAX_STREAMS, "each stream has a place");

int statistics_open(struct service *service, struct error *error)
{
    if (!service->settings->stats)
        return 0;
    enum segment_kind kind = segment_kind_for(service->settings);
    int status = segment_create(sizeof(struct stats_page), kind, &service->statistics);
    if (status < 0)
        return fail_system(error, status, "cannot get shared memory for the statistics");
    struct stats_page *page = service->statistics.base;
    page->version = STATS_VERSION;
    page->started_ns = clock_now();
    return 0;
}

struct stats_worker *statistics_worker(struct service *service, size_t stream)
{
    struct stats_page *page = service->statistics.base;
    return page ? &page->workers[stream] : NULL;
}

/* Marks the models whose cells a channel may still count in. */
static void find_models_in_use(const struct stats_page *page, bool is_in_use[STATS_MODELS])
{
    const struct stats_labels *labels = &page->labels;
    for (uint32_t i = 0; i < labels->cell_count; i++)
        if (labels->cells[i].model != STATS_NO_MODEL && atomic_load(&page->cells[i].channels) > 0)
            is_in_use[labels->cells[i].model] = true;
}

static bool is_loaded(struct service *service, const char *name)
{
    const struct served_model *model = registry_find(service, name);
    return model && model->container;
}

/* Frees the label and the cells of a model that has no channels; these are taken in rotation.
 * STATS_MODELS if there is none. */
static uint32_t evict_model(struct service *service, bool even_if_loaded)
{
    struct stats_page *page = service->statistics.base;
    struct stats_labels *labels = &page->labels;
    bool is_in_use[STATS_MODELS] = {0};
    find_models_in_use(page, is_in_use);
    for (uint32_t tries = 0; tries < STATS_MODELS; tries++) {
        uint32_t index = service->next_evicted_label++ % STATS_MODELS;
        if (is_in_use[index] || (!even_if_loaded && is_loaded(service, labels->models[index].name)))
            continue;
        for (uint32_t i = 0; i < labels->cell_count; i++)
            if (labels->cells[i].model == index)
                labels->cells[i].model = STATS_NO_MODEL;
        return index;
    }
    return STATS_MODELS;
}

static bool has_label(const struct stats_labels *labels, const struct served_model *model)
{
    return strcmp(labels->models[model->label].name, model->name) == 0;
}

/* Unloaded models make room, and for a channel's sake so do idle ones. False if there is none. */
static bool add_label(struct service *service, struct served_model *model, bool is_for_channel)
{
    struct stats_labels *labels = &((struct stats_page *)service->statistics.base)->labels;
    uint32_t index =
        labels->model_count < STATS_MODELS ? labels->model_count++ : evict_model(service, false);
    if (index == STATS_MODELS && is_for_channel)
        index = evict_model(service, true);
    if (index == STATS_MODELS)
        return false;
    memset(&labels->models[index], 0, sizeof labels->models[index]);
    snprintf(labels->models[index].name, STATS_NAME_BYTES, "%s", model->name);
    model->label = index;
    return true;
}

/* A free cell, else a new one, else one whose channels have closed. STATS_CELLS if there is none.
 */
static uint32_t find_spare_cell(struct stats_page *page)
{
    struct stats_labels *labels = &page->labels;
    uint32_t idle = STATS_CELLS;
    for (uint32_t i = labels->cell_count; i-- > 0;) {
        if (atomic_load(&page->cells[i].channels) > 0)
            continue;
        if (labels->cells[i].model == STATS_NO_MODEL)
            return i;
        idle = i;
    }
    return labels->cell_count < STATS_CELLS ? labels->cell_count++ : idle;
}

/* Adds it if it is new. NULL if there is no room. */
static struct stats_cell *find_cell(struct stats_page *page, uint32_t model, uint32_t stream)
{
    struct stats_labels *labels = &page->labels;
    for (uint32_t i = 0; i < labels->cell_count; i++)
        if (labels->cells[i].model == model && labels->cells[i].stream == stream)
            return &page->cells[i];
    uint32_t index = find_spare_cell(page);
    if (index == STATS_CELLS)
        return NULL;
    labels->cells[index].model = model;
    labels->cells[index].stream = stream;
    return memset(&page->cells[index], 0, sizeof page->cells[index]);
}

static void label_streams(const struct service *service, struct stats_labels *labels)
{
    labels->stream_count = (uint32_t)service->stream_count;
    for (size_t i = 0; i < service->stream_count; i++) {
        const struct stream_entry *entry = &service->streams[i];
        snprintf(labels->streams[i].name, STATS_NAME_BYTES, "%s", entry->settings.name);
        labels->streams[i].cpu = entry->settings.cpu;
        labels->streams[i].channels = (uint32_t)entry->channel_count;
    }
}

struct stats_cell *statistics_cell(struct service *service, struct served_model *model,
                                   size_t stream)
{
    struct stats_page *page = service->statistics.base;
    if (!page)
        return NULL;
    atomic_fetch_add(&page->revision, 1);
    label_streams(service, &page->labels);
    bool is_labelled = has_label(&page->labels, model) || add_label(service, model, true);
    struct stats_cell *cell = is_labelled ? find_cell(page, model->label, (uint32_t)stream) : NULL;
    atomic_fetch_add(&page->revision, 1);
    if (cell)
        atomic_fetch_add(&cell->channels, 1);
    else
        log_warning("model %s: the statistics page is full, so a channel goes uncounted",
                    model->name);
    return cell;
}

void statistics_release_cell(struct stats_cell *cell)
{
    if (cell)
        atomic_fetch_sub(&cell->channels, 1);
}

void statistics_forget_stream(struct service *service, size_t stream)
{
    struct stats_page *page = service->statistics.base;
    if (!page)
        return;
    atomic_fetch_add(&page->revision, 1);
    for (uint32_t i = 0; i < page->labels.cell_count; i++)
        if (page->labels.cells[i].stream == stream)
            page->labels.cells[i].model = STATS_NO_MODEL;
    memset(&page->workers[stream], 0, sizeof page->workers[stream]);
    atomic_fetch_add(&page->revision, 1);
}

static void label_models(struct service *service, struct stats_labels *labels)
{
    for (uint32_t i = 0; i < labels->model_count; i++)
        labels->models[i].generation = labels->models[i].arena_bytes =
            labels->models[i].running_ns = labels->models[i].shadow.generation = 0;
    bool has_room = true;
    struct served_model *model;
    TAILQ_FOREACH (model, &service->models, link) {
        if (model->container && has_room && !has_label(labels, model))
            has_room = add_label(service, model, false);
        if (!model->container || !has_label(labels, model))
            continue;
        uint32_t index = model->label;
        labels->models[index].refused_updates = model->refused_updates;
        labels->models[index].process_failures = model->process_failures;
        labels->models[index].running_ns = (uint64_t)runs_longest_ns(service, model, clock_now());
        labels->models[index].shadow = shadowing_totals(model);
        struct generation_set generations = container_generations(model->container);
        if (generations.active) {
            struct program_usage usage = compiled_model_usage(generations.active->model);
            labels->models[index].generation = generations.active->number;
            labels->models[index].arena_bytes = usage.arena_bytes;
            labels->models[index].overflows = usage.overflows;
        }
        generation_set_release(&generations);
    }
}

/* Empty if the process cannot be seen from here. */
static void read_command(pid_t pid, char *command, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    file_read_line(path, command, size);
}

static void label_clients(const struct service *service, struct stats_labels *labels)
{
    uint32_t count = 0;
    struct client *client = LIST_FIRST(&service->clients);
    for (; client && count < STATS_CLIENTS; client = LIST_NEXT(client, link), count++) {
        labels->clients[count].pid = client->peer.pid;
        labels->clients[count].uid = client->peer.uid;
        labels->clients[count].channels = 0;
        if (!*client->command)
            read_command(client->peer.pid, client->command, sizeof client->command);
        memcpy(labels->clients[count].command, client->command, sizeof client->command);
        const struct open_channel *open;
        LIST_FOREACH (open, &client->channels, link)
            labels->clients[count].channels++;
    }
    labels->client_count = count;
}

static int answer_stats(struct task *task)
{
    struct service *service = task->service;
    struct stats_page *page = service->statistics.base;
    if (!page)
        return fail(task_error(task), -ENOTSUP, "the runtime was started with --stats off");
    int fd = segment_open_read_only(&service->statistics);
    if (fd < 0)
        return fail_system(task_error(task), fd, "cannot open the statistics read-only");
    atomic_fetch_add(&page->revision, 1);
    label_streams(service, &page->labels);
    label_models(service, &page->labels);
    label_clients(service, &page->labels);
    atomic_fetch_add(&page->revision, 1);
    for (struct open_channel *open = NULL; (open = clients_next_channel(service, open));)
        open_channel_count_abandoned(open);
    loans_count(service);
    message_put_fd(&task->reply, fd);
    message_put_number(&task->reply, STATS_VERSION);
    return 0;
}

const struct task_type stats_task = {.accept = answer_stats};
