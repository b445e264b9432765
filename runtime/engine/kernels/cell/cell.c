#include "engine/kernels/cell/cell.h"

#include "engine/kernels/vector_math.h"

/* Each kernel is compiled twice. The `usual` copy has sigmoid gates, tanh and no clipping. */
static bool is_usual(const struct cell *cell)
{
    return cell->gate.kind == ACTIVATION_SIGMOID && cell->candidate.kind == ACTIVATION_TANH &&
           cell->clip == INFINITY;
}

static vec unusual(const struct activation *function, float clip, vec x)
{
    float lanes[VEC_WIDTH];
    vec_store(lanes, vec_clip(x, vec_splat(-clip), vec_splat(clip)));
    ISA_NAME(activation_kernels).apply(function, lanes, lanes, VEC_WIDTH);
    return vec_load(lanes);
}

VEC_INLINE vec gate_of(const struct cell *cell, vec x, bool usual)
{
    return usual ? vec_sigmoid(x) : unusual(&cell->gate, cell->clip, x);
}

VEC_INLINE vec candidate_of(const struct cell *cell, vec x, bool usual)
{
    return usual ? vec_tanh(x) : unusual(&cell->candidate, cell->clip, x);
}

struct lstm_operands {
    const float *gates, *peepholes, *old_memory;
    float *memory, *hidden;
    size_t units;
};

VEC_INLINE void lstm_remember(const struct cell *cell, struct lstm_operands of, size_t i,
                              size_t lanes, bool usual)
{
    vec old = vec_load_first(of.old_memory + i, lanes);
    vec input = vec_load_first(of.gates + i, lanes);
    vec forget = vec_load_first(of.gates + 2 * of.units + i, lanes);
    if (of.peepholes) {
        input = vec_fma(vec_load_first(of.peepholes + i, lanes), old, input);
        forget = vec_fma(vec_load_first(of.peepholes + 2 * of.units + i, lanes), old, forget);
    }
    input = gate_of(cell, input, usual);
    forget = !usual && cell->couples_forget ? 1.0f - input : gate_of(cell, forget, usual);
    vec candidate = candidate_of(cell, vec_load_first(of.gates + 3 * of.units + i, lanes), usual);
    vec_store_lanes(of.memory + i, vec_fma(input, candidate, forget * old), lanes);
}

VEC_INLINE void lstm_output(const struct cell *cell, struct lstm_operands of, size_t i,
                            size_t lanes, bool usual)
{
    vec kept = vec_load_first(of.memory + i, lanes);
    vec output = vec_load_first(of.gates + of.units + i, lanes);
    if (of.peepholes)
        output = vec_fma(vec_load_first(of.peepholes + of.units + i, lanes), kept, output);
    vec squashed = usual ? vec_tanh(kept) : unusual(&cell->output, INFINITY, kept);
    vec_store_lanes(of.hidden + i, gate_of(cell, output, usual) * squashed, lanes);
}

/* How many units go without masks, which would add a fifth to the time. */
VEC_INLINE size_t unmasked_units(size_t units, bool usual)
{
    return usual ? units - units % VEC_WIDTH : 0;
}

/* Two passes, since one would be a chain of two activations that the processor cannot overlap. */
VEC_INLINE void lstm_passes(const struct cell *cell, struct lstm_operands of, bool usual)
{
    size_t unmasked = unmasked_units(of.units, usual);
    for (size_t i = 0; i < unmasked; i += VEC_WIDTH)
        lstm_remember(cell, of, i, VEC_WIDTH, usual);
    for (size_t i = unmasked; i < of.units; i += VEC_WIDTH)
        lstm_remember(cell, of, i, vec_lanes(of.units - i), usual);
    for (size_t i = 0; i < unmasked; i += VEC_WIDTH)
        lstm_output(cell, of, i, VEC_WIDTH, usual);
    for (size_t i = unmasked; i < of.units; i += VEC_WIDTH)
        lstm_output(cell, of, i, vec_lanes(of.units - i), usual);
}

static void lstm(const struct cell *cell, const float *gates, const float *peepholes,
                 const float *old_memory, float *memory, float *hidden)
{
    struct lstm_operands operands = {gates, peepholes, old_memory, memory, hidden, cell->units};
    if (is_usual(cell) && cell->output.kind == ACTIVATION_TANH && !cell->couples_forget)
        lstm_passes(cell, operands, true);
    else
        lstm_passes(cell, operands, false);
}

VEC_INLINE vec gru_gate(const struct cell *cell, const float *from_input, const float *from_state,
                        size_t at, size_t lanes, bool usual)
{
    vec sum = vec_load_first(from_input + at, lanes) + vec_load_first(from_state + at, lanes);
    return gate_of(cell, sum, usual);
}

static void gru_reset(const struct cell *cell, const float *from_input, const float *from_state,
                      const float *old_hidden, float *reset_hidden)
{
    bool usual = is_usual(cell);
    for (size_t i = 0; i < cell->units; i += VEC_WIDTH) {
        size_t lanes = vec_lanes(cell->units - i);
        vec reset = gru_gate(cell, from_input, from_state, cell->units + i, lanes, usual);
        vec_store_lanes(reset_hidden + i, reset * vec_load_first(old_hidden + i, lanes), lanes);
    }
}

struct gru_operands {
    const float *from_input, *from_state, *candidate, *old_hidden;
    float *hidden;
    size_t units;
};

VEC_INLINE void gru_update(const struct cell *cell, struct gru_operands of, size_t i, size_t lanes,
                           bool usual)
{
    vec reset = cell->linear_before_reset
                    ? gru_gate(cell, of.from_input, of.from_state, of.units + i, lanes, usual)
                    : vec_splat(1);
    vec update = gru_gate(cell, of.from_input, of.from_state, i, lanes, usual);
    vec sum = vec_fma(reset, vec_load_first(of.candidate + i, lanes),
                      vec_load_first(of.from_input + 2 * of.units + i, lanes));
    vec kept = update * vec_load_first(of.old_hidden + i, lanes);
    vec_store_lanes(of.hidden + i, vec_fma(1.0f - update, candidate_of(cell, sum, usual), kept),
                    lanes);
}

VEC_INLINE void gru_pass(const struct cell *cell, struct gru_operands of, bool usual)
{
    size_t unmasked = unmasked_units(of.units, usual);
    for (size_t i = 0; i < unmasked; i += VEC_WIDTH)
        gru_update(cell, of, i, VEC_WIDTH, usual);
    for (size_t i = unmasked; i < of.units; i += VEC_WIDTH)
        gru_update(cell, of, i, vec_lanes(of.units - i), usual);
}

static void gru(const struct cell *cell, const float *from_input, const float *from_state,
                const float *candidate, const float *old_hidden, float *hidden)
{
    struct gru_operands operands = {from_input, from_state, candidate,
                                    old_hidden, hidden,     cell->units};
    if (is_usual(cell))
        gru_pass(cell, operands, true);
    else
        gru_pass(cell, operands, false);
}

static void rnn(const struct cell *cell, const float *gate, float *hidden)
{
    const struct activation_kernels *kernels = &ISA_NAME(activation_kernels);
    if (cell->clip != INFINITY) {
        struct activation clip = {ACTIVATION_CLIP, -cell->clip, cell->clip};
        kernels->apply(&clip, hidden, gate, cell->units);
        gate = hidden;
    }
    kernels->apply(&cell->gate, hidden, gate, cell->units);
}

const struct cell_kernels ISA_NAME(cell_kernels) = {
    .lstm = lstm,
    .gru_reset = gru_reset,
    .gru = gru,
    .rnn = rnn,
};
