#include "shm/tensor.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [RINGSIDE_FLOAT32] = {"float32", 4},   [RINGSIDE_UINT8] = {"uint8", 1},
    [RINGSIDE_INT8] = {"int8", 1},         [RINGSIDE_UINT16] = {"uint16", 2},
    [RINGSIDE_INT16] = {"int16", 2},       [RINGSIDE_INT32] = {"int32", 4},
    [RINGSIDE_INT64] = {"int64", 8},       [RINGSIDE_BOOL] = {"bool", 1},
    [RINGSIDE_FLOAT16] = {"float16", 2},   [RINGSIDE_FLOAT64] = {"float64", 8},
    [RINGSIDE_UINT32] = {"uint32", 4},     [RINGSIDE_UINT64] = {"uint64", 8},
    [RINGSIDE_BFLOAT16] = {"bfloat16", 2},
};

size_t ringside_type_size(ringside_type type)
{
    return (size_t)type < sizeof types / sizeof *types ? types[type].size : 0;
}

const char *ringside_type_name(ringside_type type)
{
    return ringside_type_size(type) ? types[type].name : "unknown";
}

static bool rank_is_known(const ringside_shape *shape)
{
    return shape->rank >= 0 && shape->rank <= RINGSIDE_MAX_RANK;
}

struct shape_text shape_text(const ringside_shape *shape)
{
    if (!rank_is_known(shape))
        return (struct shape_text){"[...]"};
    struct shape_text out = {"["};
    char *at = out.text + 1;
    char *end = out.text + sizeof out.text;
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *comma = axis ? ", " : "";
        if (shape->dims[axis] == RINGSIDE_DYNAMIC)
            at += snprintf(at, (size_t)(end - at), "%s?", comma);
        else
            at += snprintf(at, (size_t)(end - at), "%s%" PRId64, comma, shape->dims[axis]);
    }
    *at = ']';
    return out;
}

bool shape_is_dynamic(const ringside_shape *shape)
{
    if (!rank_is_known(shape))
        return true;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0)
            return true;
    return false;
}

bool shape_equal(const ringside_shape *a, const ringside_shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank && axis < RINGSIDE_MAX_RANK; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

bool shape_matches(const ringside_shape *pattern, const ringside_shape *shape)
{
    if (pattern->rank == RINGSIDE_DYNAMIC)
        return true;
    if (pattern->rank != shape->rank || !rank_is_known(shape))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (pattern->dims[axis] != RINGSIDE_DYNAMIC && pattern->dims[axis] != shape->dims[axis])
            return false;
    return true;
}

bool shape_within(const ringside_shape *shape, const ringside_shape *largest)
{
    for (int axis = 0; axis < largest->rank; axis++)
        if (shape->dims[axis] > largest->dims[axis])
            return false;
    return true;
}

/* Empty axes count as 1 in the overflow check, so that every stride of a valid shape fits too. */
static bool scaled_elements(const ringside_shape *shape, int64_t scale, size_t *result)
{
    if (shape_is_dynamic(shape))
        return false;
    bool empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 0)
            empty = true;
        else if (__builtin_mul_overflow(scale, shape->dims[axis], &scale))
            return false;
    }
    *result = empty ? 0 : (size_t)scale;
    return true;
}

bool shape_elements(const ringside_shape *shape, size_t *elements)
{
    return scaled_elements(shape, 1, elements);
}

bool shape_bytes(const ringside_shape *shape, ringside_type type, size_t *bytes)
{
    size_t size = ringside_type_size(type);
    return size && scaled_elements(shape, (int64_t)size, bytes);
}
