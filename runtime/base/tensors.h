/* Tensors with their values, outside the request path: weight files, recorded inputs, results. */
#pragma once

#include "base/error.h"
#include "shm/tensor.h"

struct named_tensor {
    ringside_tensor info;
    const void *data; /* row-major and native-endian, but not always aligned */
    void *owned;      /* freed with the list; NULL if `data` points into someone else's bytes */
};

struct tensor_list {
    struct named_tensor *items;
    size_t count;
    size_t capacity;
};

/* Appends a tensor with a copy of `name` and no data. NULL, with a message, if the shape is invalid
 * or memory runs out. The result moves with the next append. */
struct named_tensor *tensor_list_add(struct tensor_list *list, const char *name, ringside_type type,
                                     const ringside_shape *shape, struct error *error);

/* Gives a tensor zeroed, aligned memory of its own, as both `data` and `owned`. */
int named_tensor_allocate(struct named_tensor *tensor, struct error *error);

void tensor_list_free(struct tensor_list *list);
