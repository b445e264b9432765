#include "service/calls/query.h"

#include "base/json.h"

#include <stdlib.h>

int query_accept(struct task *task)
{
    struct model_query *query = (struct model_query *)task;
    const char *name = message_text(&task->request);
    struct served_model *model;
    int status = registry_find_ready(task->service, name, &model, task_error(task));
    if (status < 0)
        return status;
    query->model = model;
    query->generations = container_generations(model->container);
    if (!query->generations.active)
        return fail(task_error(task), -ENOENT, "model \"%s\" was unloaded", name);
    return 0;
}

void query_clean_up(struct task *task, int status)
{
    (void)status;
    generation_set_release(&((struct model_query *)task)->generations);
}

int query_reply(struct task *task, json_t *report)
{
    char *text = json_print_new(report);
    if (!text)
        return fail_memory(task_error(task));
    message_put_text(&task->reply, text);
    free(text);
    return 0;
}
