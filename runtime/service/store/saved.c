/* Saving a model. */
#include "service/store/saved.h"

#include "base/files/file.h"
#include "base/json.h"
#include "container/weights.h"
#include "formats/tensor_files.h"
#include "model/report.h"
#include "service/store/held_files.h"
#include "service/store/manifest.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FILES_REMEMBERED 32

static bool writes(const struct saved_model *saved)
{
    return saved->store->is_on && !saved->holds_back;
}

/* Either `contents` or `tensors` is the file. */
static int write_file(struct saved_model *saved, const struct bytes *contents,
                      const struct tensor_list *tensors, struct digest *digest, struct error *error)
{
    int folder = store_open_model(saved->store, saved->name, error);
    if (folder < 0)
        return folder;
    int draft = draft_open(folder, error);
    int status = draft < 0 ? draft
                 : tensors ? safetensors_write(draft, tensors, error)
                           : file_write(draft, contents->data, contents->size, error);
    if (draft >= 0 && status == -EINVAL)
        error_prefix(error, "cannot save to the state folder");
    else if (draft >= 0)
        status = status < 0 ? store_fail(status, error)
                            : draft_finish_by_digest(folder, draft, digest, error);
    if (draft >= 0)
        close(draft);
    close(folder);
    return status;
}

/* `known` is the file's digest, if the caller has it. */
static int keep_file(struct saved_model *saved, struct bytes *contents, const struct digest *known,
                     struct digest *digest, struct error *error)
{
    if (!saved->holds_back)
        return writes(saved) ? write_file(saved, contents, NULL, digest, error) : 0;
    *digest = known ? *known : digest_of(*contents);
    return held_files_add(&saved->held, saved->store, contents, digest, error);
}

static int set_fresh(struct saved_model *saved, json_t *record, const struct generation *generation,
                     struct error *error)
{
    record = json_put(record, "number", report_number(generation->number));
    record = json_put(record, "source", json_text(generation->source));
    record = json_put(record, "digest", json_string(generation->digest.hex));
    json_decref(saved->fresh);
    saved->fresh = record;
    return record ? 0 : fail_memory(error);
}

/* The first entry stays: it is the file named at start, if there was one. */
static int note_file_read(struct saved_model *saved, const char *path, const struct digest *digest,
                          struct error *error)
{
    json_t *before =
        saved->files_read ? saved->files_read : json_object_get(saved->manifest, "files_read");
    json_t *files = before ? json_deep_copy(before) : json_array();
    json_t *entry = manifest_file_entry(path, digest);
    size_t index = manifest_find_file(files, entry);
    if (index == json_array_size(files) && index == MAX_FILES_REMEMBERED)
        json_array_remove(files, 1);
    int status = index < json_array_size(files) ? json_array_set_new(files, index, entry)
                                                : json_array_append_new(files, entry);
    json_decref(saved->files_read);
    saved->files_read = files;
    return status < 0 ? fail_memory(error) : 0;
}

int saved_model_add_files(struct saved_model *saved, const struct generation *generation,
                          struct model_files *files, const char *path, struct error *error)
{
    struct digest digest = {0};
    json_t *externals = json_array();
    int status = 0;
    for (struct external_file *file = files->externals; file && status == 0; file = file->next) {
        status = keep_file(saved, &file->contents, NULL, &digest, error);
        externals = json_append(
            externals, json_pack("{so ss}", "name", json_text(file->name), "file", digest.hex));
    }
    if (status == 0)
        status = keep_file(saved, &files->contents, files->externals ? NULL : &generation->digest,
                           &digest, error);
    json_t *record = json_pack("{ss so}", "model", digest.hex, "external", externals);
    if (status < 0) {
        json_decref(record);
        return status;
    }
    status = set_fresh(saved, record, generation, error);
    return status == 0 && path ? note_file_read(saved, path, &generation->digest, error) : status;
}

static json_t *find_record(const struct saved_model *saved, const struct generation *generation)
{
    json_t *records[] = {saved->fresh, saved->staged, json_object_get(saved->manifest, "active"),
                         json_object_get(saved->manifest, "previous"),
                         json_object_get(saved->manifest, "staged")};
    for (size_t i = 0; generation && i < sizeof records / sizeof *records; i++)
        if (records[i] && manifest_number(records[i], "number") == generation->number)
            return records[i];
    return NULL;
}

int saved_model_add_weights(struct saved_model *saved, const struct generation *generation,
                            const struct generation *base, struct error *error)
{
    struct tensor_list tensors = {0};
    struct digest digest = {0};
    int status = writes(saved) ? weights_list(generation, &tensors, error) : 0;
    if (status == 0 && writes(saved))
        status = write_file(saved, NULL, &tensors, &digest, error);
    tensor_list_free(&tensors);
    if (status < 0)
        return status;
    json_t *record = json_deep_copy(find_record(saved, base));
    return set_fresh(saved, json_put(record, "weights", json_string(digest.hex)), generation,
                     error);
}

/* Leaves `object` as it is if `value` is NULL. */
static json_t *share_member(json_t *object, const char *key, json_t *value)
{
    return value ? json_put(object, key, json_incref(value)) : object;
}

static json_t *add_role(json_t *manifest, const char *role, const struct saved_model *saved,
                        const struct generation *generation)
{
    if (!generation)
        return saved->keeps_inactive
                   ? share_member(manifest, role, json_object_get(saved->manifest, role))
                   : manifest;
    json_t *record = json_deep_copy(find_record(saved, generation));
    json_object_del(record, "metadata"); /* new weights start from the record of their base */
    json_object_del(record, "together");
    record = json_put(record, "options", report_options(&generation->model->options));
    record = share_member(record, "metadata", generation->restated_metadata);
    return json_put(manifest, role, share_member(record, "together", generation->together));
}

static json_t *latest(const struct saved_model *saved, json_t *pending, const char *key)
{
    return pending ? pending : json_object_get(saved->manifest, key);
}

/* Takes over `history`. */
static json_t *make_manifest(const struct saved_model *saved,
                             const struct generation_set *generations, uint64_t last_number,
                             json_t *history)
{
    json_t *manifest = json_put(json_object(), "last_number", report_number(last_number));
    if (!json_is_null(saved->named)) {
        manifest = share_member(manifest, "named", latest(saved, saved->named, "named"));
        manifest =
            share_member(manifest, "files_read", latest(saved, saved->files_read, "files_read"));
    }
    manifest = add_role(manifest, "active", saved, generations->active);
    manifest = add_role(manifest, "previous", saved, generations->previous);
    /* A staged generation survives only if it has served: its source may be long gone. */
    const struct generation *staged = generations->staged;
    bool has_served = staged && history_is_rejected(history_find(history, staged->number));
    manifest = add_role(manifest, "staged", saved, has_served ? staged : NULL);
    return json_put(manifest, "history", history);
}

static int draft_manifest(int folder, const json_t *manifest, struct error *error)
{
    char *text = json_print(manifest, JSON_INDENT(2));
    int draft = text ? draft_open(folder, error) : fail_memory(error);
    int status = draft < 0 ? draft : file_write(draft, text, strlen(text), NULL);
    if (draft >= 0) {
        status = status < 0 ? store_fail(status, error) : draft_flush(draft, error);
        close(draft);
    }
    free(text);
    return status;
}

static int draft_joint_manifest(const struct saved_model *saved, const struct joint_commit *joint,
                                struct error *error)
{
    json_t *manifest = json_pack("{ss}", "pending", joint->marker);
    manifest = share_member(manifest, "before", saved->manifest);
    int status = json_object_update(manifest, saved->next_manifest) < 0
                     ? fail_memory(error)
                     : draft_manifest(saved->folder, manifest, error);
    json_decref(manifest);
    return status;
}

static int write_draft(struct saved_model *saved, const json_t *evicted,
                       const struct joint_commit *joint, struct error *error)
{
    saved->folder = store_open_model(saved->store, saved->name, error);
    if (saved->folder < 0)
        return saved->folder;
    saved->must_write = true;
    int status = held_files_write(saved->held, saved->folder, error);
    if (status == 0)
        status = history_archive(saved->folder, evicted, error);
    if (status < 0)
        return status;
    return joint ? draft_joint_manifest(saved, joint, error)
                 : draft_manifest(saved->folder, saved->next_manifest, error);
}

int saved_model_draft(struct saved_model *saved, const struct history_event *event,
                      uint64_t last_number, const struct joint_commit *joint, struct error *error)
{
    json_t *evicted;
    json_t *history = history_after(json_object_get(saved->manifest, "history"), event, &evicted);
    saved->next_manifest = make_manifest(saved, event->generations, last_number, history);
    int status = saved->next_manifest ? 0 : fail_memory(error);
    if (status == 0 && writes(saved) &&
        (saved->is_in_doubt || !json_equal(saved->next_manifest, saved->manifest)))
        status = write_draft(saved, evicted, joint, error);
    json_decref(evicted);
    return status;
}

int saved_model_install(struct saved_model *saved, struct error *error)
{
    saved->may_be_installed = saved->must_write;
    return saved->must_write ? draft_rename(saved->folder, MANIFEST_NAME, error) : 0;
}

static bool record_needs(const json_t *record, const char *file)
{
    const json_t *externals = json_object_get(record, "external");
    for (size_t i = 0; i < json_array_size(externals); i++)
        if (manifest_text_is(json_array_get(externals, i), "file", file))
            return true;
    return manifest_text_is(record, "model", file) || manifest_text_is(record, "weights", file);
}

static bool is_needed(void *context, const char *file)
{
    const struct saved_model *saved = context;
    if (saved->is_in_doubt || saved->held)
        return saved->is_in_doubt;
    return record_needs(saved->staged, file) ||
           record_needs(json_object_get(saved->manifest, "active"), file) ||
           record_needs(json_object_get(saved->manifest, "previous"), file) ||
           record_needs(json_object_get(saved->manifest, "staged"), file);
}

static void forget_change(struct saved_model *saved)
{
    json_decref(saved->fresh);
    json_decref(saved->files_read);
    json_decref(saved->named);
    json_decref(saved->next_manifest);
    saved->fresh = saved->files_read = saved->named = saved->next_manifest = NULL;
    saved->holds_back = saved->keeps_inactive = false;
    saved->must_write = saved->may_be_installed = false;
}

/* Negative if the model has none. */
static int folder_of_change(const struct saved_model *saved)
{
    return saved->must_write ? saved->folder : store_find_model(saved->store, saved->name);
}

/* Closes `folder`. */
static void end_change(struct saved_model *saved, int folder)
{
    forget_change(saved);
    if (folder >= 0 && !saved->store->is_shared)
        store_prune(folder, is_needed, saved);
    if (folder >= 0)
        close(folder);
}

void saved_model_settle(struct saved_model *saved, const struct generation_set *generations)
{
    json_t *staged = json_incref(find_record(saved, generations->staged));
    json_decref(saved->staged);
    json_decref(saved->manifest);
    saved->staged = staged;
    saved->manifest = json_incref(saved->next_manifest);
    saved->is_in_doubt = false;
    if (saved->must_write)
        held_files_free(&saved->held);
    int folder = folder_of_change(saved);
    if (folder >= 0 && !saved->held) /* even with nothing to write: a crash may have come between */
        store_mark_number(folder, manifest_number(saved->manifest, "last_number"));
    end_change(saved, folder);
}

static bool put_old_manifest_back(const struct saved_model *saved)
{
    if (saved->manifest && !saved->held)
        return draft_manifest(saved->folder, saved->manifest, NULL) == 0 &&
               draft_rename(saved->folder, MANIFEST_NAME, NULL) == 0;
    return !saved->is_in_doubt &&
           (unlinkat(saved->folder, MANIFEST_NAME, 0) == 0 || errno == ENOENT);
}

void saved_model_abandon(struct saved_model *saved)
{
    if (saved->may_be_installed)
        saved->is_in_doubt = !put_old_manifest_back(saved);
    if (saved->holds_back)
        held_files_free(&saved->held);
    end_change(saved, folder_of_change(saved));
    if (saved->store->is_open)
        unlinkat(saved->store->models, saved->name, AT_REMOVEDIR); /* if that left it empty */
}

void saved_model_show(struct saved_model *saved)
{
    json_decref(saved->shown_history);
    saved->shown_history = json_incref(json_object_get(saved->manifest, "history"));
}

void saved_model_free(struct saved_model *saved)
{
    forget_change(saved);
    held_files_free(&saved->held);
    json_decref(saved->manifest);
    json_decref(saved->staged);
    json_decref(saved->shown_history);
}
