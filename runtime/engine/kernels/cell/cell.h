/* The element-wise part of one recurrent step, for one entry of a batch. Gates are `units` floats
 * each, in ONNX's order, with their biases added. A new state can overwrite the old one. */
#pragma once

#include "engine/kernels/activation/activation.h"

struct cell {
    size_t units;
    struct activation gate, candidate, output; /* ONNX's f, g and h; a plain RNN uses `gate` */
    float clip;                                /* INFINITY for none */
    bool couples_forget;                       /* LSTM: the forget gate is 1 - the input gate */
    bool linear_before_reset;                  /* GRU */
};

struct cell_kernels {
    /* `peepholes` can be NULL. */
    void (*lstm)(const struct cell *cell, const float *gates, const float *peepholes,
                 const float *old_memory, float *memory, float *hidden);

    /* `from_input` has three gates. `from_state` has the update and reset gates. */
    void (*gru_reset)(const struct cell *cell, const float *from_input, const float *from_state,
                      const float *old_hidden, float *reset_hidden);

    /* `candidate` is the third gate's recurrent product: of `reset_hidden`, or of the state itself
     * with linear_before_reset. */
    void (*gru)(const struct cell *cell, const float *from_input, const float *from_state,
                const float *candidate, const float *old_hidden, float *hidden);

    void (*rnn)(const struct cell *cell, const float *gate, float *hidden);
};

ISA_DECLARE(struct cell_kernels, cell_kernels);
