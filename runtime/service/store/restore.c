/* Reading a saved model back. */
#include "base/json.h"
#include "service/store/saved.h"

#include "base/files/file.h"
#include "container/weights.h"
#include "formats/tensor_files.h"
#include "model/report.h"
#include "service/store/manifest.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int read_manifest(int folder, json_t **manifest, struct error *error)
{
    struct bytes contents;
    int status = file_read_path(folder, MANIFEST_NAME, &contents, error);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    status = json_parse(contents.data, contents.size, 0, manifest, error);
    bytes_free(&contents);
    if (status == 0 && !json_is_integer(json_object_get(*manifest, "last_number"))) {
        json_decref(*manifest);
        *manifest = NULL;
        status = fail(error, -EINVAL, "it has no last_number");
    }
    return status == -EINVAL ? fail_within(error, status, MANIFEST_NAME " is damaged") : status;
}

/* A manifest that came with other models' counts only if they were all installed. */
static int resolve_joint_commit(struct saved_model *saved, struct error *error)
{
    const char *marker = json_text_in(saved->manifest, "pending");
    int is_pending = marker ? joint_commit_is_pending(saved->store, marker, error) : 0;
    if (is_pending == 0) {
        json_object_del(saved->manifest, "pending");
        json_object_del(saved->manifest, "before");
        return 0;
    }
    json_t *before = json_object_get(saved->manifest, "before");
    before = is_pending > 0 && json_is_object(before) ? json_incref(before) : NULL;
    json_decref(saved->manifest);
    saved->manifest = before;
    saved->is_in_doubt = true;
    return is_pending < 0 ? is_pending : 0;
}

static json_t *add_to_history(json_t *history, const json_t *record, bool is_rejected)
{
    if (!record)
        return history;
    return json_append(history, json_pack("{so so so sn sn sb}", "number",
                                          report_number(manifest_number(record, "number")),
                                          "digest", json_text(json_text_in(record, "digest")),
                                          "source", json_text(json_text_in(record, "source")),
                                          "time", "user", "rejected", is_rejected));
}

/* Release 0.1.0 kept no history, and a generation that it rolled back became the previous one. */
static int complete_old_manifest(json_t *manifest, struct error *error)
{
    json_t *active = json_object_get(manifest, "active");
    json_t *other = json_object_get(manifest, "previous");
    bool was_rolled_back = manifest_number(other, "number") > manifest_number(active, "number");
    json_t *history = add_to_history(json_array(), was_rolled_back ? active : other, false);
    history = add_to_history(history, was_rolled_back ? other : active, was_rolled_back);
    if (json_object_set_new(manifest, "history", history) < 0 ||
        (was_rolled_back && json_object_set(manifest, "staged", other) < 0))
        return fail_memory(error);
    if (was_rolled_back)
        json_object_del(manifest, "previous");
    return 0;
}

int saved_model_read(struct saved_model *saved, uint64_t *last_number, struct error *error)
{
    int folder = store_find_model(saved->store, saved->name);
    int status = folder < 0 ? folder : read_manifest(folder, &saved->manifest, error);
    if (status == 0)
        status = resolve_joint_commit(saved, error);
    if (status == 0 && saved->manifest && !json_object_get(saved->manifest, "history"))
        status = complete_old_manifest(saved->manifest, error);
    saved->is_in_doubt |= status < 0 && status != -ENOENT;
    if (folder < 0)
        return status == -ENOENT ? 0 : fail_system(error, status, "cannot open its saved state");
    uint64_t marked = store_marked_number(folder);
    uint64_t recorded = manifest_number(saved->manifest, "last_number");
    *last_number = marked > recorded ? marked : recorded;
    close(folder);
    return status < 0 ? fail_within(error, status, "its saved state") : 0;
}

bool saved_model_has(const struct saved_model *saved, const char *role)
{
    return json_object_get(saved->manifest, role) != NULL;
}

int saved_model_options(const struct saved_model *saved, const char *role,
                        const struct model_options *given, struct model_options *options,
                        struct error *error)
{
    const char *key;
    json_t *value;
    int status = 0;
    /* Nobody asked a default folder to remember the last command's options. */
    const json_t *forgotten =
        saved->store->command
            ? json_object_get(json_object_get(saved->manifest, "named"), "options")
            : NULL;
    json_object_foreach (json_object_get(json_object_get(saved->manifest, role), "options"), key,
                         value)
        if (status == 0 && !json_object_get(forgotten, key))
            status = option_from_report(options, key, value, error);
    return status < 0 ? status : model_options_merge(options, given, error);
}

struct saved_files {
    int folder;
    const json_t *record;
    struct error damage; /* an opener has no way to say it */
};

static int open_saved_external(void *context, const char *name)
{
    struct saved_files *saved = context;
    const json_t *externals = json_object_get(saved->record, "external");
    json_t *wanted = json_text(name);
    if (!wanted)
        return -ENOMEM;
    size_t index = 0;
    while (index < json_array_size(externals) &&
           !json_equal(json_object_get(json_array_get(externals, index), "name"), wanted))
        index++;
    json_decref(wanted);
    const char *file = json_text_in(json_array_get(externals, index), "file");
    struct bytes contents;
    int status = store_read_verified(saved->folder, file, &contents, &saved->damage);
    if (status < 0)
        return status;
    bytes_free(&contents);
    int fd = openat(saved->folder, file, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? system_error() : fd;
}

static int load_program(int folder, const json_t *record, const struct model_options *options,
                        const struct blob_home *home, struct generation **generation,
                        struct error *error)
{
    struct saved_files saved = {folder, record, .damage = {""}};
    struct model_files files = {
        .open_external = open_saved_external, .context = &saved, .size_limit = SIZE_MAX};
    int status = store_read_verified(folder, json_text_in(record, "model"), &files.contents, error);
    if (status == 0)
        status = model_files_load(&files, options, home, generation, error);
    model_files_free(&files);
    return status < 0 && *saved.damage.message ? fail(error, status, "%s", saved.damage.message)
                                               : status;
}

/* Replaces the generation, which has the model file's own weights. */
static int load_weights(int folder, const json_t *record, const struct blob_home *home,
                        struct generation **generation, struct error *error)
{
    struct generation *base = *generation;
    struct bytes contents = {0};
    struct tensor_list tensors = {0};
    *generation = NULL;
    int status = store_read_verified(folder, json_text_in(record, "weights"), &contents, error);
    if (status == 0)
        status = safetensors_read(contents, &tensors, error);
    if (status == 0)
        status = weights_apply(base, &(struct weight_update){&tensors, .skip_unknown = true}, home,
                               generation, error);
    tensor_list_free(&tensors);
    bytes_free(&contents);
    generation_release(base);
    return status;
}

static json_t *share_object(const json_t *record, const char *key)
{
    json_t *member = json_object_get(record, key);
    return json_is_object(member) ? json_incref(member) : NULL;
}

static int identify(struct generation *generation, const json_t *record, uint64_t last_number,
                    struct error *error)
{
    const char *source = json_text_in(record, "source");
    const char *digest = json_text_in(record, "digest");
    generation->number = manifest_number(record, "number");
    if (!source || !digest || generation->number == 0 || generation->number > last_number)
        return fail(error, -EINVAL, "its record is damaged");
    snprintf(generation->digest.hex, sizeof generation->digest.hex, "%s", digest);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(record, "metadata"), key, value)
        if (!json_is_string(value))
            return fail(error, -EINVAL, "its saved metadata \"%s\" is damaged", key);
    generation->restated_metadata = share_object(record, "metadata");
    generation->together = share_object(record, "together");
    generation->source = strdup(source);
    return generation->source ? 0 : fail_memory(error);
}

int saved_model_restore(const struct saved_model *saved, const char *role,
                        const struct model_options *given, const struct blob_home *home,
                        struct generation **generation_out, struct error *error)
{
    const json_t *record = json_object_get(saved->manifest, role);
    int folder = store_open_model(saved->store, saved->name, error);
    if (folder < 0)
        return folder;
    struct model_options options = {0};
    struct generation *generation = NULL;
    int status = saved_model_options(saved, role, given, &options, error);
    if (status == 0)
        status = load_program(folder, record, &options, home, &generation, error);
    if (status == 0 && json_object_get(record, "weights"))
        status = load_weights(folder, record, home, &generation, error);
    if (status == 0)
        status =
            identify(generation, record, manifest_number(saved->manifest, "last_number"), error);
    model_options_free(&options);
    close(folder);
    if (status < 0)
        generation_release(generation);
    else
        *generation_out = generation;
    return status;
}
