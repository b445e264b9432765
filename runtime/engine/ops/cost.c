#include "engine/ops/cost.h"

#include "engine/graph/rewrite.h"
#include "engine/ops/signature.h"

#include <math.h>

/* Of an operator with a cost(): Einsum has the most. */
#define MAX_COSTED_VALUES 24

double cost_elements(const struct value *value)
{
    return (double)value_elements(value);
}

double cost_dimension(const struct value *value, int axis)
{
    int rank = value ? value->shape.rank : 0;
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank ? fmax((double)value->shape.dims[axis], 1) : 1;
}

double cost_extent(const struct value *value)
{
    double product = 1;
    for (int axis = 0; value && axis < value->shape.rank; axis++)
        product *= cost_dimension(value, axis);
    return product;
}

static double elements_written(const struct node *node)
{
    double elements = 0;
    for (size_t i = 0; node->is_static && i < node->output_count; i++)
        elements += cost_elements(node->outputs[i]);
    return elements;
}

double node_arithmetic(const struct node *node)
{
    if (elements_written(node) == 0)
        return 0;
    return node->op->cost ? node->op->cost(node) : cost_elements(node->outputs[0]);
}

static double elements_moved(const struct node *node)
{
    double moved = elements_written(node);
    if (moved == 0)
        return 0;
    for (size_t i = node->op->flags & OP_READS_PART ? 1 : 0; i < node->input_count; i++)
        if (node_reads_input(node, i))
            moved += cost_elements(node->inputs[i]);
    return moved;
}

double node_work(const struct node *node)
{
    return fmax(elements_moved(node), node_arithmetic(node));
}

double node_effort(const struct node *node)
{
    return STEP_EFFORT + MOVE_EFFORT * elements_moved(node) + node_arithmetic(node);
}

/* Asks the operator about a stand-in for the node, whose values have the tensors' shapes. */
static double arithmetic_on(const struct node *node, const struct tensor *const *inputs,
                            const struct tensor *const *outputs)
{
    struct value values[MAX_COSTED_VALUES];
    struct value *pointers[MAX_COSTED_VALUES];
    size_t count = node->input_count;
    if (!node->op->cost || count + node->output_count > MAX_COSTED_VALUES)
        return 0;
    for (size_t i = 0; i < count + node->output_count; i++) {
        const struct value *value = i < count ? node->inputs[i] : node->outputs[i - count];
        const struct tensor *tensor = i < count ? inputs[i] : outputs[i - count];
        pointers[i] = value ? &values[i] : NULL;
        if (value)
            values[i] =
                (struct value){.type = value->type, .shape = tensor ? tensor->shape : value->shape};
    }
    struct node stand_in = *node;
    stand_in.inputs = pointers;
    stand_in.outputs = pointers + count;
    return node->op->cost(&stand_in);
}

double node_work_on(const struct node *node, const struct tensor *const *inputs,
                    const struct tensor *const *outputs)
{
    double moved = 0;
    for (size_t i = 0; i < node->output_count; i++)
        moved += outputs[i] ? (double)outputs[i]->count : 0;
    if (moved == 0)
        return 0;
    for (size_t i = node->op->flags & OP_READS_PART ? 1 : 0; i < node->input_count; i++)
        if (node_reads_input(node, i))
            moved += (double)inputs[i]->count;
    return fmax(moved, arithmetic_on(node, inputs, outputs));
}
