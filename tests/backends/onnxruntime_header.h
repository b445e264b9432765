/* Compiles only if our declaration of ONNX Runtime's C API agrees with the real header. */
#include "backends/onnxruntime/api.h"

#include <onnxruntime_c_api.h>
#include <ringside/tensor.h>

#define CHECK_ENTRY(place, name, ...)                                                              \
    _Static_assert(offsetof(OrtApi, name) == (place) * sizeof(void *), "place of " #name);         \
    _Static_assert(                                                                                \
        __builtin_types_compatible_p(__typeof__(((OrtApi *)0)->name), __typeof__(ort.name)),       \
        "type of " #name);

ORT_ENTRIES(CHECK_ENTRY)

_Static_assert(offsetof(OrtApiBase, GetApi) == 0, "");
_Static_assert(offsetof(OrtApiBase, GetVersionString) == sizeof(void *), "");
_Static_assert(ORT_OLDEST_VERSION <= ORT_API_VERSION, "");
_Static_assert(ORT_LOG_ONLY_FATAL == ORT_LOGGING_LEVEL_FATAL, "");
_Static_assert(ORT_ALL_OPTIMIZATIONS == ORT_ENABLE_ALL, "");
_Static_assert(ORT_ARENA_ALLOCATOR == OrtArenaAllocator, "");
_Static_assert(ORT_DEFAULT_MEMORY == OrtMemTypeDefault, "");
_Static_assert((int)RINGSIDE_FLOAT32 == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, "");
_Static_assert((int)RINGSIDE_BFLOAT16 == ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, "");
