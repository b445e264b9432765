/* LightGBM's text models: load, then run. */
#include "target.h"

#include "targets/model_run.h"

static int refuse_external(void *context, const char *name, struct bytes *contents,
                           struct error *error)
{
    (void)context, (void)contents;
    return fail(error, -EINVAL, "there is no \"%s\"", name);
}

static void run_lightgbm(struct bytes input)
{
    struct model_options options = {0};
    if (input.size & 4)
        require(model_options_set(&options, "input-type", "float32", NULL) == 0);
    model_run(&(struct model_source){input, refuse_external, NULL}, &options);
    model_options_free(&options);
}

static void mutate_lightgbm(struct mutation *mutation)
{
    mutate_text(mutation, "average_output\n|is_linear=1\n|Tree=9\n|end of trees\n|\r\n|regression|"
                          "regression sqrt|poisson|binary sigmoid:2|multiclass|multiclassova|"
                          "xentlambda|0 |1 |-1 |1.0000000180025095e-35|-1.0000000180025095e-35");
}

const struct fuzz_target lightgbm_target = {"lightgbm", .run = run_lightgbm,
                                            .mutate = mutate_lightgbm};
