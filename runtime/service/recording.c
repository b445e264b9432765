#include "service/recording.h"

#include "base/json.h"
#include "record/folder.h"
#include "record/transfers.h"
#include "sched/tap.h"
#include "service/calls/calls.h"
#include "service/models/registry.h"
#include "shm/clock.h"

#define FINISHING_TIME (5 * SECOND)

int recording_set_up(struct service *service, struct error *error)
{
    const struct settings *settings = service->settings;
    if (settings->record_size)
        return recorder_create((size_t)settings->record_size, &service->recorder, error);
    return settings->record_dir ? fail(error, -EINVAL, "record-dir needs a record-size above 0")
                                : 0;
}

int recording_start_folder(struct service *service, struct error *error)
{
    const struct settings *settings = service->settings;
    return settings->record_dir
               ? record_folder_start(service->recorder, settings->record_dir,
                                     (size_t)settings->record_limit, &service->record_folder, error)
               : 0;
}

int recording_add_channel(const struct client *client, struct channel *channel, struct error *error)
{
    struct recorder *recorder = client->service->recorder;
    if (!recorder)
        return 0;
    struct event_header identity = {.channel = ++recorder->channels,
                                    .pid = (uint32_t)client->peer.pid,
                                    .uid = client->peer.uid,
                                    .model = channel->container->recorded_as};
    return tap_create(channel, &identity, error);
}

bool recording_finish(struct service *service)
{
    int64_t deadline = clock_now() + FINISHING_TIME;
    transfers_end(&service->transfers, deadline);
    return record_folder_stop(service->record_folder, deadline + FINISHING_TIME);
}

/* A model that was unloaded still has its entry, and can still be on the tapes. */
static int read_names(struct task *task, json_t **names)
{
    *names = json_array();
    for (size_t left = message_count(&task->request); left > 0 && !task->request.broken; left--) {
        const char *name = message_text(&task->request);
        struct served_model *model;
        if (!registry_find(task->service, name))
            return registry_find_ready(task->service, name, &model, task_error(task));
        *names = json_append(*names, json_text(name));
    }
    return *names ? task_check_request(task) : fail_memory(task_error(task));
}

static int answer_record(struct task *task)
{
    struct service *service = task->service;
    if (!service->recorder)
        return fail(task_error(task), -ENOTSUP, "the runtime was started with --record-size 0");
    bool is_last = message_number(&task->request);
    json_t *names;
    int result = read_names(task, &names);
    if (result == 0)
        result = transfers_start(&service->transfers, service->recorder, names, is_last,
                                 task_error(task));
    json_decref(names);
    if (result < 0)
        return result;
    message_put_fd(&task->reply, result);
    return 0;
}

const struct task_type record_task = {.needs_admin = true, .accept = answer_record};
