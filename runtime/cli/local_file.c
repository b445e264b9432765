#include "cli/local_file.h"

#include "backends/libraries.h"
#include "engine/kernels/isa.h"

const struct option_spec library_flags[] = {{ONNXRUNTIME_OPTION}, {LIBTORCH_OPTION}, {0}};

int open_local_file(const struct arguments *arguments, const char *path, struct local_model **model,
                    struct error *error)
{
    struct model_options options = {0};
    int status = flag_model_options(arguments, &options, error);
    if (status == 0)
        status = isa_check(error);
    if (status == 0)
        status = libraries_configure(flag_value(arguments, "onnxruntime"),
                                     flag_value(arguments, "libtorch"), error);
    if (status == 0)
        status = local_model_open(path, &options, model, error);
    model_options_free(&options);
    return status;
}
