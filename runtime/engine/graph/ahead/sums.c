#include "engine/graph/ahead/sums.h"

#include "engine/graph/edit.h"
#include "engine/ops/quantized/quantized.h"

#include <math.h>

#define MAX_CONCATENATED 128

/* Where a product or a convolution with constant weights takes its sums. */
struct summed_axes {
    int input, weights;
};

static bool find_summed_axes(const struct node *node, struct summed_axes *axes)
{
    bool is_conv =
        (node_is(node, "Conv") || node_is(node, "IntegerConv")) && node_int(node, "group", 1) == 1;
    bool is_gemm = node_is(node, "Gemm") && !node_int(node, "transA", 0) &&
                   isfinite(node_float(node, "alpha", 1));
    bool is_matmul = node_is(node, "MatMul") || node_is(node, "IntegerProduct");
    if (!(is_conv || is_gemm || is_matmul) || node->graph->parent || !node->is_static ||
        node_is_folded(node) || !node->inputs[1]->is_constant ||
        (node->outputs[0]->type != RINGSIDE_FLOAT32 && !node_is_integer_product(node)))
        return false;
    *axes = (struct summed_axes){is_conv ? 1 : node->inputs[0]->shape.rank - 1,
                                 is_conv || (is_gemm && node_int(node, "transB", 0))};
    return is_conv || node->inputs[1]->shape.rank == 2;
}

bool node_sums_over(const struct node *node, int axis)
{
    struct summed_axes axes;
    return find_summed_axes(node, &axes) && axes.input == axis;
}

/* The node over either the known parts of a Concat or the others, of which there are some. */
static struct node *insert_partial_sum(struct node *node, struct summed_axes axes,
                                       const struct timings *timings, bool known,
                                       struct value *addend)
{
    const struct node *concat = node->inputs[0]->producer;
    struct value *rows[MAX_CONCATENATED], *weights[MAX_CONCATENATED];
    size_t count = 0;
    int64_t start = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        struct value *part = concat->inputs[i];
        int64_t end = start + part->shape.dims[axes.input];
        if ((timing_of(timings, part) != AT_TICK) == known) {
            rows[count] = part;
            weights[count++] =
                insert_span(node, node->inputs[1], axes.weights, (struct axis_span){start, end});
        }
        start = end;
    }
    struct value *inputs[PRODUCT_PACKED + 1] = {insert_concat(node, rows, count, axes.input),
                                                insert_concat(node, weights, count, axes.weights),
                                                addend};
    if (!node_is_integer_product(node))
        return insert_clone(node, inputs, addend ? 3 : 2, 1);
    inputs[PRODUCT_A_ZEROS] = node->inputs[PRODUCT_A_ZEROS];
    inputs[PRODUCT_B_ZEROS] = node->inputs[PRODUCT_B_ZEROS];
    inputs[PRODUCT_PACKED] = insert_repacked(node, inputs[PRODUCT_B]);
    return insert_clone(node, inputs, COUNT_OF(inputs), 1);
}

/* [x, h] W becomes h W' + x W''. */
static int split_concatenated(struct node *node, void *timings, struct error *error)
{
    struct summed_axes axes;
    if (!find_summed_axes(node, &axes) || joined_axis(node->inputs[0]) != axes.input ||
        timing_of(timings, node->inputs[0]) != AT_TICK)
        return 0;
    const struct node *concat = node->inputs[0]->producer;
    int64_t known_columns = 0;
    for (size_t i = 0; i < concat->input_count; i++)
        if (!concat->inputs[i]->is_constant && timing_of(timings, concat->inputs[i]) != AT_TICK)
            known_columns += concat->inputs[i]->shape.dims[axes.input];
    if (concat->input_count > MAX_CONCATENATED || known_columns < WORTHWHILE_COST)
        return 0;
    for (size_t i = 2; i < node->input_count; i++)
        if (node->inputs[i] && timing_of(timings, node->inputs[i]) == AT_TICK)
            return 0;
    struct value *bias = node_input(node, 2);
    bool is_gemm = node_is(node, "Gemm");
    struct value *known = node_output(insert_partial_sum(node, axes, timings, true, bias), 0);
    struct node *rest = insert_partial_sum(node, axes, timings, false, is_gemm ? known : NULL);
    if (is_gemm)
        node_set_float(rest, "beta", 1);
    struct value *sum = node_output(rest, 0);
    value_replace(node->outputs[0], is_gemm ? sum : INSERT(node, "Add", sum, known));
    return infer_inserted(node, error);
}

int model_split_sums(struct model *model, const struct timings *timings, struct error *error)
{
    int status = graph_walk(model->graph, split_concatenated, (void *)timings, error);
    model_prune(model);
    return status;
}
