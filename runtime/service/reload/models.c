#include "base/json.h"
#include "service/reload/parts.h"

#include "base/log.h"
#include "base/pages.h"
#include "model/report.h"
#include "service/models/commit.h"
#include "service/neighbours.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Takes over `externals`. If that is NULL, the next reload has to compile the model to tell. */
static json_t *make_record(const struct digest *digest, const struct model_options *options,
                           json_t *externals)
{
    json_t *record = json_put(json_object(), "digest", json_string(digest->hex));
    record = json_put(record, "externals", externals ? externals : json_null());
    return json_put(record, "options", report_options(options));
}

json_t *reload_record_start(struct service *service)
{
    json_t *applied = json_object();
    for (size_t i = 0; i < service->settings->model_count; i++) {
        const struct model_settings *named = &service->settings->models[i];
        const struct served_model *model = registry_find(service, named->name);
        struct digest digest = model ? model->file_digest : (struct digest){0};
        json_t *externals = model ? json_incref(model->file_externals) : NULL;
        applied = json_put(applied, named->name, make_record(&digest, &named->options, externals));
    }
    return applied;
}

static json_t *applied_record(const struct reload *reload, const char *name)
{
    return json_object_get(reload->service->reloader.applied, name);
}

/* Only compiling tells which external files the digest covers. */
static int compile_for_record(struct reload_item *item, json_t **record, struct error *error)
{
    struct generation *generation = NULL;
    int status =
        model_files_load(&item->files, &item->named->options,
                         &(struct blob_home){SEGMENT_MEMFD, .node = ANY_NODE}, &generation, error);
    generation_release(generation);
    if (status < 0)
        return status;
    struct digest digest = model_files_digest(&item->files);
    *record = make_record(&digest, &item->named->options, model_files_external_names(&item->files));
    return 0;
}

/* The same files and options as last time. They are read and hashed, and not compiled. */
static bool is_unchanged(struct reload_item *item, const json_t *applied)
{
    json_t *options = report_options(&item->named->options);
    bool has_same_options = json_equal(options, json_object_get(applied, "options"));
    json_decref(options);
    return has_same_options &&
           model_files_match(&item->files, json_object_get(applied, "externals"),
                             json_text_in(applied, "digest"));
}

static int read_model(struct reload *reload, const struct model_settings *named,
                      struct error *error)
{
    struct reload_item item = {named->name, .named = named};
    json_t *applied = applied_record(reload, item.name);
    json_t *record = NULL;
    int status = model_files_read(named->path, &named->options, &item.files, error);
    if (status < 0)
        return status;
    if (is_unchanged(&item, applied))
        record = json_incref(applied);
    else
        status = compile_for_record(&item, &record, error);
    if (status == 0 && json_object_set_new(reload->wanted, item.name, record) < 0)
        status = fail_memory(error);
    if (status == 0 &&
        !(json_agree_on(record, applied, "digest") && json_agree_on(record, applied, "options")))
        reload->items[reload->item_count++] = item;
    else
        model_files_free(&item.files);
    return status < 0 ? fail_within(error, status, "%s", named->path) : 0;
}

int reload_read_models(struct reload *reload, struct error *error)
{
    json_t *applied = reload->service->reloader.applied;
    size_t max_items = reload->fresh.model_count + json_object_size(applied);
    reload->wanted = json_object();
    reload->items = calloc(max_items + 1, sizeof *reload->items);
    if (!reload->wanted || !reload->items)
        return fail_memory(error);
    for (size_t i = 0; i < reload->fresh.model_count; i++) {
        int status = read_model(reload, &reload->fresh.models[i], error);
        if (status < 0)
            return fail_within(error, status, "model %s", reload->fresh.models[i].name);
    }
    const char *name;
    const json_t *record;
    json_object_foreach (applied, name, record)
        if (!json_object_get(reload->wanted, name))
            reload->items[reload->item_count++] = (struct reload_item){.name = name};
    return 0;
}

/* Only its options have changed, and loading would undo what an admin has done since. */
static bool is_overtaken(const struct reload *reload, const struct served_model *model)
{
    const json_t *digest = json_object_get(json_object_get(reload->wanted, model->name), "digest");
    if (!json_equal(digest, json_object_get(applied_record(reload, model->name), "digest")))
        return false;
    return !model->container ||
           strcmp(model->container->generations.active->digest.hex, json_string_value(digest)) != 0;
}

static void warn_of_old_options(const char *name)
{
    log_warning("model %s keeps its old options: it was updated or unloaded since its file was "
                "read, and loading would undo that; use `ringside load`, or restart",
                name);
}

static int begin_item(struct reload *reload, struct reload_item *item, struct error *error)
{
    static const struct model_options no_options;
    struct served_model *model = item->model;
    if (!item->named && model->status == MODEL_ABSENT)
        return 0;
    if (item->named && is_overtaken(reload, model)) {
        warn_of_old_options(item->name);
        json_t *old = applied_record(reload, item->name);
        return json_object_set(reload->wanted, item->name, old) < 0 ? fail_memory(error) : 0;
    }
    item->change.is_reload = true;
    change_use_recordings(&item->change, item->named ? item->named->check_dir : NULL);
    return change_begin(&item->change, reload->service, model,
                        item->named ? &item->named->options : &no_options, error);
}

int reload_begin_models(struct reload *reload, struct error *error)
{
    struct change **link = &reload->changes;
    for (size_t i = 0; i < reload->item_count; i++) {
        struct reload_item *item = &reload->items[i];
        int status = begin_item(reload, item, error);
        if (status < 0)
            return fail_within(error, status, "model %s", item->name);
        if (item->change.model) {
            *link = &item->change;
            link = &item->change.with;
        }
    }
    return 0;
}

/* A file can differ from the last reload's and still be no news: an update has read it since. */
static int keep_if_known(struct reload *reload, struct reload_item *item,
                         const struct digest *digest, struct error *error)
{
    enum named_file verdict;
    int status = saved_model_judge_file(&item->model->saved, item->named->path, digest, NULL,
                                        &verdict, error);
    if (status < 0)
        return status;
    const struct generation *active = change_generations(&item->change).active;
    json_t *applied = applied_record(reload, item->name);
    json_t *wanted = json_object_get(reload->wanted, item->name);
    bool has_new_options = !json_agree_on(wanted, applied, "options");
    if (active && strcmp(active->digest.hex, digest->hex) == 0)
        item->is_kept = !has_new_options;
    else if (verdict == NAMED_FILE_REJECTED)
        item->is_kept = active || applied;
    else
        item->is_kept = verdict == NAMED_FILE_KNOWN && applied;
    item->is_kept &= !item->model->saved.is_in_doubt && item->model->status != MODEL_FAILED;
    if (item->is_kept && verdict == NAMED_FILE_REJECTED)
        log_warning("model %s: %s was rolled back, so it is not published again; `ringside weights "
                    "update` would",
                    item->name, item->named->path);
    if (!item->is_kept || !has_new_options)
        return 0;
    warn_of_old_options(item->name);
    json_t *old_options = json_object_get(applied, "options");
    return json_object_set(wanted, "options", old_options ? old_options : json_null()) < 0
               ? fail_memory(error)
               : 0;
}

/* With exactly the section's options, so that a key which it has lost returns to its default. */
static int load_item(struct reload_item *item, const struct digest *digest, struct error *error)
{
    struct change *change = &item->change;
    const struct model_settings *named = item->named;
    char absolute[PATH_MAX];
    const char *source = realpath(named->path, absolute) ? absolute : named->path;
    enum named_file verdict;
    int status = saved_model_judge_file(&item->model->saved, named->path, digest, &named->options,
                                        &verdict, error);
    if (status == 0)
        status =
            model_files_load(&item->files, &named->options, &change->home, &item->fresh, error);
    if (status < 0)
        return status;
    item->fresh->digest = *digest;
    change->next.previous = change->next.active;
    change->next.active = item->fresh;
    status = change_admit(change, item->fresh, source, error);
    return status < 0
               ? status
               : saved_model_add_files(&item->model->saved, item->fresh, &item->files, NULL, error);
}

static int arrange_item(struct reload *reload, struct reload_item *item, struct error *error)
{
    if (!item->named) {
        saved_model_forget_named(&item->model->saved);
        return 0;
    }
    const json_t *wanted = json_object_get(reload->wanted, item->name);
    struct digest digest;
    snprintf(digest.hex, sizeof digest.hex, "%s", json_text_in(wanted, "digest"));
    item->change.next = change_generations(&item->change);
    int status = keep_if_known(reload, item, &digest, error);
    if (status == 0 && !item->is_kept)
        status = load_item(item, &digest, error);
    model_files_free(&item->files);
    return status < 0 ? fail_within(error, status, "model %s", item->name) : 0;
}

static void release_fresh(struct reload *reload)
{
    for (size_t i = 0; i < reload->item_count; i++)
        generation_release(reload->items[i].fresh);
}

int reload_prepare_models(struct reload *reload, struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < reload->item_count && status == 0; i++)
        if (reload->items[i].change.model)
            status = arrange_item(reload, &reload->items[i], error);
    if (status == 0)
        status = commit_prepare(reload->changes, error);
    else
        commit_abandon(reload->changes);
    if (status < 0)
        release_fresh(reload);
    return status;
}

void reload_publish_models(struct reload *reload)
{
    commit_publish(reload->changes);
    release_fresh(reload);
}

static void note_change(struct service *service, struct served_model *model)
{
    model->origin = NULL;
    if (!model->container) {
        log_info("model %s: unloaded", model->name);
        return;
    }
    const struct generation *active = model->container->generations.active;
    log_info("model %s: loaded generation %" PRIu64 " from %s", model->name, active->number,
             active->source);
    neighbours_log(service, model);
}

void reload_conclude_models(struct reload *reload, int status)
{
    for (size_t i = 0; i < reload->item_count; i++) {
        model_files_free(&reload->items[i].files);
        change_conclude(&reload->items[i].change, reload->service, status);
    }
    for (size_t i = 0; i < reload->item_count && status == 0; i++)
        if (reload->items[i].change.model && !reload->items[i].is_kept)
            note_change(reload->service, reload->items[i].change.model);
}
