/* Tensors on their way into and out of a library that knows nothing of rings. */
#pragma once

#include "container/backend.h"

/* Zeroed at first; free() its data. */
struct private_copy {
    void *data;
    size_t capacity;
};

int private_copy_reserve(struct private_copy *copy, size_t bytes, struct error *error);

/* Up to this size a copy costs less than working in the slot. Its address stays the same, and a
 * library's locks do not wait for a store to a line that the client is polling. */
#define FOREIGN_COPIED_BYTES 4096

/* Where the library is to read an input. Large floats stay in the slot. Anything else goes to
 * `copy`: a library may check an index and then read it again, and a client can change it in
 * between. */
int foreign_input(ringside_type type, const struct run_tensor *input, struct private_copy *copy,
                  void **data, struct error *error);

struct foreign_tensor {
    void *data;
    ringside_type type;
    ringside_shape shape;
    const int64_t *strides; /* in elements; NULL if it is row-major */
};

void row_major_strides(const ringside_shape *shape, int64_t *strides);
bool foreign_is_row_major(const struct foreign_tensor *tensor);

/* Copy its elements to, and from, row-major memory. */
void foreign_gather(const struct foreign_tensor *tensor, void *to);
void foreign_scatter(const struct foreign_tensor *tensor, const void *from);

/* Copies a result to the run's output. Fails with -EDOM if the program promised something else, and
 * with -EMSGSIZE, having set the shape, if it does not fit. */
int foreign_deliver(const ringside_tensor *promised, const struct foreign_tensor *result,
                    struct run_tensor *output, struct error *error);

/* Returns -EDOM, and says how the result differs from the promise. */
int foreign_refuse(const ringside_tensor *promised, const struct foreign_tensor *result,
                   struct error *error);

/* Fails with -EMSGSIZE if the output, in the shape that it has now, exceeds its capacity. */
int foreign_check_room(const ringside_tensor *promised, const struct run_tensor *output,
                       struct error *error);
