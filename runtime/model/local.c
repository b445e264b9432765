#include "model/local.h"

#include "base/fpmode.h"
#include "base/json.h"
#include "base/threads/team.h"
#include "container/trial/trial.h"
#include "model/files.h"
#include "model/report.h"
#include "shm/clock.h"

#include <stdlib.h>

struct local_model {
    struct generation *generation;
};

static int load(const char *path, const struct model_options *options,
                struct generation **generation, struct error *error)
{
    struct model_files files;
    int status = model_files_read(path, options, &files, error);
    if (status < 0)
        return status;
    status = model_files_load_here(&files, options, generation, error);
    return status < 0 ? fail_within(error, status, "%s", path) : 0;
}

int local_model_open(const char *path, const struct model_options *options,
                     struct local_model **model_out, struct error *error)
{
    struct local_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    uint64_t mode = fp_mode_flush_denormals();
    int status = load(path, options, &model->generation, error);
    fp_mode_set(mode);
    if (status < 0)
        local_model_close(model);
    else
        *model_out = model;
    return status;
}

void local_model_close(struct local_model *model)
{
    if (model)
        generation_release(model->generation);
    free(model);
}

const char *local_model_fallback(const struct local_model *model, const char **backend)
{
    *backend = model->generation->model->backend->name;
    return model->generation->model->fallback_reason;
}

const ringside_tensor *local_model_inputs(const struct local_model *model, size_t *count)
{
    const struct signature_side *inputs = &model->generation->model->signature.inputs;
    *count = inputs->count;
    return inputs->tensors;
}

int local_model_run(struct local_model *model, const struct tensor_list *inputs,
                    struct tensor_list *outputs, struct error *error)
{
    uint64_t mode = fp_mode_flush_denormals();
    int status = trial_run(model->generation, inputs, outputs, error);
    fp_mode_set(mode);
    return status;
}

json_t *local_model_report(const struct local_model *model)
{
    json_t *report = report_program(model->generation);
    report = json_put(report, "digest", json_string(model->generation->digest.hex));
    return json_put(report, "constants", report_constants(model->generation));
}

static void find_own_cpus(struct team *team, cpu_set_t *cpus)
{
    (void)team;
    if (sched_getaffinity(0, sizeof *cpus, cpus) < 0)
        CPU_ZERO(cpus);
}

int local_model_profile(struct local_model *model, const struct tensor_list *inputs,
                        json_t **report, struct error *error)
{
    uint64_t mode = fp_mode_flush_denormals();
    struct team team = {.find_cpus = find_own_cpus, .poll_time_ns = NEVER};
    team_lead(&team);
    int status = report_profile(model->generation, inputs, report, error);
    team_lead(NULL);
    team_stop(&team);
    fp_mode_set(mode);
    return status;
}
