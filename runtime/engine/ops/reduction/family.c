#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family reduction_family = {.name = "reduction", .ops = ops};
