/* What the files of the recurrent family share. */
#pragma once

#include "engine/kernels/cell/cell.h"
#include "engine/ops/dense/elements.h"
#include "engine/ops/table.h"

/* An operator's variant, and the number of its gates. */
enum recurrent_kind { RECURRENT_RNN = 1, RECURRENT_GRU = 3, RECURRENT_LSTM = 4 };

/* ONNX's inputs, then those of the internal operators over packed weights. */
enum recurrent_input {
    RECURRENT_X,
    RECURRENT_W,
    RECURRENT_R,
    RECURRENT_B,
    RECURRENT_LENGTHS,
    RECURRENT_INITIAL_H,
    RECURRENT_INITIAL_C,
    RECURRENT_PEEPHOLES,
    RECURRENT_PACKED_W,
    RECURRENT_PACKED_R,
    RECURRENT_PACKED_CANDIDATE, /* the last gate of R, if it multiplies the reset state */
    RECURRENT_INPUT_COUNT
};

/* The attribute "layouts" of those operators has an enum matrix_layout for each. */
#define PACKED_MATRICES (RECURRENT_INPUT_COUNT - RECURRENT_PACKED_W)

enum recurrent_output { RECURRENT_Y, RECURRENT_Y_H, RECURRENT_Y_C };

/* A node's attributes, which are its state. */
struct recurrent_attributes {
    enum recurrent_kind kind;
    size_t directions;
    bool reverse; /* the last direction goes back in time */
    bool batch_first;
    struct cell cells[2]; /* with no `units` */
};

int recurrent_setup(const struct node *node, const void **state, struct error *error);

/* Whether the last gate's recurrent product has to wait for the reset gate. */
static inline bool resets_state_first(const struct recurrent_attributes *attributes)
{
    return attributes->kind == RECURRENT_GRU && !attributes->cells[0].linear_before_reset;
}

extern const struct op cell_ops[];
extern const struct op sequence_ops[];

int split_single_step(struct node *node, struct error *error);
int pack_recurrent_weights(struct node *node, struct error *error);
