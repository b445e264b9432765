/* The C entries of libtorch and of a package's code that Ringside calls. Each returns 0 or 1. */
#pragma once

#include "backends/foreign.h"

typedef struct torch_tensor torch_tensor;
typedef struct torch_container torch_container;

/* Any thread. After a failure, which is -ENOTSUP, the next call tries again. */
int torch_load(struct error *error);

/* Some linkers make code depend on libtorch.so too, which is loaded only for those: it brings all
 * of CUDA along. A failure shows when the code is loaded. */
void torch_load_more_for(struct bytes code);

/* A tensor over the caller's memory, which must outlast it. */
int torch_wrap(const struct foreign_tensor *memory, torch_tensor **tensor, struct error *error);

/* Valid as long as the tensor. Fails with -ENOTSUP for a type or a rank that we lack. */
int torch_view(torch_tensor *tensor, struct foreign_tensor *view, struct error *error);

/* NULL is allowed. */
void torch_delete(torch_tensor *tensor);

struct torch_named_tensor {
    const char *name;
    torch_tensor *tensor;
};

#define TORCH_PARAMETER 1

/* AOTInductorModelContainer..., which every package has its own copy of. */
struct container_api {
    int32_t (*create)(torch_container **container, size_t models, const char *device,
                      const char *kernel_folder);
    int32_t (*destroy)(torch_container *container);

    /* Takes over the inputs' handles, and gives new ones for the outputs. */
    int32_t (*run)(torch_container *container, torch_tensor **inputs, size_t input_count,
                   torch_tensor **outputs, size_t output_count, void *stream, void *proxy);
    int32_t (*count_inputs)(torch_container *container, size_t *count);
    int32_t (*count_outputs)(torch_container *container, size_t *count);
    int32_t (*call_structure)(torch_container *container, const char **in, const char **out);

    int32_t (*count_constants)(torch_container *container, size_t *count);
    int32_t (*constant_name)(torch_container *container, size_t index, const char **name);
    int32_t (*original_name)(torch_container *container, size_t index, const char **name);
    int32_t (*is_folded)(torch_container *container, size_t index, bool *folded);
    int32_t (*constant_kind)(torch_container *container, size_t index, int32_t *kind);
    int32_t (*extract_constants)(torch_container *container, void *map, bool inactive);

    /* Borrows the tensors, handles and all. */
    int32_t (*use_constants)(torch_container *container, const struct torch_named_tensor *constants,
                             size_t count, bool inactive, bool must_be_all);
    int32_t (*fold)(torch_container *container, bool inactive, void *stream, void *proxy);

    int32_t (*last_error)(const char **message); /* NULL in older packages */
    void (*cpp_delete)(void *memory);
};

int container_api_bind(void *code, struct container_api *api, struct error *error);

/* For the call that has just failed on this thread. */
int container_failure(const struct container_api *api, int code, struct error *error);

/* cpp_map.c: a JSON object from each unfolded constant's original name to its tensor's handle, as
 * an integer. The tensors belong to the container. */
struct json_t;
int container_constants(const struct container_api *api, torch_container *container,
                        struct json_t **handles, struct error *error);
