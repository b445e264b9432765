#include "backends/foreign.h"

#include "base/checked.h"
#include "base/convert.h"

#include <stdlib.h>
#include <string.h>

int private_copy_reserve(struct private_copy *copy, size_t bytes, struct error *error)
{
    if (bytes < copy->capacity)
        return 0;
    size_t capacity = (bytes / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT;
    void *larger = aligned_alloc(TENSOR_ALIGNMENT, capacity);
    if (!larger)
        return fail_memory(error);
    free(copy->data);
    *copy = (struct private_copy){larger, capacity};
    return 0;
}

int foreign_input(ringside_type type, const struct run_tensor *input, struct private_copy *copy,
                  void **data, struct error *error)
{
    size_t bytes;
    shape_bytes(&input->shape, type, &bytes);
    *data = input->data;
    if (type_is_floating(type) && bytes > FOREIGN_COPIED_BYTES)
        return 0;
    int status = private_copy_reserve(copy, bytes, error);
    if (status < 0)
        return status;
    uint8_t *values = *data = memcpy(copy->data, input->data, bytes);
    for (size_t i = 0; type == RINGSIDE_BOOL && i < bytes; i++)
        values[i] = values[i] != 0;
    return 0;
}

void row_major_strides(const ringside_shape *shape, int64_t *strides)
{
    int64_t stride = 1;
    for (int axis = shape->rank; axis-- > 0;) {
        strides[axis] = stride;
        stride *= shape->dims[axis] ? shape->dims[axis] : 1;
    }
}

bool foreign_is_row_major(const struct foreign_tensor *tensor)
{
    int64_t strides[RINGSIDE_MAX_RANK];
    row_major_strides(&tensor->shape, strides);
    for (int axis = 0; tensor->strides && axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] != strides[axis])
            return false;
    return true;
}

static void exchange(const struct foreign_tensor *tensor, char *dense, bool gathers)
{
    size_t count;
    size_t size = ringside_type_size(tensor->type);
    shape_elements(&tensor->shape, &count);
    if (count && foreign_is_row_major(tensor)) {
        memcpy(gathers ? dense : tensor->data, gathers ? tensor->data : dense, count * size);
        return;
    }
    int64_t index[RINGSIDE_MAX_RANK] = {0};
    int64_t offset = 0;
    for (size_t i = 0; i < count; i++, dense += size) {
        char *element = (char *)tensor->data + offset * (int64_t)size;
        memcpy(gathers ? dense : element, gathers ? element : dense, size);
        for (int axis = tensor->shape.rank; axis-- > 0;) {
            offset += tensor->strides[axis];
            if (++index[axis] < tensor->shape.dims[axis])
                break;
            offset -= index[axis] * tensor->strides[axis];
            index[axis] = 0;
        }
    }
}

void foreign_gather(const struct foreign_tensor *tensor, void *to)
{
    exchange(tensor, to, true);
}

void foreign_scatter(const struct foreign_tensor *tensor, const void *from)
{
    exchange(tensor, (char *)from, false);
}

int foreign_check_room(const ringside_tensor *promised, const struct run_tensor *output,
                       struct error *error)
{
    size_t bytes = SIZE_MAX;
    if (shape_bytes(&output->shape, promised->type, &bytes) && bytes <= output->capacity)
        return 0;
    return fail(error, -EMSGSIZE,
                "output \"%s\" has the shape %s, which needs %zu bytes; it has %zu", promised->name,
                shape_text(&output->shape).text, bytes, output->capacity);
}

int foreign_refuse(const ringside_tensor *promised, const struct foreign_tensor *result,
                   struct error *error)
{
    return fail(error, -EDOM, "output \"%s\" came out as %s %s, but is declared as %s %s",
                promised->name, ringside_type_name(result->type), shape_text(&result->shape).text,
                ringside_type_name(promised->type), shape_text(&promised->shape).text);
}

int foreign_deliver(const ringside_tensor *promised, const struct foreign_tensor *result,
                    struct run_tensor *output, struct error *error)
{
    if (result->type != promised->type ||
        (!shape_is_dynamic(&promised->shape) && !shape_equal(&promised->shape, &result->shape)))
        return foreign_refuse(promised, result, error);
    output->shape = result->shape;
    int status = foreign_check_room(promised, output, error);
    if (status == 0)
        foreign_gather(result, output->data);
    return status;
}
