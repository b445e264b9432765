#include "service/store/history.h"

#include "base/files/file.h"
#include "base/json.h"
#include "model/report.h"
#include "service/store/manifest.h"
#include "service/store/store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ARCHIVE_NAME "history.jsonl"

const json_t *history_find(const json_t *history, uint64_t number)
{
    for (size_t i = json_array_size(history); i-- > 0;)
        if (manifest_number(json_array_get(history, i), "number") == number)
            return json_array_get(history, i);
    return NULL;
}

bool history_is_rejected(const json_t *entry)
{
    return json_is_true(json_object_get(entry, "rejected"));
}

bool history_rejects(const json_t *history, const struct digest *digest)
{
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *entry = json_array_get(history, i);
        if (history_is_rejected(entry) && manifest_text_is(entry, "digest", digest->hex))
            return true;
    }
    return false;
}

static json_t *make_entry(const struct generation *generation, uid_t user)
{
    char when[32];
    struct tm fields;
    strftime(when, sizeof when, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &fields));
    return json_pack("{so ss so ss so sb}", "number", report_number(generation->number), "digest",
                     generation->digest.hex, "source", json_text(generation->source), "time", when,
                     "user", report_number(user), "rejected", false);
}

static bool describes(const json_t *entry, const struct generation *generation)
{
    return generation && manifest_number(entry, "number") == generation->number;
}

/* A new reference to the entry, or to a changed copy. */
static json_t *entry_after(json_t *entry, const struct history_event *event)
{
    const struct generation_set *generations = event->generations;
    bool is_rejected = history_is_rejected(entry);
    if (event->is_rollback && describes(entry, generations->staged))
        is_rejected = true;
    else if (event->publishes && manifest_text_is(entry, "digest", generations->active->digest.hex))
        is_rejected = false;
    if (is_rejected == history_is_rejected(entry))
        return json_incref(entry);
    return json_put(json_deep_copy(entry), "rejected", json_boolean(is_rejected));
}

static bool is_in_use(const json_t *entry, const struct generation_set *generations)
{
    return describes(entry, generations->active) || describes(entry, generations->staged) ||
           describes(entry, generations->previous);
}

json_t *history_after(const json_t *history, const struct history_event *event, json_t **evicted)
{
    const struct generation_set *generations = event->generations;
    const struct generation *fresh = generations->active;
    if (!fresh || history_find(history, fresh->number))
        fresh = generations->staged;
    if (fresh && history_find(history, fresh->number))
        fresh = NULL;
    size_t count = json_array_size(history) + (fresh != NULL);
    json_t *next = json_array();
    *evicted = json_array();
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *entry = entry_after(json_array_get(history, i), event);
        if (count > MAX_HISTORY_ENTRIES && !is_in_use(entry, generations)) {
            *evicted = json_append(*evicted, entry);
            count--;
        } else {
            next = json_append(next, entry);
        }
    }
    if (fresh)
        next = json_append(next, make_entry(fresh, event->user));
    if (next && *evicted)
        return next;
    json_decref(next);
    json_decref(*evicted);
    return *evicted = NULL;
}

int history_archive(int folder, const json_t *entries, struct error *error)
{
    if (json_array_size(entries) == 0)
        return 0;
    int fd = openat(folder, ARCHIVE_NAME, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return store_fail(system_error(), error);
    int status = 0;
    for (size_t i = 0; i < json_array_size(entries) && status == 0; i++) {
        char *line = json_print(json_array_get(entries, i), JSON_COMPACT | JSON_ENCODE_ANY);
        size_t length = line ? strlen(line) : 0;
        if (line)
            line[length] = '\n';
        status = line ? file_write(fd, line, length + 1, NULL) : -ENOMEM;
        free(line);
    }
    status = status < 0 ? store_fail(status, error) : draft_flush(fd, error);
    close(fd);
    return status;
}
