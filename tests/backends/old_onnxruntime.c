/* Answers like a release of ONNX Runtime that is too old. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

struct api_base {
    const void *(*get_api)(uint32_t version);
    const char *(*get_version)(void);
};

const struct api_base *OrtGetApiBase(void);

static const void *get_api(uint32_t version)
{
    (void)version;
    return NULL;
}

static const char *get_version(void)
{
    const char *disabled = getenv("ORT_DISABLE_TELEMETRY");
    return disabled && *disabled == '1' ? "1.12.1 without telemetry" : "1.12.1";
}

const struct api_base *OrtGetApiBase(void)
{
    static const struct api_base base = {get_api, get_version};
    return &base;
}
