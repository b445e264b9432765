#include "backends/choice.h"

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
    if (model_option_device(options) != DEVICE_CPU)
        return fail(error, -ENOTSUP, "no backend runs models on device %s",
                    model_option(options, "device", 0));
    *choice = (struct backend_choice){.preferred = &native_backend};
    return 0;
}
