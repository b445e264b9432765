/* DynamicQuantizeLSTM: an LSTM over weights in bytes. As in ONNX Runtime, all of X is quantized
 * with one scale, and the whole batch's hidden state with another at each step. */
#include "engine/ops/quantized/quantized.h"
#include "engine/ops/recurrent/sequence.h"

/* QuantizedLSTM takes LSTM's inputs, with W and R only for their shapes, and then these three for W
 * and again for R. */
enum { WEIGHTS_PACKED, WEIGHTS_SCALES, WEIGHTS_ZEROS, WEIGHTS_INPUTS };
#define INPUT_WEIGHTS (RECURRENT_PEEPHOLES + 1)
#define STATE_WEIGHTS (INPUT_WEIGHTS + WEIGHTS_INPUTS)

struct quantized_lstm {
    struct sequence sequence;  /* first, where the recurrent family's functions look for it */
    size_t levels, sums, rows; /* offsets in the scratch */
};

/* Adds the product of [batch, depth] values and one direction's weights to the gates. */
static void add_product(const struct op_call *call, size_t weights, size_t direction,
                        const float *values, size_t depth, struct byte_scale range, float *gates)
{
    const struct integer_kernels *kernels = ISA_TABLE(integer_kernels);
    const struct quantized_lstm *lstm = call->params;
    const struct tensor *scales = call->inputs[weights + WEIGHTS_SCALES];
    const struct tensor *zeros = call->inputs[weights + WEIGHTS_ZEROS];
    const uint8_t *packed = call->inputs[weights + WEIGHTS_PACKED]->data;
    size_t batch = lstm->sequence.batch, width = lstm->sequence.width;
    size_t stride = scales->shape.rank == 2, first = direction * (stride ? width : 1);
    uint8_t *levels = scratch_at(call, lstm->levels), zero = (uint8_t)range.zero;
    int32_t *sums = scratch_at(call, lstm->sums);
    kernels->quantize(levels, values, (struct requantization){range.scale, range.zero, 0, true},
                      batch * depth);
    integer_multiply(&(struct integer_product){
        .rows = batch,
        .columns = width,
        .depth = depth,
        .a = levels,
        .b = packed + direction * integer_packed_bytes(depth, width),
        .a_zeros = {.levels = &zero},
        .b_zeros = zero_points_of(zeros, zeros, first, stride),
        .c = sums,
        .c_row_stride = width,
        .c_column_stride = 1,
        .scratch = scratch_at(call, lstm->rows),
    });
    for (size_t entry = 0; entry < batch; entry++)
        kernels->add_scaled(gates + entry * width, sums + entry * width, range.scale,
                            floats_of(scales) + first, stride, width);
}

static void take_step(const struct op_call *call, size_t direction, size_t step,
                      struct byte_scale input_range, const size_t *lengths)
{
    const struct sequence *sequence = call->params;
    size_t batch = sequence->batch, units = sequence->units, width = sequence->width;
    float *hidden = scratch_at(call, sequence->hidden),
          *memory = scratch_at(call, sequence->memory);
    float *gates = scratch_at(call, sequence->from_state);
    for (size_t entry = 0; entry < batch; entry++)
        copy_or_clear(gates + entry * width, scratch_at(call, sequence->from_input), width);
    add_product(call, INPUT_WEIGHTS, direction,
                floats_of(call->inputs[RECURRENT_X]) + input_at(sequence, step, 0),
                sequence->features, input_range, gates);
    add_product(call, STATE_WEIGHTS, direction, hidden, units,
                ISA_TABLE(integer_kernels)->fit(hidden, batch * units), gates);

    struct cell cell = sequence->attributes->cells[direction];
    cell.units = units;
    const float *peepholes = floats_of(call->inputs[RECURRENT_PEEPHOLES]);
    struct tensor *y = call->outputs[RECURRENT_Y];
    for (size_t entry = 0; entry < batch; entry++, hidden += units, memory += units) {
        bool is_active = step < lengths[entry];
        if (is_active)
            ISA_TABLE(cell_kernels)
                ->lstm(&cell, gates + entry * width,
                       peepholes ? peepholes + direction * 3 * units : NULL, memory, memory,
                       hidden);
        if (y)
            copy_or_clear((float *)y->data + output_at(sequence, step, direction, entry),
                          is_active ? hidden : NULL, units);
    }
}

/* The sum of both biases goes where the float32 path keeps the input's products. */
static void add_biases(const struct op_call *call, size_t direction)
{
    const struct sequence *sequence = call->params;
    const float *biases = floats_of(call->inputs[RECURRENT_B]);
    float *sums = scratch_at(call, sequence->from_input);
    size_t width = sequence->width, first = 2 * direction * width;
    for (size_t i = 0; i < width; i++)
        sums[i] = biases ? biases[first + i] + biases[first + width + i] : 0;
}

static int lstm_run(const struct op_call *call)
{
    const struct sequence *sequence = call->params;
    const struct tensor *x = call->inputs[RECURRENT_X];
    float *hidden = scratch_at(call, sequence->hidden),
          *memory = scratch_at(call, sequence->memory);
    const size_t *lengths;
    int status = sequence_read_lengths(call, &lengths);
    if (status < 0)
        return status;
    size_t longest = 0;
    for (size_t entry = 0; entry < sequence->batch; entry++)
        longest = lengths[entry] > longest ? lengths[entry] : longest;
    struct byte_scale range =
        ISA_TABLE(integer_kernels)->fit(x->data, input_at(sequence, longest, 0));

    for (size_t direction = 0; direction < sequence->attributes->directions; direction++) {
        add_biases(call, direction);
        sequence_load_state(sequence, direction, hidden, call->inputs[RECURRENT_INITIAL_H]);
        sequence_load_state(sequence, direction, memory, call->inputs[RECURRENT_INITIAL_C]);
        for (size_t i = 0; i < sequence->steps; i++)
            take_step(call, direction, goes_back(sequence, direction) ? sequence->steps - 1 - i : i,
                      range, lengths);
        sequence_store_state(sequence, direction, lengths, call->outputs[RECURRENT_Y_H], hidden);
        sequence_store_state(sequence, direction, lengths, call->outputs[RECURRENT_Y_C], memory);
    }
    return 0;
}

static int check_scales(const struct op_prepare *prepare, size_t weights, const char *name)
{
    const struct sequence *sequence = prepare->params;
    const ringside_shape *scales = &prepare->inputs[weights + WEIGHTS_SCALES]->shape;
    const ringside_shape *zeros = &prepare->inputs[weights + WEIGHTS_ZEROS]->shape;
    ringside_shape expected = {
        scales->rank == 2 ? 2 : 1,
        {(int64_t)sequence->attributes->directions, (int64_t)sequence->width}};
    if (!shape_equal(scales, &expected) || !shape_equal(zeros, &expected))
        return fail(prepare->error, -EINVAL,
                    "the scales of %s are %s and its zero points %s; both must be %s", name,
                    shape_text(scales).text, shape_text(zeros).text, shape_text(&expected).text);
    return 0;
}

static int lstm_prepare(struct op_prepare *prepare)
{
    struct quantized_lstm *lstm = prepare->params;
    const struct sequence *sequence = &lstm->sequence;
    int status = sequence_prepare(prepare);
    if (status < 0 || (status = check_scales(prepare, INPUT_WEIGHTS, "W")) < 0 ||
        (status = check_scales(prepare, STATE_WEIGHTS, "R")) < 0)
        return status;
    prepare->run = lstm_run;
    size_t depth = sequence->features > sequence->units ? sequence->features : sequence->units;
    if ((status = op_scratch(prepare, sequence->batch, depth, &lstm->levels)) < 0 ||
        (status = integer_scratch(prepare, sequence->batch, depth, &lstm->rows)) < 0)
        return status;
    return op_scratch(prepare, sequence->batch, sequence->width * sizeof(int32_t), &lstm->sums);
}

/* Its W and R are LSTM's transposed, and their scales and zero points follow LSTM's inputs. */
static int expand_lstm(struct node *node, struct error *error)
{
    (void)error;
    struct value *inputs[STATE_WEIGHTS + WEIGHTS_INPUTS];
    memcpy(inputs, node->inputs, INPUT_WEIGHTS * sizeof *inputs);
    for (size_t i = 0; i < 2; i++) {
        struct value *matrix = node->inputs[RECURRENT_W + i];
        struct value **weights = inputs + INPUT_WEIGHTS + i * WEIGHTS_INPUTS;
        inputs[RECURRENT_W + i] = insert_transpose(node, matrix, (int64_t[]){0, 2, 1}, 3);
        weights[WEIGHTS_PACKED] = insert_packed_matrix(node, matrix);
        weights[WEIGHTS_SCALES] = node->inputs[INPUT_WEIGHTS + 2 * i];
        weights[WEIGHTS_ZEROS] = node->inputs[INPUT_WEIGHTS + 2 * i + 1];
    }
    struct node *lstm =
        graph_insert(node, "QuantizedLSTM", inputs, COUNT_OF(inputs), node->output_count);
    node_copy_attributes(lstm, node);
    for (size_t i = 0; i < node->output_count; i++)
        value_replace(node->outputs[i], node_output(lstm, i));
    return 0;
}

const struct op quantized_lstm_ops[] = {
    {.name = "DynamicQuantizeLSTM",
     MICROSOFT_OP,
     .attributes = "activation_alpha:f activation_beta:f activations:s clip:f direction:s "
                   "hidden_size:i input_forget:i",
     .inputs = "F T T F? N? F? F? F? F T F T",
     .outputs = "F? F? F?",
     .types = TYPES_BYTE,
     .flags = OP_QUANTIZED,
     .expand = expand_lstm},
    {.name = "QuantizedLSTM",
     .domain = DOMAIN_INTERNAL,
     .inputs = "F T_ T_ F? N? F? F? F? A F T A F T",
     .outputs = "F? F? F?",
     .types = TYPES_BYTE,
     .variant = RECURRENT_LSTM,
     .params_size = sizeof(struct quantized_lstm),
     .infer = sequence_infer,
     .setup = recurrent_setup,
     .prepare = lstm_prepare,
     .cost = sequence_cost},
    {0},
};
