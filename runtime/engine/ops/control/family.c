#include "engine/ops/control/control.h"
#include "engine/ops/table.h"

#include <string.h>

int find_subgraph(const struct node *node, const char *name, size_t input_count,
                  size_t output_count, struct graph **graph, struct error *error)
{
    *graph = node_graph(node, name);
    if (!*graph)
        return fail(error, -EINVAL, "it has no %s", name);
    if ((*graph)->input_count != input_count || (*graph)->result->input_count != output_count)
        return fail(error, -EINVAL, "its %s has %zu inputs and %zu outputs, and needs %zu and %zu",
                    name, (*graph)->input_count, (*graph)->result->input_count, input_count,
                    output_count);
    size_t subgraphs = 0;
    for (const struct attribute *each = node->attributes; each; each = each->next)
        subgraphs += each->kind == ATTRIBUTE_GRAPH;
    if (subgraphs > (node_is(node, "If") ? 2 : 1))
        return fail(error, -EINVAL, "it has a subgraph that it does not take");
    return 0;
}

int read_condition(const struct op_call *call, const struct tensor *tensor, bool *holds)
{
    if (tensor->count != 1)
        return fail(call->error, -EINVAL, "the condition has the shape %s, not one element",
                    shape_text(&tensor->shape).text);
    *holds = *(const volatile uint8_t *)tensor->data != 0;
    return 0;
}

static int copy_run(const struct op_call *call)
{
    memcpy(call->outputs[0]->data, call->inputs[0]->data, *(const size_t *)call->params);
    return 0;
}

static int copy_prepare(struct op_prepare *prepare)
{
    *(size_t *)prepare->params = tensor_bytes(prepare->inputs[0]);
    prepare->run = copy_run;
    return op_output(prepare, 0, &prepare->inputs[0]->shape);
}

static int ahead_prepare(struct op_prepare *prepare)
{
    return op_output_view(prepare, 0, &prepare->inputs[0]->shape, 0);
}

static const struct op marker_ops[] = {
    /* Its output has memory of its own. */
    {.name = "Copy",
     .domain = DOMAIN_INTERNAL,
     .inputs = "T",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_KEEPS_SHAPE | OP_PINNED,
     .params_size = sizeof(size_t),
     .prepare = copy_prepare},
    /* What its input comes from runs before the request arrives. No rewrite reaches across it. */
    {.name = "Ahead",
     .domain = DOMAIN_INTERNAL,
     .inputs = "T",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_KEEPS_SHAPE | OP_PINNED,
     .prepare = ahead_prepare},
    {0},
};

static const struct op *const ops[] = {branch_ops, loop_ops, marker_ops, past_row_ops, NULL};

const struct op_family control_family = {.name = "control", .ops = ops};
