#include "record/catalog.h"

#include "base/json.h"
#include "base/log.h"
#include "base/sizes.h"
#include "base/threads/references.h"
#include "container/weights.h"
#include "formats/tensor_files.h"
#include "model/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Of the generations that are no longer active, the latest are kept within these limits. */
#define MAX_PAST_ENTRIES 256
#define MAX_PAST_BYTES GIB

/* For a tensor's entry in the header of a safetensors file, apart from its name. */
#define HEADER_BYTES_PER_TENSOR 512
#define MAX_ESCAPED_BYTES 6

int catalog_open(struct catalog *catalog, struct error *error)
{
    *catalog = (struct catalog){.lock = PTHREAD_MUTEX_INITIALIZER};
    return spool_create(&catalog->spool, error);
}

static void release_list(struct catalog_entry *entry)
{
    for (struct catalog_entry *next; entry; entry = next) {
        next = entry->next;
        catalog_entry_release(entry);
    }
}

void catalog_close(struct catalog *catalog)
{
    release_list(catalog->entries);
    spool_destroy(catalog->spool);
}

void catalog_entry_release(struct catalog_entry *entry)
{
    if (!entry || !reference_drop(&entry->references))
        return;
    spooled_release(entry->files);
    spooled_release(entry->weights);
    free(entry->model_description);
    free(entry->description);
    free(entry);
}

struct catalog_entry *catalog_find(struct catalog *catalog, uint32_t model, uint64_t generation)
{
    pthread_mutex_lock(&catalog->lock);
    struct catalog_entry *entry = catalog->entries;
    while (entry && (entry->model != model || (generation && entry->generation != generation)))
        entry = entry->next;
    if (entry)
        reference_add(&entry->references);
    pthread_mutex_unlock(&catalog->lock);
    return entry;
}

static int write_weights(int fd, const void *tensors, struct error *error)
{
    return safetensors_write(fd, tensors, error);
}

static int keep_weights(struct spool *spool, const struct generation *generation,
                        struct spooled **weights, struct error *error)
{
    struct tensor_list tensors = {0};
    int status = weights_list(generation, &tensors, error);
    size_t bytes = HEADER_BYTES_PER_TENSOR;
    for (size_t i = 0; i < tensors.count; i++)
        bytes += tensors.items[i].info.bytes + HEADER_BYTES_PER_TENSOR +
                 MAX_ESCAPED_BYTES * strlen(tensors.items[i].info.name);
    if (status == 0)
        status = spool_add(spool, bytes, write_weights, &tensors, weights, error);
    tensor_list_free(&tensors);
    return status;
}

static char *describe_model(uint32_t number, const char *name, const struct signature *signature)
{
    return json_print_new(
        json_pack("{so so so so}", "number", report_number(number), "name", json_text(name),
                  "inputs", json_tensors(signature->inputs.tensors, signature->inputs.count),
                  "outputs", json_tensors(signature->outputs.tensors, signature->outputs.count)));
}

static json_t *describe_files(const struct catalog_entry *entry, const json_t *list)
{
    json_t *files = json_array();
    for (size_t i = 0; entry->files && i < json_array_size(list); i++) {
        json_t *name = json_sprintf("files/%" PRIu64 ".%zu", entry->files->serial, i);
        files = json_append(files,
                            json_put(json_deep_copy(json_array_get(list, i)), "attachment", name));
    }
    return files;
}

static char *describe(const struct catalog_entry *entry, const char *name,
                      const struct generation *generation)
{
    const struct compiled_model *model = generation->model;
    json_t *weights = entry->weights
                          ? json_sprintf("files/%" PRIu64 ".safetensors", entry->weights->serial)
                          : json_null();
    return json_print_new(
        json_pack("{so so so ss so ss so so so}", "model", report_number(entry->model), "name",
                  json_text(name), "generation", report_number(entry->generation), "digest",
                  generation->digest.hex, "source", json_text(generation->source), "backend",
                  model->backend->name, "options", report_options(&model->options), "files",
                  describe_files(entry, model->file_list), "weights", weights));
}

static struct catalog_entry *create_entry(struct catalog *catalog, uint32_t model, const char *name,
                                          const struct generation *generation)
{
    struct catalog_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry =
        (struct catalog_entry){.references = 1, .model = model, .generation = generation->number};
    struct error error;
    if (!generation->model->files)
        log_warning("model %s: recordings will lack generation %" PRIu64 ", whose files are over "
                    "%s or found no room in the temporary folder",
                    name, generation->number, size_text(MAX_KEPT_FILE_BYTES).text);
    else if (generation->has_new_weights &&
             keep_weights(catalog->spool, generation, &entry->weights, &error) < 0)
        log_warning("model %s: recordings will lack generation %" PRIu64 ": %s", name,
                    generation->number, error.message);
    else
        entry->files = spooled_retain(generation->model->files);
    entry->model_description = describe_model(model, name, &generation->model->signature);
    entry->description = describe(entry, name, generation);
    if (entry->model_description && entry->description)
        return entry;
    catalog_entry_release(entry);
    return NULL;
}

/* Takes the model's entries out of use, and `active` out of the list. Returns those that exceed the
 * limits, which it takes out too. */
static struct catalog_entry *retire(struct catalog *catalog, uint32_t model,
                                    const struct catalog_entry *active)
{
    struct catalog_entry *dropped = NULL;
    size_t count = 0;
    size_t bytes = 0;
    for (struct catalog_entry **link = &catalog->entries, *entry; (entry = *link);) {
        entry->is_active &= entry->model != model;
        if (!entry->is_active && entry != active) {
            const struct spooled *own = entry->weights ? entry->weights : entry->files;
            bytes += own ? own->size : 0;
            count++;
        }
        bool is_kept = entry->is_active || (count <= MAX_PAST_ENTRIES && bytes <= MAX_PAST_BYTES);
        if (is_kept && entry != active) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        if (entry == active) {
            reference_drop(&entry->references); /* the caller has another */
        } else {
            entry->next = dropped;
            dropped = entry;
        }
    }
    return dropped;
}

void catalog_activate(struct catalog *catalog, uint32_t model, const char *name,
                      const struct generation *generation)
{
    struct catalog_entry *entry =
        generation ? catalog_find(catalog, model, generation->number) : NULL;
    if (generation && !entry)
        entry = create_entry(catalog, model, name, generation);
    pthread_mutex_lock(&catalog->lock);
    struct catalog_entry *dropped = retire(catalog, model, entry);
    if (entry) {
        entry->is_active = true;
        entry->next = catalog->entries;
        catalog->entries = entry;
    }
    pthread_mutex_unlock(&catalog->lock);
    release_list(dropped);
}
