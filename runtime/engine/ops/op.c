#include "engine/ops/op.h"

int op_output(struct op_prepare *prepare, size_t index, const ringside_shape *shape)
{
    struct tensor *output = prepare->outputs[index];
    if (!output)
        return 0;
    if (shape->rank < 0 || shape->rank > RINGSIDE_MAX_RANK)
        return fail(prepare->error, -ENOTSUP, "output %zu would have rank %d; the limit is %d",
                    index, shape->rank, RINGSIDE_MAX_RANK);
    size_t bytes;
    if (!shape_bytes(shape, output->type, &bytes))
        return fail(prepare->error, -EINVAL, "output %zu cannot have the shape %s", index,
                    shape_text(shape).text);
    output->shape = *shape;
    output->count = shape_product(shape, 0, shape->rank);
    return 0;
}

int op_output_view(struct op_prepare *prepare, size_t index, const ringside_shape *shape,
                   size_t first)
{
    int status = op_output(prepare, index, shape);
    const struct tensor *output = prepare->outputs[index];
    if (status < 0 || !output)
        return status;
    const struct tensor *input = prepare->inputs[0];
    if (output->count == 0)
        first = 0;
    size_t size = ringside_type_size(input->type);
    if (first > input->count ||
        !range_fits(first * size, tensor_bytes(output), tensor_bytes(input)))
        return fail(prepare->error, -EINVAL, "%s does not fit in the input's %s",
                    shape_text(shape).text, shape_text(&input->shape).text);
    prepare->view_offsets[index] = first * size;
    return 0;
}

int op_scratch(struct op_prepare *prepare, size_t count, size_t size, size_t *offset)
{
    size_t bytes;
    if (!checked_align(prepare->scratch_bytes, TENSOR_ALIGNMENT, offset) ||
        !checked_multiply(count, size, &bytes) ||
        !checked_add(*offset, bytes, &prepare->scratch_bytes))
        return fail(prepare->error, -EINVAL, "it needs too much working memory");
    return 0;
}

int op_axis(int64_t axis, int rank, int *normalized, struct error *error)
{
    if (axis < -rank || axis >= rank)
        return fail(error, -EINVAL, "axis %lld is outside rank %d", (long long)axis, rank);
    *normalized = (int)(axis < 0 ? axis + rank : axis);
    return 0;
}

int shape_broadcast(const ringside_shape *a, const ringside_shape *b, ringside_shape *result,
                    struct error *error)
{
    if (a->rank < 0 || b->rank < 0) {
        *result = SHAPE_UNKNOWN;
        return 0;
    }
    ringside_shape both = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int back = 1; back <= both.rank; back++) {
        int64_t from_a = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t from_b = back <= b->rank ? b->dims[b->rank - back] : 1;
        bool a_yields = from_a == 1 || (from_a < 0 && from_b != 1);
        if (!a_yields && from_b >= 0 && from_b != 1 && from_b != from_a)
            return fail(error, -EINVAL, "the shapes %s and %s do not broadcast", shape_text(a).text,
                        shape_text(b).text);
        both.dims[both.rank - back] = a_yields ? from_b : from_a;
    }
    *result = both;
    return 0;
}
