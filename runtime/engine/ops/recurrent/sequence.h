/* LSTM, GRU and RNN over a whole sequence. */
#pragma once

#include "engine/ops/recurrent/recurrent.h"

struct sequence {
    const struct recurrent_attributes *attributes;
    size_t steps, batch, features, units;
    size_t width;           /* of all gates */
    const int64_t *layouts; /* of the packed matrices, or NULL if there are none */
    size_t block_steps;     /* whose input products are made at once */
    unsigned threads;

    /* Offsets in the scratch. */
    size_t lengths, hidden, memory, reset_hidden, from_input, from_state;
};

int sequence_infer(struct node *node, struct error *error);
int sequence_prepare(struct op_prepare *prepare);
double sequence_cost(const struct node *node);

/* Of the products with the state, or else with the input. A dynamic batch counts as 1. */
size_t sequence_likely_rows(const struct node *node, bool of_state);

/* Whether work ahead can stop within the node, soon enough that it need not be cut into tiles. */
bool sequence_can_resume(const struct node *node);

/* Each entry's number of steps, which this checks and copies into the scratch. */
int sequence_read_lengths(const struct op_call *call, const size_t **lengths);

int sequence_run_float32(const struct op_call *call);
op_resume sequence_resume_float32;
int sequence_run_wide(const struct op_call *call); /* any type, computed in float64 */

/* One direction's float32 state, as [batch, units]. Either tensor can be absent: the initial state
 * is then zeros. So is the final state of an entry of no steps. */
void sequence_load_state(const struct sequence *sequence, size_t direction, float *state,
                         const struct tensor *initial);
void sequence_store_state(const struct sequence *sequence, size_t direction, const size_t *lengths,
                          struct tensor *final, const float *state);

/* Only an LSTM has its last inputs and its last output. */
static inline const struct tensor *lstm_input(const struct op_call *call, size_t index)
{
    const struct sequence *sequence = call->params;
    return sequence->attributes->kind == RECURRENT_LSTM ? call->inputs[index] : NULL;
}

static inline struct tensor *memory_output(const struct op_call *call)
{
    const struct sequence *sequence = call->params;
    return sequence->attributes->kind == RECURRENT_LSTM ? call->outputs[RECURRENT_Y_C] : NULL;
}

static inline bool goes_back(const struct sequence *sequence, size_t direction)
{
    return sequence->attributes->reverse && direction == sequence->attributes->directions - 1;
}

/* Where a row starts: in X, in the initial and final states, and in Y. */
static inline size_t input_at(const struct sequence *sequence, size_t step, size_t entry)
{
    return sequence->features * (sequence->attributes->batch_first
                                     ? entry * sequence->steps + step
                                     : step * sequence->batch + entry);
}

static inline size_t state_at(const struct sequence *sequence, size_t direction, size_t entry)
{
    const struct recurrent_attributes *attributes = sequence->attributes;
    return sequence->units * (attributes->batch_first ? entry * attributes->directions + direction
                                                      : direction * sequence->batch + entry);
}

static inline size_t output_at(const struct sequence *sequence, size_t step, size_t direction,
                               size_t entry)
{
    size_t directions = sequence->attributes->directions;
    if (sequence->attributes->batch_first)
        return ((entry * sequence->steps + step) * directions + direction) * sequence->units;
    return ((step * directions + direction) * sequence->batch + entry) * sequence->units;
}
