#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family spatial_family = {.name = "spatial", .ops = ops};
