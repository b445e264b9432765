#include "service/reload.h"

#include "base/log.h"
#include "service/model_report.h"
#include "service/registry.h"
#include "service/reload_parts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct reload_task {
    struct task task;
    struct reload reload;
    bool has_begun_applying;
};

const json_t *reload_find_served(const struct reload *reload, const char *kind, const char *name)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(reload->served, kind), i, entry)
        if (strcmp(json_string_value(json_object_get(entry, "name")), name) == 0)
            return entry;
    return NULL;
}

static int connect_to_self(struct reload *reload, const char *path, struct error *error)
{
    ringside_client_options options = {.size = sizeof options, .timeout_ns = -1};
    char *text;
    int status = ringside_connect(path, &options, &reload->client);
    if (status < 0 || (status = ringside_list(reload->client, &text)) < 0)
        return fail(error, status, "%s", ringside_last_error());
    reload->served = json_loads(text, 0, NULL);
    free(text);
    if (!reload->served)
        return fail_memory(error);
    if (json_integer_value(json_object_get(reload->served, "pid")) != getpid())
        return fail(error, -EADDRINUSE, "%s now belongs to another runtime", path);
    return 0;
}

static void warn_of_runtime_keys(const struct reload *reload)
{
    for (size_t key = 0; runtime_option_specs[key].key; key++)
        if (!settings_agree(&reload->fresh, reload->at_start, key))
            log_warning("%s has changed, which takes a restart", runtime_option_specs[key].key);
}

static int run_reload(struct task *task)
{
    struct reload_task *reloading = (struct reload_task *)task;
    struct reload *reload = &reloading->reload;
    const struct settings_reader *reader = &task->service->reloader.reader;
    struct error *error = task_error(task);
    int status = reader->read(reader->context, &reload->fresh, error);
    if (status == 0)
        status = connect_to_self(reload, task->service->listener.address.sun_path, error);
    if (status == 0)
        status = reload_try_streams(reload, error);
    if (status == 0)
        status = reload_try_models(reload, error);
    if (status == 0) {
        reloading->has_begun_applying = true;
        warn_of_runtime_keys(reload);
        status = reload_apply_streams(reload, error);
    }
    if (status == 0)
        status = reload_apply_models(reload, error);
    ringside_disconnect(reload->client);
    return status;
}

static json_t *record_start(struct service *service)
{
    json_t *applied = json_object();
    for (size_t i = 0; i < service->settings->model_count; i++) {
        const struct model_settings *named = &service->settings->models[i];
        const struct model *model = registry_find(service, named->name);
        applied = report_set(applied, named->name,
                             reload_record(model ? model->file_digest.hex : "", &named->options));
    }
    return applied;
}

static int begin_reload(struct task *task)
{
    struct service *service = task->service;
    struct reload *reload = &((struct reload_task *)task)->reload;
    if (!service->reloader.applied)
        service->reloader.applied = record_start(service);
    *reload = (struct reload){.at_start = service->settings,
                              .topology = &service->topology,
                              .applied = service->reloader.applied};
    settings_init(&reload->fresh);
    return reload->applied ? 0 : fail_memory(task_error(task));
}

static void clean_up_reload(struct task *task, int status)
{
    struct reload_task *reloading = (struct reload_task *)task;
    if (status == 0)
        log_info("reloaded");
    else
        log_error("reload %s: %s",
                  reloading->has_begun_applying ? "stopped part way, and SIGHUP will resume it"
                                                : "refused, so nothing has changed",
                  task_error(task)->message);
    json_decref(reloading->reload.wanted);
    json_decref(reloading->reload.served);
    settings_free(&reloading->reload.fresh);
    task->service->reloader.is_running = false;
}

static const struct task_type reload_task_type = {
    .size = sizeof(struct reload_task),
    .begin = begin_reload,
    .run = run_reload,
    .clean_up = clean_up_reload,
};

void reload_start(struct service *service)
{
    struct task *task = task_create(service, &reload_task_type);
    service->reloader.is_wanted = false;
    service->reloader.is_running = task != NULL;
    if (task)
        task_start(task);
    else
        log_error("reload refused: out of memory");
}
