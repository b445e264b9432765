#include "backends/choice.h"

#include "backends/cuda/cuda.h"
#include "backends/native/native.h"
#include "formats/format.h"

int backends_choose(const struct model_source *source, const struct model_options *options,
                    struct backend_choice *choice, struct error *error)
{
    enum file_format format;
    int status = format_detect(source->contents, &format, error);
    if (status < 0)
        return status;
    if (format != FORMAT_ONNX && format != FORMAT_LIGHTGBM)
        return fail(error, -EINVAL, "it is %s, not an ONNX or LightGBM model", format_name(format));
    bool on_cpu = model_option_device(options) == DEVICE_CPU;
    *choice = (struct backend_choice){.preferred = on_cpu ? &native_backend : &cuda_backend};
    return 0;
}
