#include "cli/local_file.h"

#include "engine/kernels/isa.h"

int open_local_file(const struct arguments *arguments, const char *path, struct local_model **model,
                    struct error *error)
{
    struct model_options options = {0};
    int status = flag_model_options(arguments, &options, error);
    if (status == 0)
        status = isa_check(error);
    if (status == 0)
        status = local_model_open(path, &options, model, error);
    model_options_free(&options);
    return status;
}
