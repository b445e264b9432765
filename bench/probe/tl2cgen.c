/* A forest that TL2cgen compiled, at its best: a direct call of the generated function, without
 * its runtime's matrices and threads. */
#include "contender.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

/* As in the code generated for a LightGBM model, which may overwrite it. */
union entry {
    int missing; /* -1 if so */
    double value;
};

static void (*predict)(union entry *row, int as_margin, double *result);
static union entry *row;

static int open_tl2cgen(struct job *job, struct error *error)
{
    void *library = dlopen(job_text(job, "model"), RTLD_NOW);
    predict = library ? dlsym(library, "predict") : NULL;
    if (!predict)
        return fail(error, -ENOTSUP, "%s", dlerror());
    row = calloc((size_t)job->inputs.info[0].shape.dims[1], sizeof *row);
    return row ? 0 : fail_memory(error);
}

static int call_tl2cgen(struct job *job, size_t index, struct error *error)
{
    (void)error;
    const int64_t *dims = job->inputs.info[0].shape.dims;
    const float *feature = tensor_value(&job->inputs, 0, index);
    float *scores = tensor_value(&job->outputs, 0, 0);
    for (int64_t at = 0; at < dims[0]; at++) {
        for (int64_t i = 0; i < dims[1]; i++, feature++)
            row[i] =
                isnan(*feature) ? (union entry){.missing = -1} : (union entry){.value = *feature};
        double score = 0;
        predict(row, 0, &score);
        scores[at] = (float)score;
    }
    return 0;
}

const struct contender tl2cgen_contender = {"tl2cgen", open_tl2cgen, call_tl2cgen, NULL};
