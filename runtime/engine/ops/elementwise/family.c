#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family elementwise_family = {.name = "elementwise", .ops = ops};
