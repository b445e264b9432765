#include "engine/ops/dense/family.h"

#include "engine/ops/dense/widen.h"

static const struct op *const ops[] = {dense_ops,  einsum_ops, gemm_ops, grouped_ops,
                                       matmul_ops, narrow_ops, NULL};

static const struct rewrite rewrites[] = {
    {STAGE_SIMPLIFY, "Einsum", simplify_einsum},
    {STAGE_SIMPLIFY, "Einsum", widen_halves},
    {STAGE_SIMPLIFY, "Gemm", widen_halves},
    {STAGE_SIMPLIFY, "GroupedMatMul", widen_halves},
    {STAGE_SIMPLIFY, "MatMul", widen_halves},
    {STAGE_SIMPLIFY, "Mul", recognize_gated_activation},
    {STAGE_LOWER, "Conv", narrow_conv},
    {STAGE_LOWER, "Gemm", lower_gemm},
    {STAGE_LOWER, "MatMul", lower_matmul},
    {STAGE_FUSE, NULL, fuse_into_dense},
    {STAGE_FINISH, "Dense", narrow_dense},
    {0},
};

const struct op_family dense_family = {.name = "dense", .ops = ops, .rewrites = rewrites};
