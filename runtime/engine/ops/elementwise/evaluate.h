/* Element-wise operations on any type, through wide.h. */
#pragma once

#include "engine/kernels/pointwise/chain.h"
#include "engine/ops/elementwise/wide.h"

struct wide_formula;

/* Computes `count` results from blocks of operands. `to` can be one of them. False is a division by
 * zero. */
typedef bool wide_function(const struct wide_formula *formula, union wide *to,
                           const union wide *const operands[STEP_SOURCES], size_t count);

struct wide_formula {
    wide_function *function;
    enum wide_kind kind; /* of the results; if it is WIDE_REAL, the operands are made real too */
    struct chain_step step;
};

/* The function for every enum operation that the kind allows. */
wide_function wide_evaluate;

/* For an operation on its operands in order. */
struct wide_formula wide_binary(enum operation operation, enum wide_kind kind);

/* The step's sources are indices into `inputs`, which broadcast to the output's shape. The output
 * can be an input that has as many elements, of the same size. Fails with -EDOM. */
int wide_apply(const struct wide_formula *formula, const struct tensor *const *inputs,
               const struct tensor *output, struct error *error);
