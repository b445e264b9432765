#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family control_family = {.name = "control", .ops = ops};
