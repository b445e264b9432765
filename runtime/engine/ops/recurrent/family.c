#include "engine/ops/table.h"

static const struct op *const ops[] = {NULL};

const struct op_family recurrent_family = {.name = "recurrent", .ops = ops};
