/* The table entries of LSTM, GRU and RNN, and their shapes. */
#include "engine/ops/recurrent/sequence.h"
#include "engine/ops/cost.h"
#include "engine/ops/share.h"

#include <math.h>
#include <sys/param.h>

/* Enough for the matrix kernel to reach its speed, and few enough to stay in the cache. */
#define BLOCK_ROWS 24

struct extents {
    int64_t steps, batch, directions, units;
    bool batch_first;
};

static ringside_shape state_shape(struct extents e)
{
    if (e.batch_first)
        return (ringside_shape){3, {e.batch, e.directions, e.units}};
    return (ringside_shape){3, {e.directions, e.batch, e.units}};
}

static ringside_shape output_shape(struct extents e, size_t index)
{
    if (index != RECURRENT_Y)
        return state_shape(e);
    if (e.batch_first)
        return (ringside_shape){4, {e.batch, e.steps, e.directions, e.units}};
    return (ringside_shape){4, {e.steps, e.directions, e.batch, e.units}};
}

static struct extents extents_of(const struct node *node, const ringside_shape *x,
                                 const ringside_shape *r)
{
    bool batch_first = node_int(node, "layout", 0);
    return (struct extents){
        .steps = x->rank == 3 ? x->dims[batch_first] : RINGSIDE_DYNAMIC,
        .batch = x->rank == 3 ? x->dims[!batch_first] : RINGSIDE_DYNAMIC,
        .directions = strcmp(node_string(node, "direction", ""), "bidirectional") == 0 ? 2 : 1,
        .units = r->rank == 3 ? r->dims[2] : RINGSIDE_DYNAMIC,
        .batch_first = batch_first,
    };
}

int sequence_infer(struct node *node, struct error *error)
{
    (void)error;
    struct extents extents =
        extents_of(node, &node->inputs[RECURRENT_X]->shape, &node->inputs[RECURRENT_R]->shape);
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i]->shape = output_shape(extents, i);
    return 0;
}

static int check_inputs(const struct op_prepare *prepare, struct extents e, int64_t features)
{
    const struct recurrent_attributes *attributes = prepare->state;
    int64_t hidden_size = node_int(prepare->node, "hidden_size", e.units);
    if (hidden_size != e.units)
        return fail(prepare->error, -EINVAL, "its hidden_size is %lld, but R is for %lld units",
                    (long long)hidden_size, (long long)e.units);

    int64_t width = attributes->kind * e.units;
    const struct {
        const char *name;
        ringside_shape shape;
    } expected[] = {
        [RECURRENT_W] = {"W", {3, {e.directions, width, features}}},
        [RECURRENT_R] = {"R", {3, {e.directions, width, e.units}}},
        [RECURRENT_B] = {"B", {2, {e.directions, 2 * width}}},
        [RECURRENT_LENGTHS] = {"sequence_lens", {1, {e.batch}}},
        [RECURRENT_INITIAL_H] = {"initial_h", state_shape(e)},
        [RECURRENT_INITIAL_C] = {"initial_c", state_shape(e)},
        [RECURRENT_PEEPHOLES] = {"P", {2, {e.directions, 3 * e.units}}},
    };
    for (size_t i = RECURRENT_W; i < COUNT_OF(expected) && i < prepare->input_count; i++) {
        const struct tensor *input = prepare->inputs[i];
        if (input && !shape_equal(&input->shape, &expected[i].shape))
            return fail(prepare->error, -EINVAL, "%s is %s, but with an X of %s it must be %s",
                        expected[i].name, shape_text(&input->shape).text,
                        shape_text(&prepare->inputs[RECURRENT_X]->shape).text,
                        shape_text(&expected[i].shape).text);
    }
    return 0;
}

static int reserve_scratch(struct op_prepare *prepare, struct sequence *sequence, bool is_float32)
{
    /* The wide path takes one entry and one step at a time. */
    size_t entries = is_float32 ? sequence->batch : 1;
    size_t size = is_float32 ? sizeof(float) : sizeof(double);
    sequence->block_steps = is_float32 && entries > 0 ? (BLOCK_ROWS + entries - 1) / entries : 1;
    const struct {
        size_t *offset;
        size_t rows, row_bytes;
    } parts[] = {
        {&sequence->lengths, sequence->batch, sizeof(size_t)},
        {&sequence->hidden, entries, sequence->units * size},
        {&sequence->memory, entries, sequence->units * size},
        {&sequence->reset_hidden, entries, sequence->units * size},
        {&sequence->from_state, entries, sequence->width * size},
        {&sequence->from_input, entries * sequence->block_steps, sequence->width * size},
    };
    int status = 0;
    for (size_t i = 0; status == 0 && i < COUNT_OF(parts); i++)
        status = op_scratch(prepare, parts[i].rows, parts[i].row_bytes, parts[i].offset);
    return status;
}

size_t sequence_likely_rows(const struct node *node, bool of_state)
{
    struct extents e =
        extents_of(node, &node->inputs[RECURRENT_X]->shape, &node->inputs[RECURRENT_R]->shape);
    int64_t batch = MAX(e.batch, 1), block_steps = (BLOCK_ROWS - 1) / batch + 1;
    if (of_state)
        return (size_t)batch;
    return (size_t)(batch * (e.steps < 0 ? block_steps : MIN(e.steps, block_steps)));
}

bool sequence_can_resume(const struct node *node)
{
    const struct value *x = node->inputs[RECURRENT_X], *r = node->inputs[RECURRENT_R];
    if (r->type != RINGSIDE_FLOAT32 || node_input(node, RECURRENT_LENGTHS) || !value_elements(x) ||
        !value_elements(r))
        return false;
    struct extents e = extents_of(node, &x->shape, &r->shape);
    double block = (double)(MIN(e.steps, (BLOCK_ROWS + e.batch - 1) / e.batch) * e.batch);
    double longest = fmax(block * cost_dimension(x, -1), (double)e.batch * (double)e.units);
    return (e.batch == 1 || !e.batch_first) && longest * MATRIX_COLUMN_STEP <= 2 * SLICE_EFFORT;
}

int sequence_prepare(struct op_prepare *prepare)
{
    const struct tensor *x = prepare->inputs[RECURRENT_X], *r = prepare->inputs[RECURRENT_R];
    if (x->shape.rank != 3 || r->shape.rank != 3)
        return fail(prepare->error, -EINVAL, "X is %s and R is %s; both must have three axes",
                    shape_text(&x->shape).text, shape_text(&r->shape).text);
    struct extents extents = extents_of(prepare->node, &x->shape, &r->shape);
    int status = check_inputs(prepare, extents, x->shape.dims[2]);
    for (size_t i = 0; status == 0 && i < prepare->output_count; i++) {
        ringside_shape shape = output_shape(extents, i);
        status = op_output(prepare, i, &shape);
    }
    if (status < 0)
        return status;

    const struct recurrent_attributes *attributes = prepare->state;
    struct sequence *sequence = prepare->params;
    size_t layout_count;
    *sequence = (struct sequence){
        .attributes = attributes,
        .steps = (size_t)extents.steps,
        .batch = (size_t)extents.batch,
        .features = (size_t)x->shape.dims[2],
        .units = (size_t)extents.units,
        .width = attributes->kind * (size_t)extents.units,
        .layouts =
            prepare->node->op->domain ? node_ints(prepare->node, "layouts", &layout_count) : NULL,
        .threads = share_threads(prepare),
    };
    bool is_float32 = x->type == RINGSIDE_FLOAT32;
    prepare->run = is_float32 ? sequence_run_float32 : sequence_run_wide;
    prepare->resume = sequence_can_resume(prepare->node) ? sequence_resume_float32 : NULL;
    return reserve_scratch(prepare, sequence, is_float32);
}

int sequence_read_lengths(const struct op_call *call, const size_t **lengths)
{
    const struct sequence *sequence = call->params;
    const struct tensor *given = call->inputs[RECURRENT_LENGTHS];
    size_t *checked = scratch_at(call, sequence->lengths);
    *lengths = checked;
    for (size_t entry = 0; entry < sequence->batch; entry++) {
        int64_t length = given ? tensor_index(given, entry) : (int64_t)sequence->steps;
        if (length < 0 || (size_t)length > sequence->steps)
            return fail(call->error, -EDOM, "sequence_lens[%zu] is %lld; it must be from 0 to %zu",
                        entry, (long long)length, sequence->steps);
        checked[entry] = (size_t)length;
    }
    return 0;
}

double sequence_cost(const struct node *node)
{
    double rows = cost_extent(node->inputs[0]) / cost_dimension(node->inputs[0], -1);
    return rows * (cost_extent(node->inputs[1]) + cost_extent(node->inputs[2]));
}

#define RECURRENT_ATTRIBUTES                                                                       \
    "activation_alpha:f activation_beta:f activations:s clip:f direction:s hidden_size:i layout:i"

#define SEQUENCE_OP(op_name, op_domain, kind, input_letters, output_letters, op_types, ...)        \
    {                                                                                              \
        .name = (op_name), .domain = (op_domain), .since = 7, .inputs = (input_letters),           \
        .outputs = (output_letters), .types = (op_types), .variant = (kind),                       \
        .params_size = sizeof(struct sequence), .infer = sequence_infer, .setup = recurrent_setup, \
        .prepare = sequence_prepare, .cost = sequence_cost, __VA_ARGS__                            \
    }

/* W and R are still there for their shapes. */
#define PACKED_INPUTS "T T_ T_ T? N? T? T? T? T T T?"

const struct op sequence_ops[] = {
    SEQUENCE_OP("GRU", NULL, RECURRENT_GRU, "T T T T? N? T?", "T? T?", TYPES_FLOAT, .version = 22,
                .attributes = RECURRENT_ATTRIBUTES " linear_before_reset:i"),
    SEQUENCE_OP("LSTM", NULL, RECURRENT_LSTM, "T T T T? N? T? T? T?", "T? T? T?", TYPES_FLOAT,
                .version = 22, .attributes = RECURRENT_ATTRIBUTES " input_forget:i"),
    SEQUENCE_OP("RNN", NULL, RECURRENT_RNN, "T T T T? N? T?", "T? T?", TYPES_FLOAT, .version = 22,
                .attributes = RECURRENT_ATTRIBUTES),
    SEQUENCE_OP("PackedGRU", DOMAIN_INTERNAL, RECURRENT_GRU, PACKED_INPUTS, "T? T?", TYPES_FLOAT32),
    SEQUENCE_OP("PackedLSTM", DOMAIN_INTERNAL, RECURRENT_LSTM, PACKED_INPUTS, "T? T? T?",
                TYPES_FLOAT32),
    SEQUENCE_OP("PackedRNN", DOMAIN_INTERNAL, RECURRENT_RNN, PACKED_INPUTS, "T? T?", TYPES_FLOAT32),
    {0},
};
