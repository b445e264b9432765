#include "service/reload_parts.h"

#include "base/checked.h"
#include "base/log.h"
#include "base/pages.h"
#include "service/change.h"
#include "service/model_report.h"
#include "shm/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum verdict {
    UNCHANGED,
    TO_LOAD,
    /* Only its options have changed, but loading would undo what an admin has done since. */
    OVERTAKEN,
};

json_t *reload_record(const char *digest, const struct model_options *options)
{
    return json_pack("{ss so}", "digest", digest, "options", report_options(options));
}

static bool agree_on(const json_t *a, const json_t *b, const char *member)
{
    return json_equal(json_object_get(a, member), json_object_get(b, member));
}

static enum verdict judge(const struct reload *reload, const char *name)
{
    const json_t *wanted = json_object_get(reload->wanted, name);
    const json_t *applied = json_object_get(reload->applied, name);
    if (!agree_on(wanted, applied, "digest"))
        return TO_LOAD;
    if (agree_on(wanted, applied, "options"))
        return UNCHANGED;
    return agree_on(wanted, reload_find_served(reload, "models", name), "digest") ? TO_LOAD
                                                                                  : OVERTAKEN;
}

static int check_signature(const json_t *served, const struct generation *generation,
                           struct error *error)
{
    static const char *const parts[] = {"inputs", "outputs", "states", "windows"};
    if (!json_object_get(served, "inputs"))
        return 0;
    json_t *report = report_program(generation);
    int status = report ? 0 : fail_memory(error);
    for (size_t i = 0; i < COUNT_OF(parts) && status == 0; i++)
        if (!agree_on(report, served, parts[i]))
            status = fail(error, -EINVAL,
                          "its %s would differ from those that are served; unload the model "
                          "first, or give the new one another name",
                          parts[i]);
    json_decref(report);
    return status;
}

static int open_recorded(void *folder, const char *name)
{
    return open_in_folder(folder, name);
}

static int try_generation(const struct reload *reload, const struct model_settings *model,
                          struct generation *generation, struct error *error)
{
    const char *stream = model_option(&model->options, "stream", 0);
    uint32_t index;
    if (stream && !settings_find_stream(&reload->fresh, stream) &&
        ringside_find_stream(reload->client, stream, &index) < 0)
        return fail(error, -ENOENT, "%s", ringside_last_error());
    int status =
        check_signature(reload_find_served(reload, "models", model->name), generation, error);
    struct change check = {.open_recording = model->check_dir ? open_recorded : NULL,
                           .recording_context = model->check_dir,
                           .recording_name = model->check_dir};
    return status < 0 ? status : change_check(&check, generation, error);
}

/* Even an unchanged model is compiled: only that tells which external files its digest covers. */
static int try_model(struct reload *reload, const struct model_settings *model, struct error *error)
{
    struct model_files files;
    struct generation *generation = NULL;
    int status = model_files_read(model->path, &model->options, &files, error);
    if (status < 0)
        return status;
    status = model_files_load(&files, &model->options, &(struct blob_home){SEGMENT_MEMFD, ANY_NODE},
                              &generation, error);
    struct digest digest = model_files_digest(&files);
    model_files_free(&files);
    if (status == 0 && json_object_set_new(reload->wanted, model->name,
                                           reload_record(digest.hex, &model->options)) < 0)
        status = fail_memory(error);
    if (status == 0 && judge(reload, model->name) == TO_LOAD)
        status = try_generation(reload, model, generation, error);
    generation_release(generation);
    return status < 0 ? fail_within(error, status, "%s", model->path) : 0;
}

int reload_try_models(struct reload *reload, struct error *error)
{
    reload->wanted = json_object();
    for (size_t i = 0; i < reload->fresh.model_count; i++) {
        int status = try_model(reload, &reload->fresh.models[i], error);
        if (status < 0)
            return fail_within(error, status, "model %s", reload->fresh.models[i].name);
    }
    return 0;
}

static void free_pairs(char **pairs)
{
    for (size_t i = 0; pairs && pairs[i]; i++)
        free(pairs[i]);
    free(pairs);
}

/* "key=value" for every key, so that one which the section has lost returns to its default. */
static char **restate_all(const struct model_options *options)
{
    size_t key_count = 0;
    while (model_option_specs[key_count].key)
        key_count++;
    char **pairs = calloc(key_count + options->count + 1, sizeof *pairs);
    for (size_t i = 0; pairs && i < key_count + options->count; i++) {
        struct model_option option = i < key_count
                                         ? (struct model_option){model_option_specs[i].key, ""}
                                         : options->items[i - key_count];
        if (asprintf(&pairs[i], "%s=%s", option.key, option.value) < 0) {
            pairs[i] = NULL;
            free_pairs(pairs);
            return NULL;
        }
    }
    return pairs;
}

static int load_model(struct reload *reload, const struct model_settings *model,
                      struct error *error)
{
    char **pairs = restate_all(&model->options);
    if (!pairs)
        return fail_memory(error);
    ringside_source source = {.size = sizeof source, .path = model->path};
    ringside_change_options options = {.size = sizeof options,
                                       .flags = RINGSIDE_REPLACE,
                                       .check_dir = model->check_dir,
                                       .model_options = (const char *const *)pairs};
    int status = ringside_load(reload->client, model->name, &source, &options, NULL);
    free_pairs(pairs);
    if (status < 0)
        return fail(error, status, "model %s: %s", model->name, ringside_last_error());
    json_t *record = json_object_get(reload->wanted, model->name);
    return json_object_set(reload->applied, model->name, record) < 0 ? fail_memory(error) : 0;
}

static int unload_removed(struct reload *reload, struct error *error)
{
    const char *name;
    const json_t *record;
    void *next;
    json_object_foreach_safe(reload->applied, next, name, record)
    {
        if (json_object_get(reload->wanted, name))
            continue;
        int status =
            reload_find_served(reload, "models", name) ? ringside_unload(reload->client, name) : 0;
        if (status < 0)
            return fail(error, status, "model %s: %s", name, ringside_last_error());
        json_object_del(reload->applied, name);
    }
    return 0;
}

int reload_apply_models(struct reload *reload, struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < reload->fresh.model_count && status == 0; i++) {
        const struct model_settings *model = &reload->fresh.models[i];
        enum verdict verdict = judge(reload, model->name);
        if (verdict == TO_LOAD)
            status = load_model(reload, model, error);
        if (verdict == OVERTAKEN)
            log_warning("model %s keeps its old options: it was updated or unloaded since its file "
                        "was read, and loading would undo that; use `ringside load`, or restart",
                        model->name);
    }
    return status < 0 ? status : unload_removed(reload, error);
}
