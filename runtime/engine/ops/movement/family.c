#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family movement_family = {.name = "movement", .ops = ops};
