/* The tuned path. The input's products are made for a block of steps at once, which leaves each
 * step one product for all its gates and one pass of the cell. */
#include "engine/ops/batch.h"
#include "engine/ops/recurrent/sequence.h"
#include "engine/ops/share.h"

/* One direction's pass over the sequence. */
struct sequence_pass {
    const struct op_call *call;
    const struct sequence *sequence;
    const size_t *lengths;
    size_t direction;
    struct cell cell;
    struct matrix_product from_input, from_state, candidate;
    float *hidden, *memory, *reset_hidden;
    const float *peepholes, *x;
    float *y;
    float *products; /* of a block's inputs: [steps, batch, width] */
};

/* The product of `columns` gate rows of W or R, from row `first`, with their biases. */
static struct matrix_product gate_product(const struct sequence_pass *pass,
                                          enum recurrent_input weights, enum recurrent_input packed,
                                          size_t first, size_t columns)
{
    const struct sequence *sequence = pass->sequence;
    const struct tensor *const *inputs = pass->call->inputs;
    bool of_state = weights == RECURRENT_R;
    size_t depth = of_state ? sequence->units : sequence->features;
    const float *bias = floats_of(inputs[RECURRENT_B]);
    return (struct matrix_product){
        .rows = sequence->batch,
        .columns = columns,
        .depth = depth,
        .a_stride = depth,
        .b = sequence->layouts
                 ? floats_of(inputs[packed]) +
                       pass->direction * (inputs[packed]->count / sequence->attributes->directions)
                 : floats_of(inputs[weights]) + (pass->direction * sequence->width + first) * depth,
        .b_stride = depth,
        .b_layout = sequence->layouts
                        ? (enum matrix_layout)sequence->layouts[packed - RECURRENT_PACKED_W]
                        : MATRIX_TRANSPOSED,
        .c_stride = sequence->width,
        .column_bias =
            bias ? bias + (2 * pass->direction + of_state) * sequence->width + first : NULL,
        .addend_stride = sequence->width,
    };
}

static int open_pass(struct sequence_pass *pass, const struct op_call *call, size_t direction)
{
    const struct sequence *sequence = call->params;
    size_t units = sequence->units;
    pass->call = call;
    pass->sequence = sequence;
    pass->direction = direction;
    pass->hidden = scratch_at(call, sequence->hidden);
    pass->memory = scratch_at(call, sequence->memory);
    pass->reset_hidden = scratch_at(call, sequence->reset_hidden);
    pass->products = scratch_at(call, sequence->from_input);
    pass->x = floats_of(call->inputs[RECURRENT_X]);
    pass->y = call->outputs[RECURRENT_Y] ? call->outputs[RECURRENT_Y]->data : NULL;
    pass->cell = sequence->attributes->cells[pass->direction];
    pass->cell.units = units;
    const float *peepholes = floats_of(lstm_input(call, RECURRENT_PEEPHOLES));
    pass->peepholes = peepholes ? peepholes + pass->direction * 3 * units : NULL;

    size_t at_once = resets_state_first(sequence->attributes) ? 2 * units : sequence->width;
    pass->from_input = gate_product(pass, RECURRENT_W, RECURRENT_PACKED_W, 0, sequence->width);
    pass->from_state = gate_product(pass, RECURRENT_R, RECURRENT_PACKED_R, 0, at_once);
    pass->from_state.a = pass->hidden;
    pass->from_state.c = scratch_at(call, sequence->from_state);
    if (at_once < sequence->width) {
        pass->candidate =
            gate_product(pass, RECURRENT_R, RECURRENT_PACKED_CANDIDATE, at_once, units);
        pass->candidate.a = pass->reset_hidden;
        pass->candidate.c = pass->from_state.c + at_once;
    }
    return sequence_read_lengths(call, &pass->lengths);
}

void sequence_load_state(const struct sequence *sequence, size_t direction, float *state,
                         const struct tensor *initial)
{
    for (size_t entry = 0; entry < sequence->batch; entry++) {
        size_t at = state_at(sequence, direction, entry);
        copy_or_clear(state + entry * sequence->units, initial ? floats_of(initial) + at : NULL,
                      sequence->units);
    }
}

void sequence_store_state(const struct sequence *sequence, size_t direction, const size_t *lengths,
                          struct tensor *final, const float *state)
{
    for (size_t entry = 0; final && entry < sequence->batch; entry++)
        copy_or_clear((float *) final->data + state_at(sequence, direction, entry),
                      lengths[entry] ? state + entry * sequence->units : NULL, sequence->units);
}

static void load_states(const struct sequence_pass *pass)
{
    const struct tensor *const *inputs = pass->call->inputs;
    sequence_load_state(pass->sequence, pass->direction, pass->hidden, inputs[RECURRENT_INITIAL_H]);
    if (pass->sequence->attributes->kind == RECURRENT_LSTM)
        sequence_load_state(pass->sequence, pass->direction, pass->memory,
                            inputs[RECURRENT_INITIAL_C]);
}

static void store_states(const struct sequence_pass *pass)
{
    sequence_store_state(pass->sequence, pass->direction, pass->lengths,
                         pass->call->outputs[RECURRENT_Y_H], pass->hidden);
    sequence_store_state(pass->sequence, pass->direction, pass->lengths, memory_output(pass->call),
                         pass->memory);
}

/* Steps whose input products are made at once. */
struct step_block {
    size_t first, steps;
    bool back;
};

/* The one that starts when so many steps are done. */
static struct step_block block_after(const struct sequence_pass *pass, size_t done)
{
    const struct sequence *sequence = pass->sequence;
    size_t left = sequence->steps - done;
    size_t steps = left < sequence->block_steps ? left : sequence->block_steps;
    bool back = goes_back(sequence, pass->direction);
    return (struct step_block){back ? left - steps : done, steps, back};
}

static size_t block_row(struct step_block block, size_t done)
{
    return block.back ? block.steps - 1 - done : done;
}

static size_t input_parts(const struct sequence *sequence)
{
    return sequence->attributes->batch_first ? sequence->batch : 1;
}

static const struct matrix_product *input_product(struct sequence_pass *pass,
                                                  struct step_block block, size_t part)
{
    const struct sequence *sequence = pass->sequence;
    struct matrix_product *product = &pass->from_input;
    product->rows = block.steps * sequence->batch / input_parts(sequence);
    product->c_stride = input_parts(sequence) * sequence->width;
    product->a = pass->x + input_at(sequence, block.first, part);
    product->c = pass->products + part * sequence->width;
    return product;
}

static const float *row_products(const struct sequence_pass *pass, size_t row)
{
    return pass->products + row * pass->sequence->batch * pass->sequence->width;
}

static const struct matrix_product *state_product(struct sequence_pass *pass, size_t row)
{
    if (pass->sequence->attributes->kind != RECURRENT_GRU)
        pass->from_state.addend = row_products(pass, row);
    pass->from_state.backwards = row % 2;
    return &pass->from_state;
}

static void reset_state(const struct sequence_pass *pass, size_t row)
{
    const struct sequence *sequence = pass->sequence;
    for (size_t entry = 0; entry < sequence->batch; entry++) {
        size_t gates = entry * sequence->width, state = entry * sequence->units;
        ISA_TABLE(cell_kernels)
            ->gru_reset(&pass->cell, row_products(pass, row) + gates, pass->from_state.c + gates,
                        pass->hidden + state, pass->reset_hidden + state);
    }
}

static void update_entry(const struct sequence_pass *pass, const float *from_input, size_t entry)
{
    const struct cell_kernels *kernels = ISA_TABLE(cell_kernels);
    size_t width = pass->sequence->width, units = pass->cell.units;
    const float *gates = pass->from_state.c + entry * width;
    float *hidden = pass->hidden + entry * units, *memory = pass->memory + entry * units;
    switch (pass->sequence->attributes->kind) {
    case RECURRENT_LSTM:
        return kernels->lstm(&pass->cell, gates, pass->peepholes, memory, memory, hidden);
    case RECURRENT_GRU:
        return kernels->gru(&pass->cell, from_input + entry * width, gates, gates + 2 * units,
                            hidden, hidden);
    case RECURRENT_RNN:
        return kernels->rnn(&pass->cell, gates, hidden);
    }
}

static void update_state(const struct sequence_pass *pass, struct step_block block, size_t row)
{
    const struct sequence *sequence = pass->sequence;
    size_t step = block.first + row;
    for (size_t entry = 0; entry < sequence->batch; entry++) {
        bool active = step < pass->lengths[entry];
        if (active)
            update_entry(pass, row_products(pass, row), entry);
        if (pass->y)
            copy_or_clear(pass->y + output_at(sequence, step, pass->direction, entry),
                          active ? pass->hidden + entry * sequence->units : NULL, sequence->units);
    }
}

static void take_steps(struct sequence_pass *pass, struct step_block block)
{
    const struct sequence *sequence = pass->sequence;
    for (size_t part = 0; part < input_parts(sequence); part++)
        share_product(input_product(pass, block, part), sequence->threads);
    for (size_t done = 0; done < block.steps; done++) {
        size_t row = block_row(block, done);
        share_product(state_product(pass, row), sequence->threads);
        if (resets_state_first(sequence->attributes)) {
            reset_state(pass, row);
            share_product(&pass->candidate, sequence->threads);
        }
        update_state(pass, block, row);
    }
}

int sequence_run_float32(const struct op_call *call)
{
    const struct sequence *sequence = call->params;
    for (size_t direction = 0; direction < sequence->attributes->directions; direction++) {
        struct sequence_pass pass;
        int status = open_pass(&pass, call, direction);
        if (status < 0)
            return status;
        load_states(&pass);
        for (size_t done = 0; done < sequence->steps; done += sequence->block_steps)
            take_steps(&pass, block_after(&pass, done));
        store_states(&pass);
    }
    return 0;
}

/* In a batch, pieces count through [directions, steps, stages, pieces of the widest product]. A
 * step skips the stages that it does not have. */
enum step_stage { OF_INPUT, OF_STATE, OF_CANDIDATE, STAGES };

/* Goes on with one stage of a step. Gives how many stages that leads on: 0 if it is not done. */
static size_t resume_stage(struct op_batch *batch, struct sequence_pass *passes, size_t stages_done,
                           size_t first_piece)
{
    const struct sequence *sequence = passes->sequence;
    size_t done = stages_done / STAGES, in_block = done % sequence->block_steps;
    enum step_stage stage = (enum step_stage)(stages_done % STAGES);
    struct step_block block = block_after(passes, done - in_block);
    size_t row = block_row(block, in_block);
    struct matrix_product products[MATRIX_MAX_BATCH];
    for (size_t key = 0; key < batch->count; key++)
        products[key] = stage == OF_INPUT   ? *input_product(&passes[key], block, 0)
                        : stage == OF_STATE ? *state_product(&passes[key], row)
                                            : passes[key].candidate;
    if (!batch_multiply(batch, products, first_piece, sequence->threads))
        return 0;
    if (stage == OF_INPUT)
        return 1;
    bool resets = stage == OF_STATE && resets_state_first(sequence->attributes);
    for (size_t key = 0; key < batch->count; key++) {
        if (resets)
            reset_state(&passes[key], row);
        else
            update_state(&passes[key], block, row);
    }
    return resets ? 1 : STAGES - stage + (in_block + 1 < block.steps);
}

/* A block's input product has rows enough of its own, so keys take turns with each piece of it. */
bool sequence_resume_float32(struct op_batch *batch)
{
    const struct sequence *sequence = batch->call(batch, 0)->params;
    size_t pieces = batch_pieces(sequence->width), stages = sequence->steps * STAGES;
    size_t direction = batch->piece / pieces / stages, done = batch->piece / pieces % stages;
    bool has_others = batch->count > 1;
    if (done % STAGES == OF_INPUT)
        batch->count = 1;
    struct sequence_pass passes[MATRIX_MAX_BATCH];
    for (size_t key = 0; key < batch->count; key++) {
        open_pass(&passes[key], batch->call(batch, key), direction);
        if (done == 0)
            load_states(&passes[key]);
    }
    for (size_t start = direction * stages; done < stages;) {
        bool is_input = done % STAGES == OF_INPUT;
        size_t advance = resume_stage(batch, passes, done, (start + done) * pieces);
        if (advance == 0)
            return false;
        done += advance;
        batch->piece = (start + done) * pieces;
        bool takes_turns = has_others && (is_input || done % STAGES == OF_INPUT);
        if (done < stages && (takes_turns || batch->piece >= batch->limit))
            return false;
    }
    for (size_t key = 0; key < batch->count; key++) {
        batch->call(batch, key);
        store_states(&passes[key]);
    }
    return direction + 1 == sequence->attributes->directions;
}
