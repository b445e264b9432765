#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family normalization_family = {.name = "normalization", .ops = ops};
