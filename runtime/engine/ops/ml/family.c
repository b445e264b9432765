#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family ml_family = {.name = "ml", .ops = ops};
