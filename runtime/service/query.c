#include "service/query.h"

#include "base/json.h"

#include <stdlib.h>

int query_accept(struct task *task)
{
    struct query *query = (struct query *)task;
    const char *name = message_text(&task->request);
    struct model *model;
    int status = registry_find_ready(task->service, name, &model, task_error(task));
    if (status < 0)
        return status;
    query->model = model;
    query->lineup = container_lineup(model->container);
    if (!query->lineup.active)
        return fail(task_error(task), -ENOENT, "model \"%s\" was unloaded", name);
    return 0;
}

void query_clean_up(struct task *task, int status)
{
    (void)status;
    lineup_release(&((struct query *)task)->lineup);
}

int query_reply(struct task *task, json_t *report)
{
    char *text = report ? json_print(report, JSON_COMPACT) : NULL;
    json_decref(report);
    if (!text)
        return fail_memory(task_error(task));
    message_put_text(&task->reply, text);
    free(text);
    return 0;
}
