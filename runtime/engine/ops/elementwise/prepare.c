/* Preparing and running one element-wise node. */
#include "engine/ops/elementwise/elementwise.h"

/* Shorter rows are better gathered into blocks. */
#define MIN_TYPED_ROW 16

static int run_typed(const struct op_call *call)
{
    const struct elementwise_params *params = call->params;
    const struct walk *walk = &params->walk;
    const uint8_t *sources = params->formula.step.sources;
    size_t size = ringside_type_size(call->inputs[0]->type);
    size_t result_size = ringside_type_size(call->outputs[0]->type);
    struct typed_row row = {.to = call->outputs[0]->data,
                            .count = walk->tile_columns,
                            .alpha = params->formula.step.activation.alpha,
                            .beta = params->formula.step.activation.beta};
    for (size_t index = 0; index < walk->tile_count; index++) {
        struct walk_tile tile;
        walk_find_tile(walk, index, &tile);
        for (size_t line = 0; line < tile.rows; line++) {
            for (size_t i = 0; i < COUNT_OF(row.operands); i++) {
                size_t first = tile.input_first[i] + line * walk->axes[1].strides[i];
                row.operands[i] = (const char *)call->inputs[sources[i]]->data + first * size;
                row.repeats[i] = walk->axes[0].strides[i] == 0;
            }
            params->typed(&row);
            row.to = (char *)row.to + row.count * result_size;
        }
    }
    return 0;
}

/* False if the step has no typed kernel, or its rows are too short. */
static bool prepare_typed(struct op_prepare *prepare, const struct chain_step *step)
{
    struct elementwise_params *params = prepare->params;
    const struct tensor *output = prepare->outputs[0];
    const struct tensor *operands[] = {prepare->inputs[step->sources[0]],
                                       prepare->inputs[step->sources[1]]};
    params->typed =
        ISA_TABLE(typed_kernels)->find(step->operation, operands[0]->type, output->type);
    if (!params->typed)
        return false;
    walk_plan(&params->walk, &output->shape, operands, COUNT_OF(operands), PTRDIFF_MAX);
    if (params->walk.tile_columns < MIN_TYPED_ROW && params->walk.tile_rows > 1)
        return false;
    params->formula.step = *step;
    prepare->run = run_typed;
    prepare->in_place = 1u << step->sources[0] | 1u << step->sources[1];
    return true;
}

static int run_wide(const struct op_call *call)
{
    const struct elementwise_params *params = call->params;
    return wide_apply(&params->formula, call->inputs, call->outputs[0], call->error);
}

/* The output takes in one input after another. */
static int run_variadic(const struct op_call *call)
{
    const struct elementwise_params *params = call->params;
    const struct tensor *output = call->outputs[0];
    struct wide_formula copy = {wide_evaluate, params->formula.kind, {.operation = OPERATION_COPY}};
    int status = wide_apply(&copy, call->inputs, output, call->error);
    for (size_t i = 1; status == 0 && i < call->input_count; i++)
        status = wide_apply(&params->formula, (const struct tensor *[]){output, call->inputs[i]},
                            output, call->error);
    return status;
}

static int run_mean(const struct op_call *call)
{
    int status = run_variadic(call);
    if (status < 0)
        return status;
    struct tensor divisor = {&(double){call->input_count}, .count = 1, .type = RINGSIDE_FLOAT64};
    struct wide_formula divide = wide_binary(OPERATION_DIVIDE, WIDE_REAL);
    return wide_apply(&divide, (const struct tensor *[]){call->outputs[0], &divisor},
                      call->outputs[0], call->error);
}

static int prepare_variadic(struct op_prepare *prepare)
{
    struct elementwise_params *params = prepare->params;
    params->formula =
        wide_binary(prepare->node->op->variant, wide_kind_of(prepare->inputs[0]->type));
    prepare->run = node_is(prepare->node, "Mean") ? run_mean : run_variadic;
    return 0;
}

static enum wide_kind choose_kind(const struct chain_step *step, const struct tensor *const *inputs)
{
    if (step->operation == OPERATION_SHRINK || step->activation.kind == ACTIVATION_ERF)
        return WIDE_REAL;
    for (size_t i = 0; i < STEP_SOURCES; i++)
        if (wide_kind_of(inputs[step->sources[i]]->type) == WIDE_REAL)
            return WIDE_REAL;
    return wide_kind_of(inputs[step->operation == OPERATION_WHERE ? 1 : 0]->type);
}

static int prepare_step(struct op_prepare *prepare)
{
    struct elementwise_params *params = prepare->params;
    struct chain_step step = elementwise_step(prepare->node);
    if (prepare_typed(prepare, &step))
        return 0;
    if (!elementwise_can_chain(prepare->node)) {
        params->formula =
            (struct wide_formula){wide_evaluate, choose_kind(&step, prepare->inputs), step};
        prepare->run = run_wide;
        for (size_t i = 0; i < STEP_SOURCES; i++)
            prepare->in_place |= 1u << step.sources[i];
        return 0;
    }

    /* An input that the step skips is stood in for by the first. */
    const struct tensor *inputs[STEP_SOURCES];
    for (size_t i = 0; i < STEP_SOURCES; i++)
        inputs[i] = prepare->inputs[0];
    for (size_t i = 0; i < STEP_SOURCES; i++) {
        uint8_t source = step.sources[i];
        inputs[source] = prepare->inputs[source];
        if (source >= params->chain.input_count)
            params->chain.input_count = source + 1;
    }
    params->chain.steps[0] = step;
    params->chain.step_count = 1;
    return chain_prepare(prepare, inputs);
}

int elementwise_output(struct op_prepare *prepare)
{
    ringside_shape shape = prepare->inputs[0]->shape;
    bool broadcasts = prepare->node->op->flags & OP_BROADCASTS;
    for (size_t i = 1; broadcasts && i < prepare->input_count; i++) {
        const struct tensor *input = prepare->inputs[i];
        int status = input ? shape_broadcast(&shape, &input->shape, &shape, prepare->error) : 0;
        if (status < 0)
            return status;
    }
    return op_output(prepare, 0, &shape);
}

int elementwise_prepare(struct op_prepare *prepare)
{
    int status = elementwise_output(prepare);
    if (status < 0)
        return status;
    return elementwise_is_step(prepare->node) ? prepare_step(prepare) : prepare_variadic(prepare);
}
