#include "engine/ops/dense/widen.h"
#include "engine/ops/recurrent/recurrent.h"

static const struct op *const ops[] = {cell_ops, sequence_ops, NULL};

static const struct rewrite rewrites[] = {
    {STAGE_SIMPLIFY, "GRU", widen_halves},        {STAGE_SIMPLIFY, "LSTM", widen_halves},
    {STAGE_SIMPLIFY, "RNN", widen_halves},        {STAGE_SIMPLIFY, "GRU", split_single_step},
    {STAGE_SIMPLIFY, "LSTM", split_single_step},  {STAGE_SIMPLIFY, "RNN", split_single_step},
    {STAGE_LOWER, "GRU", pack_recurrent_weights}, {STAGE_LOWER, "LSTM", pack_recurrent_weights},
    {STAGE_LOWER, "RNN", pack_recurrent_weights}, {0},
};

const struct op_family recurrent_family = {.name = "recurrent", .ops = ops, .rewrites = rewrites};
