#include "backends/aoti/torch.h"

#include "backends/libraries.h"
#include "base/checked.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define NO_DTYPE (-1)

static struct torch_api {
    int32_t (*from_memory)(void *data, int64_t rank, const int64_t *sizes, const int64_t *strides,
                           int64_t offset, int32_t dtype, int32_t device, int32_t device_index,
                           torch_tensor **tensor);
    int32_t (*destroy)(torch_tensor *tensor);
    int32_t (*data)(torch_tensor *tensor, void **data);
    int32_t (*rank)(torch_tensor *tensor, int64_t *rank);
    int32_t (*sizes)(torch_tensor *tensor, int64_t **sizes);
    int32_t (*strides)(torch_tensor *tensor, int64_t **strides);
    int32_t (*dtype)(torch_tensor *tensor, int32_t *dtype);
    int32_t (*cpu_device)(void);

    int32_t dtypes[RINGSIDE_BFLOAT16 + 1]; /* by ringside_type */
    void *library;
} torch;

static const struct symbol torch_symbols[] = {
    {"aoti_torch_create_tensor_from_blob", offsetof(struct torch_api, from_memory)},
    {"aoti_torch_delete_tensor_object", offsetof(struct torch_api, destroy)},
    {"aoti_torch_get_data_ptr", offsetof(struct torch_api, data)},
    {"aoti_torch_get_dim", offsetof(struct torch_api, rank)},
    {"aoti_torch_get_sizes", offsetof(struct torch_api, sizes)},
    {"aoti_torch_get_strides", offsetof(struct torch_api, strides)},
    {"aoti_torch_get_dtype", offsetof(struct torch_api, dtype)},
    {"aoti_torch_device_type_cpu", offsetof(struct torch_api, cpu_device)},
};

#define CONTAINER_SYMBOL(name, member)                                                             \
    {                                                                                              \
        "AOTInductorModelContainer" name, offsetof(struct container_api, member)                   \
    }

static const struct symbol container_symbols[] = {
    CONTAINER_SYMBOL("CreateWithDevice", create),
    CONTAINER_SYMBOL("Delete", destroy),
    CONTAINER_SYMBOL("Run", run),
    CONTAINER_SYMBOL("GetNumInputs", count_inputs),
    CONTAINER_SYMBOL("GetNumOutputs", count_outputs),
    CONTAINER_SYMBOL("GetCallSpec", call_structure),
    CONTAINER_SYMBOL("GetNumConstants", count_constants),
    CONTAINER_SYMBOL("GetConstantName", constant_name),
    CONTAINER_SYMBOL("GetConstantOriginalFQN", original_name),
    CONTAINER_SYMBOL("GetConstantFromFolded", is_folded),
    CONTAINER_SYMBOL("GetConstantType", constant_kind),
    CONTAINER_SYMBOL("ExtractConstantsMap", extract_constants),
    CONTAINER_SYMBOL("UpdateUserManagedConstantBufferPairs", use_constants),
    CONTAINER_SYMBOL("RunConstantFolding", fold),
    {"_ZdlPv", offsetof(struct container_api, cpp_delete)}, /* operator delete */
};

static int load(struct error *error)
{
    void *library;
    int status = library_open(LIBRARY_TORCH, &library, error);
    if (status < 0)
        return status;
    const char *missing = library_bind(library, torch_symbols, COUNT_OF(torch_symbols), &torch);
    if (missing) {
        error_set(error,
                  "%s has no symbol %s; give the path of libtorch_cpu.so, from the PyTorch that "
                  "compiled the package",
                  library_path(library), missing);
        dlclose(library);
        return -ENOTSUP;
    }
    for (size_t type = 0; type < COUNT_OF(torch.dtypes); type++) {
        char name[64];
        snprintf(name, sizeof name, "aoti_torch_dtype_%s", ringside_type_name(type));
        int32_t (*get)(void) = dlsym(library, name);
        torch.dtypes[type] = get ? get() : NO_DTYPE;
    }
    torch.library = library;
    return 0;
}

int torch_load(struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int status = torch.library ? 0 : load(error);
    pthread_mutex_unlock(&lock);
    return status;
}

void torch_load_more_for(struct bytes code)
{
    static const char name[] = "libtorch.so";
    const char *beside = library_path(torch.library);
    const char *slash = strrchr(beside, '/');
    char path[PATH_MAX];
    if (slash && memmem(code.data, code.size, name, sizeof name)) {
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - beside), beside, name);
        dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
}

int torch_wrap(const struct foreign_tensor *memory, torch_tensor **tensor, struct error *error)
{
    int64_t strides[RINGSIDE_MAX_RANK];
    row_major_strides(&memory->shape, strides);
    int32_t dtype = torch.dtypes[memory->type];
    if (dtype == NO_DTYPE || torch.from_memory(memory->data, memory->shape.rank, memory->shape.dims,
                                               memory->strides ? memory->strides : strides, 0,
                                               dtype, torch.cpu_device(), 0, tensor) != 0)
        return fail(error, -EINVAL, "libtorch cannot make a tensor of %s",
                    ringside_type_name(memory->type));
    return 0;
}

int torch_view(torch_tensor *tensor, struct foreign_tensor *view, struct error *error)
{
    int32_t dtype;
    int64_t rank;
    int64_t *sizes;
    int64_t *strides;
    *view = (struct foreign_tensor){0};
    if (!tensor || torch.dtype(tensor, &dtype) || torch.rank(tensor, &rank) ||
        torch.sizes(tensor, &sizes) || torch.strides(tensor, &strides) ||
        torch.data(tensor, &view->data))
        return fail(error, -ENOTSUP, "it is not a plain tensor");
    while (view->type < COUNT_OF(torch.dtypes) && torch.dtypes[view->type] != dtype)
        view->type++;
    if (view->type == COUNT_OF(torch.dtypes) || rank > RINGSIDE_MAX_RANK)
        return fail(error, -ENOTSUP, "its type or its rank is not supported");
    view->shape.rank = (int32_t)rank;
    for (int axis = 0; axis < rank; axis++)
        view->shape.dims[axis] = sizes[axis];
    view->strides = strides;
    return 0;
}

void torch_delete(torch_tensor *tensor)
{
    if (tensor)
        torch.destroy(tensor);
}

int container_api_bind(void *code, struct container_api *api, struct error *error)
{
    api->last_error = dlsym(code, "AOTInductorGetLastError");
    const char *missing = library_bind(code, container_symbols, COUNT_OF(container_symbols), api);
    if (!missing)
        return 0;
    return fail(error, -ENOTSUP,
                "the package's code has no symbol %s; export it again with PyTorch 2.10 or later",
                missing);
}

int container_failure(const struct container_api *api, int code, struct error *error)
{
    const char *message = NULL;
    if (!api->last_error || api->last_error(&message) != 0 || !message || !*message)
        return fail(error, code, "the package failed; it wrote why to the runtime's log");
    /* A backtrace can follow the first line. */
    return fail(error, code, "the package failed: %.*s", (int)strcspn(message, "\n"), message);
}
