#include "embedded/model.h"

#include "backends/libraries.h"
#include "base/json.h"
#include "base/threads/references.h"
#include "engine/kernels/isa.h"
#include "model/files.h"
#include "model/report.h"
#include "service/calls/assignment.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, embedded_model) models;

static void lock_all(void)
{
    struct embedded_model *model;
    pthread_mutex_lock(&listing);
    LIST_FOREACH (model, &models, link)
        pthread_mutex_lock(&model->lock);
}

static void unlock_all(void)
{
    struct embedded_model *model;
    LIST_FOREACH (model, &models, link)
        pthread_mutex_unlock(&model->lock);
    pthread_mutex_unlock(&listing);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

static int set_option(void *options, const char *key, const char *value, struct error *error)
{
    if (strcmp(key, "onnxruntime") == 0)
        return library_suggest(LIBRARY_ONNXRUNTIME, value, error);
    if (strcmp(key, "libtorch") == 0)
        return library_suggest(LIBRARY_TORCH, value, error);
    return model_options_set(options, key, value, error);
}

static int load(const char *path, int fd, const struct model_options *options,
                struct generation **generation, struct error *error)
{
    struct model_files files = {.name = "memory"};
    int status = fd < 0 ? model_files_read(path, options, &files, error)
                        : model_files_copy(&files, fd, options, error);
    if (status < 0)
        return status;
    status = model_files_load_here(&files, options, generation, error);
    return status < 0 && path ? fail_within(error, status, "%s", path) : status;
}

int embedded_model_load(const char *path, int fd, struct message *texts,
                        struct embedded_model **model_out, struct error *error)
{
    struct embedded_model *model = malloc(sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (struct embedded_model){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&listing);
    LIST_INSERT_HEAD(&models, model, link);
    pthread_mutex_unlock(&listing);
    struct model_options options = {0};
    int status = isa_check(error);
    if (status == 0)
        status = read_assignments(texts, set_option, &options, error);
    if (status == 0)
        status = load(path, fd, &options, &model->generation, error);
    model_options_free(&options);
    if (status != 0) {
        embedded_model_release(model);
        return status;
    }
    model->generation->number = 1;
    *model_out = model;
    return 0;
}

struct embedded_model *embedded_model_retain(struct embedded_model *model)
{
    reference_add(&model->references);
    return model;
}

void embedded_model_release(struct embedded_model *model)
{
    if (!reference_drop(&model->references))
        return;
    pthread_mutex_lock(&listing);
    LIST_REMOVE(model, link);
    pthread_mutex_unlock(&listing);
    generation_release(model->generation);
    free(model);
}

char *embedded_model_describe(const struct embedded_model *model)
{
    json_t *report = report_program(model->generation);
    report = json_put(report, "digest", json_string(model->generation->digest.hex));
    report = json_put(report, "generation", report_number(model->generation->number));
    return json_print_new(json_put(report, "onnx", report_onnx(model->generation)));
}
