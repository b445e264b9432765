#include "onnxruntime_api.h"

#include "base/checked.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define API_VERSION 17

typedef void (*entry)(void);

struct api_base {
    const entry *(*get_api)(uint32_t version);
};

static const struct {
    size_t offset;
    size_t place;
} entries[] = {
    {offsetof(struct ort_api, error_message), 2},      /* GetErrorMessage */
    {offsetof(struct ort_api, create_environment), 3}, /* CreateEnv */
    {offsetof(struct ort_api, create_session), 7},     /* CreateSession */
    {offsetof(struct ort_api, run), 9},                /* Run */
    {offsetof(struct ort_api, create_options), 10},    /* CreateSessionOptions */
    {offsetof(struct ort_api, set_optimization), 23},  /* SetSessionGraphOptimizationLevel */
    {offsetof(struct ort_api, set_intra_threads), 24}, /* SetIntraOpNumThreads */
    {offsetof(struct ort_api, set_inter_threads), 25}, /* SetInterOpNumThreads */
    {offsetof(struct ort_api, wrap_tensor), 49},       /* CreateTensorWithDataAsOrtValue */
    {offsetof(struct ort_api, describe_memory), 69},   /* CreateCpuMemoryInfo */
    {offsetof(struct ort_api, add_setting), 130},      /* AddSessionConfigEntry */
};

int ort_api_load(const char *library_path, struct ort_api *api, struct error *error)
{
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void *library = dlopen(library_path, RTLD_NOW);
    const struct api_base *(*get_base)(void) = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!get_base)
        return fail(error, -ENOENT, "cannot load ONNX Runtime: %s", dlerror());
    const entry *table = get_base()->get_api(API_VERSION);
    if (!table)
        return fail(error, -ENOTSUP, "%s lacks version %d of the API", library_path, API_VERSION);
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        memcpy((char *)api + entries[i].offset, &table[entries[i].place], sizeof *table);
    return 0;
}
