#include "engine/ops/movement/indexing.h"

int plan_element_indexing(const struct op_prepare *prepare, struct element_indexing *plan)
{
    const ringside_shape *data = &prepare->inputs[0]->shape, *indices = &prepare->inputs[1]->shape;
    int axis;
    int status = op_axis(node_int(prepare->node, "axis", 0), data->rank, &axis, prepare->error);
    if (status < 0)
        return status;
    bool fits = indices->rank == data->rank;
    for (int i = 0; fits && i < data->rank; i++)
        fits = i == axis || indices->dims[i] <= data->dims[i];
    if (!fits)
        return fail(prepare->error, -EINVAL, "indices of %s do not fit data of %s",
                    shape_text(indices).text, shape_text(data).text);

    struct strided_range rows = range_of_shape(data);
    plan->length = rows.axes[axis].count;
    plan->stride = rows.axes[axis].stride;
    rows.axes[axis].stride = 0;
    for (int i = 0; i < data->rank; i++)
        rows.axes[i].count = (size_t)indices->dims[i];
    rows.rank--;
    plan->row_length = rows.axes[rows.rank].count;
    plan->column_stride = rows.axes[rows.rank].stride;
    plan->rows = range_simplified(&rows);
    return 0;
}

static size_t indexed_row_offset(const struct element_indexing *plan, size_t row)
{
    size_t offset = 0;
    for (size_t i = plan->rows.rank; i-- > 0; row /= plan->rows.axes[i].count)
        offset += row % plan->rows.axes[i].count * plan->rows.axes[i].stride;
    return offset;
}

/* A constant `type` takes its test out of the loop. */
static inline __attribute__((always_inline)) int locate_typed(const struct element_indexing *given,
                                                              ringside_type type, void *indices,
                                                              size_t first, size_t count,
                                                              size_t *offsets, struct error *error)
{
    const struct tensor tensor = {.data = indices, .type = type};
    size_t length = given->length, stride = given->stride, column_stride = given->column_stride;
    size_t row = first / given->row_length, column = first % given->row_length;
    for (size_t i = 0; i < count; row++, column = 0) {
        size_t start = indexed_row_offset(given, row) + column * column_stride;
        size_t left = given->row_length - column, end = left < count - i ? i + left : count;
#pragma GCC unroll 4
        for (; i < end; i++, start += column_stride) {
            size_t position;
            int status = wrap_index(tensor_index(&tensor, first + i), length, &position, error);
            if (status < 0)
                return status;
            offsets[i] = start + position * stride;
        }
    }
    return 0;
}

int locate_elements(const struct element_indexing *plan, const struct tensor *indices, size_t first,
                    size_t count, size_t *offsets, struct error *error)
{
    if (indices->type == RINGSIDE_INT32)
        return locate_typed(plan, RINGSIDE_INT32, indices->data, first, count, offsets, error);
    return locate_typed(plan, RINGSIDE_INT64, indices->data, first, count, offsets, error);
}

static inline void pick_each(char *to, const char *from, const size_t *places, size_t count,
                             size_t bytes)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * bytes, from + places[i] * bytes, bytes);
}

void pick_items(void *to, const void *from, const size_t *places, size_t count, size_t bytes)
{
    if (bytes == 4)
        pick_each(to, from, places, count, 4);
    else if (bytes == 8)
        pick_each(to, from, places, count, 8);
    else
        pick_each(to, from, places, count, bytes);
}

int locate_tuple(const struct tensor *indices, size_t first, const int64_t *dims, size_t depth,
                 size_t *offset, struct error *error)
{
    *offset = 0;
    for (size_t i = 0; i < depth; i++) {
        size_t position;
        int status =
            wrap_index(tensor_index(indices, first + i), (size_t)dims[i], &position, error);
        if (status < 0)
            return status;
        *offset = *offset * (size_t)dims[i] + position;
    }
    return 0;
}

int append_dims(ringside_shape *shape, const ringside_shape *from, int first, int end,
                struct error *error)
{
    if (shape->rank + end - first > RINGSIDE_MAX_RANK)
        return fail(error, -ENOTSUP, "its result would have a rank above the limit of %d",
                    RINGSIDE_MAX_RANK);
    for (int i = first; i < end; i++)
        shape->dims[shape->rank++] = from->dims[i];
    return 0;
}

int tuple_slices_shape(const struct shape_query *query, int64_t batch_rank, ringside_shape *slices)
{
    const ringside_shape *data = query_shape(query, 0), *indices = query_shape(query, 1);
    bool fits = batch_rank >= 0 && batch_rank < indices->rank && batch_rank <= data->rank;
    int64_t depth = fits ? indices->dims[indices->rank - 1] : 0;
    if (depth < 0)
        return -EAGAIN;
    fits = fits && depth <= data->rank - batch_rank;
    for (int i = 0; fits && query->inputs && i < batch_rank; i++)
        fits = data->dims[i] == indices->dims[i];
    if (!fits)
        return fail(query->error, -EINVAL,
                    "indices of %s do not fit data of %s with %lld batch dimensions",
                    shape_text(indices).text, shape_text(data).text, (long long)batch_rank);
    *slices = *indices;
    slices->rank--;
    return append_dims(slices, data, (int)(batch_rank + depth), data->rank, query->error);
}
