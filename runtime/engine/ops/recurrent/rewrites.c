#include "engine/ops/dense/dense.h"
#include "engine/ops/dense/narrow.h"
#include "engine/ops/recurrent/sequence.h"

/* A sequence keeps its weights in the cache from step to step. Beyond these bounds, a step takes as
 * long as its arithmetic, to which widening only adds. */
#define MAX_NARROW_ROWS 3
#define NARROW_WEIGHTS_PER_ROW ((size_t)32 << 10)

/* A node of one step, being taken apart. Its tensors are all matrices. */
struct single_step {
    struct node *node;
    int64_t batch, units, width;
    struct value *input, *hidden;
};

static struct value *insert_matrix(struct node *place, struct value *value, int64_t rows,
                                   int64_t columns)
{
    return insert_reshape(place, value, &(ringside_shape){2, {rows, columns}});
}

/* Gate rows `first` to `end` of W or R; a matrix if there is one direction. A single step and a
 * sequence over the same weights get equal nodes, and so share one packed copy. */
static struct value *insert_gates(struct node *place, struct value *weights, int64_t first,
                                  int64_t end)
{
    const int64_t *sizes = weights->shape.dims;
    bool has_directions = sizes[0] > 1;
    if (!has_directions)
        weights = insert_matrix(place, weights, sizes[1], sizes[2]);
    return end - first < sizes[1] ? insert_slice(place, weights, has_directions, first, end)
                                  : weights;
}

static struct value *insert_state(const struct single_step *step, enum recurrent_input index)
{
    struct node *node = step->node;
    if (node_input(node, index))
        return insert_matrix(node, node->inputs[index], step->batch, step->units);
    return INSERT(node, "Expand", graph_literal_float(node->graph, 0),
                  graph_literal_ints(node->graph, (int64_t[]){step->batch, step->units}, 2));
}

/* Elements `first` to `end` of B, which has those of W and then those of R. NULL without a B. */
static struct value *insert_bias(const struct single_step *step, int64_t first, int64_t end)
{
    struct value *bias = node_input(step->node, RECURRENT_B);
    return bias ? insert_slice(step->node, bias, 1, first, end) : NULL;
}

/* `rows` times gate rows `first` to `end` of W or R, plus `addend`. */
static struct value *insert_product(const struct single_step *step, struct value *rows,
                                    enum recurrent_input index, int64_t first, int64_t end,
                                    struct value *addend)
{
    struct node *node = step->node;
    struct value *weights = insert_gates(node, node->inputs[index], first, end);
    struct value *product = INSERT(node, "Gemm", rows, weights, addend);
    node_set_int(value_producer(product), "transB", 1);
    return product;
}

static struct node *insert_cell(const struct single_step *step, const char *type,
                                struct value *const *inputs, size_t input_count,
                                size_t output_count)
{
    struct node *cell = graph_insert(step->node, type, inputs, input_count, output_count);
    node_copy_attributes(cell, step->node);
    return cell;
}

static struct node *insert_gru(const struct single_step *step)
{
    int64_t width = step->width;
    int64_t at_once = resets_state_first(step->node->state) ? 2 * step->units : width;
    struct value *inputs[4] = {NULL, step->hidden};
    inputs[2] = insert_product(step, step->hidden, RECURRENT_R, 0, at_once,
                               insert_bias(step, width, width + at_once));
    inputs[0] =
        insert_product(step, step->input, RECURRENT_W, 0, width, insert_bias(step, 0, width));
    if (at_once < width) {
        struct value *reset = node_output(insert_cell(step, "GRUReset", inputs, 3, 1), 0);
        inputs[3] = insert_product(step, reset, RECURRENT_R, at_once, width,
                                   insert_bias(step, width + at_once, 2 * width));
    }
    return insert_cell(step, "GRUCell", inputs, 4, 1);
}

static struct node *insert_lstm_or_rnn(const struct single_step *step)
{
    struct node *node = step->node;
    int64_t width = step->width;
    struct value *gates = insert_bias(step, 0, width);
    if (gates)
        gates = INSERT(node, "Add", gates, insert_bias(step, width, 2 * width));
    gates = insert_product(step, step->hidden, RECURRENT_R, 0, width, gates);
    gates = insert_product(step, step->input, RECURRENT_W, 0, width, gates);
    if (node_is(node, "RNN"))
        return insert_cell(step, "RNNCell", &gates, 1, 1);
    struct value *inputs[] = {gates, insert_state(step, RECURRENT_INITIAL_C),
                              node_input(node, RECURRENT_PEEPHOLES)};
    return insert_cell(step, "LSTMCell", inputs, COUNT_OF(inputs), 2);
}

/* The state's product becomes a node of its own, which can then run before the input arrives. */
int split_single_step(struct node *node, struct error *error)
{
    (void)error;
    const struct recurrent_attributes *attributes = node->state;
    struct value *x = node->inputs[RECURRENT_X];
    if (x->type != RINGSIDE_FLOAT32 || attributes->directions != 1 ||
        node_input(node, RECURRENT_LENGTHS))
        return 0;
    for (size_t i = RECURRENT_B; i < node->input_count; i++)
        if (node->inputs[i] && value_elements(node->inputs[i]) == 0)
            return 0;
    if (!value_elements(x) || !value_elements(node->inputs[RECURRENT_W]) ||
        !value_elements(node->inputs[RECURRENT_R]) || x->shape.dims[attributes->batch_first] != 1)
        return 0;

    const ringside_shape *r = &node->inputs[RECURRENT_R]->shape;
    struct single_step step = {
        .node = node,
        .batch = x->shape.dims[!attributes->batch_first],
        .units = r->dims[2],
        .width = r->dims[1],
    };
    step.input = insert_matrix(node, x, step.batch, x->shape.dims[2]);
    step.hidden = insert_state(&step, RECURRENT_INITIAL_H);
    struct node *cell = node_is(node, "GRU") ? insert_gru(&step) : insert_lstm_or_rnn(&step);
    for (size_t i = 0; i < node->output_count; i++) {
        struct value *output = node->outputs[i];
        if (output->use_count)
            value_replace(output, insert_reshape(node, node_output(cell, i == RECURRENT_Y_C),
                                                 &output->shape));
    }
    return 0;
}

static bool is_packable(const struct value *weights)
{
    return weights->is_constant && weights->type == RINGSIDE_FLOAT32 && weights->shape.rank == 3 &&
           weights->shape.dims[0] <= 2 && value_elements(weights) > 0;
}

/* Packs what insert_gates() gave, for products of so many rows, one direction after the other. */
static int pack_gates(struct node *place, struct value *gates, size_t rows, struct value **packed,
                      int64_t *layout, struct error *error)
{
    int status = infer_inserted(place, error);
    if (status < 0 || !gates)
        return status;
    size_t directions = gates->shape.rank == 3 ? 2 : 1;
    struct value *each[2] = {gates};
    for (size_t i = 0; directions > 1 && i < directions; i++)
        each[i] = insert_matrix(place, insert_slice(place, gates, 0, (int64_t)i, (int64_t)i + 1),
                                gates->shape.dims[1], gates->shape.dims[2]);
    if ((status = infer_inserted(place, error)) < 0 || !each[0] || !each[directions - 1])
        return status;
    bool is_bound_by_reading =
        rows <= MAX_NARROW_ROWS && value_elements(each[0]) >= rows * NARROW_WEIGHTS_PER_ROW;
    enum matrix_layout chosen =
        is_bound_by_reading ? narrow_layout(each[0], true, rows) : MATRIX_PACKED;
    if (chosen == MATRIX_PACKED || chosen != narrow_layout(each[directions - 1], true, rows)) {
        *layout = MATRIX_PACKED;
        *packed = insert_pack(place, gates, true);
        return 0;
    }
    for (size_t i = 0; i < directions; i++)
        each[i] = insert_narrow_pack(place, each[i], true, chosen);
    *layout = chosen;
    *packed = directions > 1 ? insert_concat(place, each, directions, 0) : each[0];
    return 0;
}

int pack_recurrent_weights(struct node *node, struct error *error)
{
    static const char *const types[] = {[RECURRENT_RNN] = "PackedRNN",
                                        [RECURRENT_GRU] = "PackedGRU",
                                        [RECURRENT_LSTM] = "PackedLSTM"};
    struct value *w = node->inputs[RECURRENT_W], *r = node->inputs[RECURRENT_R];
    if (!is_packable(w) || !is_packable(r))
        return 0;

    struct value *inputs[RECURRENT_INPUT_COUNT] = {0};
    memcpy(inputs, node->inputs, node->input_count * sizeof *inputs);
    int64_t units = r->shape.dims[2], width = r->shape.dims[1];
    int64_t at_once = resets_state_first(node->state) ? 2 * units : width;
    struct value *gates[PACKED_MATRICES] = {
        insert_gates(node, w, 0, width), insert_gates(node, r, 0, at_once),
        at_once < width ? insert_gates(node, r, at_once, width) : NULL};
    int64_t layouts[PACKED_MATRICES] = {0};
    for (size_t i = 0; i < PACKED_MATRICES; i++) {
        int status = pack_gates(node, gates[i], sequence_likely_rows(node, i > 0),
                                &inputs[RECURRENT_PACKED_W + i], &layouts[i], error);
        if (status < 0)
            return status;
    }
    struct node *packed =
        graph_insert(node, types[node->op->variant], inputs, COUNT_OF(inputs), node->output_count);
    node_copy_attributes(packed, node);
    node_set_ints(packed, "layouts", layouts, PACKED_MATRICES);
    for (size_t i = 0; i < node->output_count; i++)
        value_replace(node->outputs[i], node_output(packed, i));
    return 0;
}
