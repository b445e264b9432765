#include "record/rerun/loading.h"

#include "base/json.h"
#include "base/pages.h"
#include "container/weights.h"
#include "formats/tensor_files.h"
#include "model/files.h"
#include "model/report.h"

#include <stdlib.h>
#include <string.h>

static const struct blob_home own_memory = {SEGMENT_PRIVATE, .node = ANY_NODE};

/* Where it ran is not repeated, and a file must not choose a backend that runs its code. */
static bool is_about_host(const char *key)
{
    return !strcmp(key, "device") || !strcmp(key, "stream") || !strcmp(key, "instances") ||
           !strcmp(key, "backend");
}

static int read_options(const json_t *description, const struct model_options *given,
                        struct model_options *options, struct error *error)
{
    const char *backend = json_text_in(description, "backend");
    int status = backend && !strcmp(backend, "onnxruntime")
                     ? model_options_set(options, "backend", backend, error)
                     : 0;
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(description, "options"), key, value)
        if (status == 0 && !is_about_host(key))
            status = option_from_report(options, key, value, error);
    return status < 0 ? status : model_options_merge(options, given, error);
}

static int copy_file(const struct recording *recording, const json_t *listed,
                     struct model_files *files, struct bytes *copy, struct error *error)
{
    struct bytes attached = recording_attachment(recording, json_text_in(listed, "attachment"));
    if (!attached.data)
        return fail(error, -EINVAL, "one of its files is missing");
    files->size += attached.size;
    if (files->size > recording->contents.size)
        return fail(error, -EINVAL, "its files are larger than the recording");
    void *data = malloc(attached.size + 1);
    if (!data)
        return fail_memory(error);
    *copy = (struct bytes){memcpy(data, attached.data, attached.size), attached.size};
    return 0;
}

static int copy_files(const struct recording *recording, const json_t *list,
                      struct model_files *files, struct error *error)
{
    int status = copy_file(recording, json_array_get(list, 0), files, &files->contents, error);
    struct external_file **link = &files->externals;
    for (size_t i = 1; i < json_array_size(list) && status == 0; i++, link = &(*link)->next) {
        const char *name = json_text_in(json_array_get(list, i), "name");
        size_t size = name ? strlen(name) : 0;
        if (!(*link = calloc(1, sizeof **link + size + 1)))
            return fail_memory(error);
        memcpy((*link)->name, name ? name : "", size);
        status = copy_file(recording, json_array_get(list, i), files, &(*link)->contents, error);
    }
    return status;
}

void recorded_program_free(struct recorded_program *program)
{
    json_decref(program->description);
    generation_release(program->generation);
    *program = (struct recorded_program){0};
}

static int load_program(const struct recording *recording, json_t *description,
                        const struct model_options *given, struct recorded_program *program,
                        struct error *error)
{
    if (program->generation && json_agree_on(program->description, description, "files") &&
        json_agree_on(program->description, description, "options"))
        return 0;
    recorded_program_free(program);
    program->description = json_incref(description);
    struct model_options options = {0};
    struct model_files files = {.name = "recorded"};
    int status = read_options(description, given, &options, error);
    if (status == 0)
        status = copy_files(recording, json_object_get(description, "files"), &files, error);
    if (status == 0)
        status = model_files_load(&files, &options, &own_memory, &program->generation, error);
    model_files_free(&files);
    model_options_free(&options);
    return status;
}

static int apply_weights(const struct generation *base, struct bytes file, enum file_format format,
                         bool is_recorded, struct generation **generation, struct error *error)
{
    struct tensor_list tensors = {0};
    int status = weights_file_read(file, format, &tensors, NULL, error);
    if (status == 0)
        status = weights_apply(base, &(struct weight_update){&tensors, .skip_unknown = is_recorded},
                               &own_memory, generation, error);
    tensor_list_free(&tensors);
    return status;
}

int recorded_generation_load(const struct recording *recording, json_t *description,
                             const struct model_options *given, struct recorded_program *program,
                             struct generation **generation, struct error *error)
{
    *generation = NULL;
    if (json_array_size(json_object_get(description, "files")) == 0)
        return 0;
    int status = load_program(recording, description, given, program, error);
    if (status < 0)
        return status;
    const char *name = json_text_in(description, "weights");
    if (!name) {
        *generation = generation_retain(program->generation);
        return 0;
    }
    struct bytes weights = recording_attachment(recording, name);
    if (!weights.data)
        return fail(error, -EINVAL, "its weights are missing");
    return apply_weights(program->generation, weights, FORMAT_SAFETENSORS, true, generation, error);
}

static int replace_weights(const struct recording *recording, json_t *description,
                           const struct model_options *given, struct bytes file,
                           enum file_format format, struct generation **generation,
                           struct error *error)
{
    struct recorded_program program = {0};
    struct generation *base;
    int status = recorded_generation_load(recording, description, given, &program, &base, error);
    if (status == 0)
        status = base ? apply_weights(base, file, format, false, generation, error)
                      : fail(error, -EINVAL, "the recording lacks the model; give a model file");
    generation_release(base);
    recorded_program_free(&program);
    return status;
}

int recorded_generation_replace(const struct recording *recording, json_t *description,
                                const struct model_options *given, const char *path,
                                struct generation **generation, struct error *error)
{
    struct model_options options = {0};
    struct model_files files = {0};
    enum file_format format;
    int status = read_options(description, given, &options, error);
    if (status == 0)
        status = model_files_read(path, &options, &files, error);
    if (status == 0) {
        status = format_detect(files.contents, &format, error);
        if (status == 0)
            status = format_is_weights(format)
                         ? replace_weights(recording, description, given, files.contents, format,
                                           generation, error)
                         : model_files_load(&files, &options, &own_memory, generation, error);
        if (status < 0)
            error_prefix(error, "%s", path);
    }
    model_files_free(&files);
    model_options_free(&options);
    return status;
}
