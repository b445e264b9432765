/* The few entries of ONNX Runtime's C API that the probe calls. Its wheel has the library but no
 * header. Entries keep their place in the library's table from one release to the next. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define ORT_LOG_ERRORS 3
#define ORT_ALL_OPTIMIZATIONS 99
#define ORT_ARENA_ALLOCATOR 1
#define ORT_DEFAULT_MEMORY 0

typedef struct ort_status ort_status; /* NULL is success */
typedef struct ort_environment ort_environment;
typedef struct ort_options ort_options;
typedef struct ort_session ort_session;
typedef struct ort_memory ort_memory;
typedef struct ort_value ort_value;

struct ort_api {
    const char *(*error_message)(const ort_status *status);
    ort_status *(*create_environment)(int log_level, const char *name, ort_environment **out);
    ort_status *(*create_options)(ort_options **out);
    ort_status *(*set_optimization)(ort_options *options, int level);
    ort_status *(*set_intra_threads)(ort_options *options, int count);
    ort_status *(*set_inter_threads)(ort_options *options, int count);
    ort_status *(*add_setting)(ort_options *options, const char *key, const char *value);
    ort_status *(*create_session)(const ort_environment *environment, const char *path,
                                  const ort_options *options, ort_session **out);
    ort_status *(*describe_memory)(int allocator, int kind, ort_memory **out);
    ort_status *(*wrap_tensor)(const ort_memory *memory, void *data, size_t bytes,
                               const int64_t *dims, size_t rank, int type, ort_value **out);
    ort_status *(*run)(ort_session *session, const void *run_options,
                       const char *const *input_names, ort_value *const *inputs, size_t input_count,
                       const char *const *output_names, size_t output_count, ort_value **outputs);
};

int ort_api_load(const char *library_path, struct ort_api *api, struct error *error);
