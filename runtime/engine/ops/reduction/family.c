#include "engine/ops/reduction/reduction.h"

static const struct op *const ops[] = {cumulative_ops, order_ops, reduce_ops, NULL};

const struct op_family reduction_family = {.name = "reduction", .ops = ops};
