#include "engine/ops/movement/query.h"

int query_list(const struct query *query, const char *attribute, size_t index,
               struct axis_list *list)
{
    const int64_t *values = node_ints(query->node, attribute, &list->count);
    struct value *input = node_input(query->node, index);
    list->is_given = values || input;
    if (!values && input && !query->inputs)
        return value_read_ints(input, list->values, RINGSIDE_MAX_RANK, &list->count) ? 0 : -EAGAIN;
    if (!values && input)
        list->count = query->inputs[index]->count;
    if (list->count > RINGSIDE_MAX_RANK)
        return fail(query->error, -ENOTSUP, "its \"%s\" has %zu entries; ranks are limited to %d",
                    attribute, list->count, RINGSIDE_MAX_RANK);
    for (size_t i = 0; i < list->count; i++)
        list->values[i] = values ? values[i] : tensor_index(query->inputs[index], i);
    return 0;
}

int query_sizes(const struct query *query, const char *name, size_t index, ringside_shape *sizes)
{
    struct axis_list list;
    int status = query_list(query, name, index, &list);
    if (status < 0)
        return status;
    sizes->rank = (int)list.count;
    for (size_t i = 0; i < list.count; i++)
        if ((sizes->dims[i] = list.values[i]) < 0)
            return fail(query->error, -EINVAL, "its \"%s\" has the negative entry %lld", name,
                        (long long)list.values[i]);
    return 0;
}

int normalize_axes(struct axis_list *axes, int rank, unsigned *mask, struct error *error)
{
    *mask = 0;
    for (size_t i = 0; i < axes->count; i++) {
        int axis;
        int status = op_axis(axes->values[i], rank, &axis, error);
        if (status < 0)
            return status;
        if (*mask >> axis & 1)
            return fail(error, -EINVAL, "axis %d is named twice", axis);
        *mask |= 1u << axis;
        axes->values[i] = axis;
    }
    return 0;
}

ringside_shape shape_of_rank(int rank)
{
    ringside_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = RINGSIDE_DYNAMIC;
    return shape;
}

int infer_by(struct node *node, shape_function *function)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->shape.rank < 0)
            return 0;
    ringside_shape shape = SHAPE_UNKNOWN;
    int status = function(&(struct query){.node = node}, &shape);
    for (size_t i = 0; (status == 0 || status == -EAGAIN) && i < node->output_count; i++)
        node->outputs[i]->shape = shape;
    return 0;
}

int prepare_by(struct op_prepare *prepare, shape_function *function)
{
    struct query query = query_of(prepare);
    ringside_shape shape = SHAPE_UNKNOWN;
    int status = function(&query, &shape);
    return status < 0 ? status : op_output(prepare, 0, &shape);
}
