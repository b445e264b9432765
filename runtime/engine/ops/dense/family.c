#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family dense_family = {.name = "dense", .ops = ops};
