#include "base/text.h"
#include "engine/ops/dense/widen.h"
#include "engine/ops/spatial/spatial.h"

int node_choice(const struct node *node, const char *name, const char *const *choices, int *index,
                struct error *error)
{
    const char *text = node_string(node, name, "");
    int status = parse_choice(*text ? text : choices[0], choices, index, error);
    return status < 0 ? fail_within(error, status, "%s", name) : 0;
}

int resolve_axes(const int64_t *listed, size_t count, int rank, int *axes, struct error *error)
{
    if (count > (size_t)rank)
        return fail(error, -EINVAL, "it lists %zu axes, but the input has %d", count, rank);
    unsigned seen = 0;
    for (size_t i = 0; i < count; i++) {
        int status = op_axis(listed ? listed[i] : (int64_t)i, rank, &axes[i], error);
        if (status < 0)
            return status;
        if (seen & 1u << axes[i])
            return fail(error, -EINVAL, "it lists axis %d twice", axes[i]);
        seen |= 1u << axes[i];
    }
    return 0;
}

int infer_same_rank(struct node *node, struct error *error)
{
    (void)error;
    ringside_shape *shape = &node->outputs[0]->shape;
    shape->rank = node->inputs[0]->shape.rank;
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = RINGSIDE_DYNAMIC;
    return 0;
}

ringside_shape shape_channels_last(ringside_shape planar)
{
    ringside_shape shape = planar;
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = planar.dims[i + 1 < shape.rank ? i + 1 : 1];
    return shape;
}

ringside_shape shape_planar(ringside_shape channels_last)
{
    ringside_shape shape = channels_last;
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = channels_last.dims[i > 1 ? i - 1 : shape.rank - 1];
    return shape;
}

static const struct op *const ops[] = {
    causal_conv_ops, conv_ops, conv_packing_ops, direct_conv_ops, global_pool_ops,
    pad_ops,         pool_ops, resize_ops,       unpool_ops,      NULL,
};

static const struct rewrite rewrites[] = {
    {STAGE_SIMPLIFY, "Conv", widen_halves},
    {STAGE_SIMPLIFY, "ConvTranspose", widen_halves},
    {STAGE_SIMPLIFY, "Conv", conv_absorb_affine},
    {STAGE_SIMPLIFY, "ConvTranspose", conv_absorb_affine},
    {STAGE_LOWER, "Conv", conv_absorb_padding},
    {STAGE_LOWER, "ReduceMax", keep_reduced_axes},
    {STAGE_LOWER, "ReduceMean", keep_reduced_axes},
    {STAGE_LOWER, "ReduceMin", keep_reduced_axes},
    {STAGE_LOWER, "ReduceSum", keep_reduced_axes},
    {STAGE_FUSE, "Conv", choose_layouts},
    {STAGE_FUSE, "ConvTranspose", choose_layouts},
    {STAGE_FUSE, "IntegerConv", choose_layouts},
    {STAGE_CHAIN, NULL, conv_absorb_followers},
    {STAGE_CHAIN, "Transpose", drop_idle_transpose},
    {0},
};

const struct op_family spatial_family = {.name = "spatial", .ops = ops, .rewrites = rewrites};
