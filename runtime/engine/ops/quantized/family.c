#include "engine/ops/quantized/quantized.h"

static const struct op *const ops[] = {
    byte_ops,
    integer_conv_ops,
    integer_product_ops,
    quantized_lstm_ops,
    scaled_product_ops,
    wrapped_ops,
    NULL,
};

static const struct rewrite rewrites[] = {
    {STAGE_SIMPLIFY, "IntegerConv", convolve_shallow_in_floats},
    {STAGE_LOWER, "DequantizeLinear", multiply_before_dequantizing},
    {STAGE_LOWER, "MaxPool", pool_bytes_in_floats},
    /* Before a convolution gets its layout, and again for the nodes that lowering added. */
    {STAGE_LOWER, "Add", fuse_into_integer_product},
    {STAGE_LOWER, "Mul", fuse_into_integer_product},
    {STAGE_FUSE, "Add", fuse_into_integer_product},
    {STAGE_FUSE, "Mul", fuse_into_integer_product},
    {STAGE_CHAIN, "SignedLevel", fuse_requantization},
    {STAGE_CHAIN, "UnsignedLevel", fuse_requantization},
    {STAGE_CHAIN, "Cast", fuse_cast_of_levels},
    {0},
};

const struct op_family quantized_family = {.name = "quantized", .ops = ops, .rewrites = rewrites};
