/* The rules: how each operator's output depends on its inputs along an axis. */
#include "engine/graph/ahead/cut.h"

#include "engine/graph/ahead/recurrent.h"
#include "engine/graph/edit.h"
#include "engine/ops/dense/einsum_equation.h"
#include "engine/ops/movement/movement.h"
#include "engine/ops/quantized/quantized.h"
#include "engine/ops/spatial/sliding_window.h"

#include <string.h>

/* A part of causal attention can need a mask of its own. */
#define MAX_CAUSAL_KEYS 4096

enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_MASK };

static const ringside_shape *input_shape(const struct node_cut *cut, size_t index)
{
    return &cut->node->inputs[index]->shape;
}

static const ringside_shape *output_shape(const struct node_cut *cut)
{
    return &cut->node->outputs[0]->shape;
}

static bool slide(struct node_cut *cut, size_t index, int axis, int64_t first, int64_t stride,
                  int64_t extent)
{
    if (node_input(cut->node, index))
        cut->inputs[index] = (struct reach){axis, first, stride, extent, 1};
    return true;
}

/* Position j reads position j of that axis. */
static bool follow(struct node_cut *cut, size_t index, int axis)
{
    return slide(cut, index, axis, 0, 1, 1);
}

/* Position j reads positions 0 to j. */
static bool follow_prefix(struct node_cut *cut, size_t index, int axis)
{
    int64_t length = output_shape(cut)->dims[cut->axis];
    return slide(cut, index, axis, -length, 1, length + 1);
}

/* For the inputs from `first` on, which are broadcast against the output. */
static bool follow_broadcast(struct node_cut *cut, size_t first)
{
    const ringside_shape *output = output_shape(cut);
    for (size_t i = first; i < cut->node->input_count; i++) {
        int own = cut->node->inputs[i] ? cut->axis - output->rank + input_shape(cut, i)->rank : -1;
        if (own >= 0 && input_shape(cut, i)->dims[own] == output->dims[cut->axis])
            follow(cut, i, own);
    }
    return true;
}

static int own_axis(const struct node *node, int64_t fallback)
{
    int64_t axis = node_int(node, "axis", fallback);
    return (int)(axis < 0 ? axis + node->inputs[0]->shape.rank : axis);
}

int joined_axis(const struct value *value)
{
    const struct node *concat = value_producer(value);
    return node_is(concat, "Concat") && concat->is_static && !value->is_constant
               ? own_axis(concat, 0)
               : NO_AXIS;
}

bool node_is_elementwise(const struct node *node)
{
    if (!(node->op->flags & (OP_KEEPS_SHAPE | OP_BROADCASTS)))
        return false;
    /* Quantizers, and operators before opset 7, do not line their operands up at the last axis. */
    bool needs_scalars = strstr(node->type, "uantize") || node->opset < 7;
    for (size_t i = 1; needs_scalars && i < node->input_count; i++)
        if (value_elements(node->inputs[i]) > 1)
            return false;
    for (const struct op *const *ops = elementwise_family.ops; *ops; ops++)
        for (const struct op *op = *ops; op->name; op++)
            if (op == node->op)
                return !node_int(node, "block_size", 0);
    return false;
}

bool node_is_quantizer(const struct node *node)
{
    return node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear");
}

bool node_is_integer_product(const struct node *node)
{
    return node_is(node, "IntegerProduct") || node_is(node, "IntegerConv");
}

/* For scales and zero points, of which there can be one for all. */
static bool follow_unless_single(struct node_cut *cut, size_t index, int axis)
{
    return value_elements(node_input(cut->node, index)) <= 1 || follow(cut, index, axis);
}

static bool cut_quantizer(struct node_cut *cut)
{
    const struct value *scale = cut->node->inputs[1], *zero = node_input(cut->node, 2);
    bool has_blocks = node_int(cut->node, "block_size", 0) > 0;
    bool is_own_axis = own_axis(cut->node, 1) == cut->axis;
    follow(cut, 0, cut->axis);
    if (value_elements(scale) == 1 || (!has_blocks && !is_own_axis))
        return true;
    int axis = has_blocks ? cut->axis : 0;
    return !(has_blocks && is_own_axis) &&
           (value_elements(zero) <= 1 || shape_equal(&zero->shape, &scale->shape)) &&
           follow(cut, 1, axis) && follow_unless_single(cut, 2, axis);
}

static bool cut_reshape(struct node_cut *cut)
{
    const ringside_shape *from = input_shape(cut, 0), *to = output_shape(cut);
    int64_t inner = (int64_t)shape_product(to, cut->axis + 1, to->rank);
    cut->kind = CUT_RESHAPE;
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->dims[axis] > 1 &&
            shape_product(from, 0, axis) == shape_product(to, 0, cut->axis)) {
            int64_t unit = (int64_t)shape_product(from, axis + 1, from->rank);
            cut->inputs[0] = (struct reach){axis, 0, inner, inner, unit};
            return true;
        }
    }
    return false;
}

static bool cut_transpose(struct node_cut *cut)
{
    size_t count;
    const int64_t *order = node_ints(cut->node, "perm", &count);
    int rank = output_shape(cut)->rank;
    return follow(cut, 0, count ? (int)(order[cut->axis] + rank) % rank : rank - 1 - cut->axis);
}

static bool cut_slice(struct node_cut *cut)
{
    struct slice_bounds bounds;
    if (read_slice_bounds(&(struct shape_query){.node = cut->node}, &bounds) < 0)
        return false;
    int64_t length = input_shape(cut, 0)->dims[cut->axis];
    for (size_t i = 0; i < bounds.axes.count; i++) {
        int64_t start = bounds.starts.values[i], step = bounds.steps.values[i];
        if (bounds.axes.values[i] != cut->axis)
            continue;
        start = start < -length ? 0 : start < 0 ? start + length : start;
        cut->kind = CUT_SLICE;
        return step > 0 && step <= length && slide(cut, 0, cut->axis, start, step, 1);
    }
    return follow(cut, 0, cut->axis);
}

static bool cut_concat(struct node_cut *cut)
{
    if (own_axis(cut->node, 0) != cut->axis)
        return follow_broadcast(cut, 0);
    cut->kind = CUT_CONCAT;
    int64_t offset = 0;
    for (size_t i = 0; i < cut->node->input_count; i++) {
        slide(cut, i, cut->axis, -offset, 1, 1);
        offset += input_shape(cut, i)->dims[cut->axis];
    }
    return true;
}

bool read_constant_pads(const struct node *pad, int64_t *amounts)
{
    size_t count, wanted = 2 * (size_t)pad->inputs[0]->shape.rank;
    return strcmp(node_string(pad, "mode", "constant"), "constant") == 0 && !node_input(pad, 3) &&
           value_read_ints(node_input(pad, 1), amounts, wanted, &count) && count == wanted;
}

static bool cut_pad(struct node_cut *cut)
{
    int64_t amounts[2 * RINGSIDE_MAX_RANK];
    cut->kind = CUT_PAD;
    return read_constant_pads(cut->node, amounts) && amounts[cut->axis] >= 0 &&
           amounts[output_shape(cut)->rank + cut->axis] >= 0 &&
           value_elements(cut->node->inputs[0]) > 0 &&
           slide(cut, 0, cut->axis, -amounts[cut->axis], 1, 1);
}

static bool cut_gather(struct node_cut *cut)
{
    int own = own_axis(cut->node, 0), index_rank = input_shape(cut, 1)->rank;
    if (cut->axis >= own && cut->axis < own + index_rank)
        return follow(cut, 1, cut->axis - own);
    return follow(cut, 0, cut->axis < own ? cut->axis : cut->axis - index_rank + 1);
}

static bool cut_softmax(struct node_cut *cut)
{
    bool flattens = cut->node->opset < 13;
    int own = own_axis(cut->node, flattens ? 1 : -1);
    return (flattens ? cut->axis < own : cut->axis != own) && follow(cut, 0, cut->axis);
}

static bool cut_layer_norm(struct node_cut *cut)
{
    return cut->axis < own_axis(cut->node, -1) && follow_broadcast(cut, 0);
}

static bool cut_batch_norm(struct node_cut *cut)
{
    for (size_t i = 1; i < cut->node->input_count; i++) {
        if (input_shape(cut, i)->rank != 1)
            return false;
        if (cut->axis == 1)
            follow(cut, i, 0);
    }
    return !node_int(cut->node, "training_mode", 0) && cut->node->output_count == 1 &&
           follow(cut, 0, cut->axis);
}

static bool cut_reduction(struct node_cut *cut)
{
    struct axis_list axes;
    unsigned reduced;
    int rank = input_shape(cut, 0)->rank;
    if (query_list(&(struct shape_query){.node = cut->node}, "axes", 1, &axes) < 0 ||
        axes.count == 0 || normalize_axes(&axes, rank, &reduced, NULL) < 0)
        return false;
    bool keeps_axes = output_shape(cut)->rank == rank;
    for (int axis = 0, kept = 0; axis < rank; axis++)
        if (!(reduced >> axis & 1) && (keeps_axes ? axis : kept++) == cut->axis)
            return follow(cut, 0, axis);
    return false;
}

static bool cut_matmul(struct node_cut *cut)
{
    int back = output_shape(cut)->rank - cut->axis;
    int left = input_shape(cut, 0)->rank, right = input_shape(cut, 1)->rank;
    if (right < 2)
        return false;
    if (back == 1)
        return follow(cut, 1, right - 1);
    return left >= 2 && (back == 2 ? follow(cut, 0, left - 2) : follow_broadcast(cut, 0));
}

static bool has_plain_zero_points(const struct node *node)
{
    for (size_t i = PRODUCT_A_ZEROS; i <= PRODUCT_B_ZEROS; i++)
        if (node_input(node, i) && node->inputs[i]->shape.rank > 1)
            return false;
    return true;
}

static bool cut_integer_product(struct node_cut *cut)
{
    int back = output_shape(cut)->rank - cut->axis;
    if (input_shape(cut, PRODUCT_B)->rank != 2 || !has_plain_zero_points(cut->node))
        return false;
    if (back == 1)
        return follow(cut, PRODUCT_B, 1) && follow_unless_single(cut, PRODUCT_B_ZEROS, 0);
    return follow(cut, PRODUCT_A, cut->axis) &&
           (back > 2 || follow_unless_single(cut, PRODUCT_A_ZEROS, 0));
}

static bool cut_einsum(struct node_cut *cut)
{
    struct einsum_equation equation;
    if (!einsum_resolve_node(cut->node, &equation))
        return false;
    for (size_t i = 0; i < cut->node->input_count; i++) {
        const struct einsum_term *term = &equation.operands[i];
        for (int axis = 0; axis < term->rank; axis++) {
            if (term->labels[axis] != equation.result.labels[cut->axis] ||
                input_shape(cut, i)->dims[axis] == 1)
                continue;
            if (cut->inputs[i].axis != NO_AXIS)
                return false; /* a diagonal */
            follow(cut, i, axis);
        }
    }
    return true;
}

static bool cut_gemm(struct node_cut *cut)
{
    int rank = output_shape(cut)->rank;
    bool transposes_rows = node_int(cut->node, "transA", 0);
    if (input_shape(cut, 1)->rank != 2 || input_shape(cut, 0)->rank != rank ||
        (transposes_rows && rank != 2))
        return false;
    follow_broadcast(cut, 2);
    return cut->axis == rank - 1 ? follow(cut, 1, !node_int(cut->node, "transB", 0))
                                 : follow(cut, 0, transposes_rows ? 1 : cut->axis);
}

/* Every position has to read some of the input, and nothing beyond the padding. */
static bool cut_sliding(struct node_cut *cut, const ringside_shape *filters)
{
    struct sliding_window window;
    if (window_resolve(&window, cut->node, input_shape(cut, 0), filters, false, NULL) < 0)
        return false;
    const struct window_axis *axis = &window.axes[cut->axis - 2];
    int64_t extent = (axis->taps - 1) * axis->dilation + 1;
    int64_t last = axis->first + (axis->output - 1) * axis->stride;
    cut->kind = CUT_SLIDING;
    return axis->first + extent > 0 && last < axis->input && axis->input > 0 &&
           last + extent <= axis->input + window.end_pads[cut->axis - 2] &&
           slide(cut, 0, cut->axis, axis->first, axis->stride, extent);
}

static bool cut_pool(struct node_cut *cut)
{
    return cut->axis < 2 ? follow(cut, 0, cut->axis) : cut_sliding(cut, NULL);
}

static bool cut_conv(struct node_cut *cut)
{
    bool is_transposed = node_is(cut->node, "ConvTranspose");
    if (cut->axis == 0)
        return follow(cut, 0, 0);
    if (cut->axis > 1)
        return !is_transposed && cut_sliding(cut, input_shape(cut, 1));
    int64_t groups = node_int(cut->node, "group", 1);
    if (groups == 1)
        return follow(cut, 1, is_transposed) && follow(cut, 2, 0);
    cut->kind = CUT_DEPTHWISE;
    return groups == input_shape(cut, 0)->dims[1] && groups == output_shape(cut)->dims[1] &&
           follow(cut, 0, 1) && follow(cut, 1, 0) && follow(cut, 2, 0);
}

static bool cut_integer_conv(struct node_cut *cut)
{
    if (cut->axis != 1)
        return cut_conv(cut);
    return node_int(cut->node, "group", 1) == 1 && has_plain_zero_points(cut->node) &&
           follow(cut, PRODUCT_B, 0) && follow_unless_single(cut, PRODUCT_B_ZEROS, 0);
}

static bool cut_attention(struct node_cut *cut)
{
    const struct node *node = cut->node;
    int queries = output_shape(cut)->rank - 2;
    for (size_t i = ATTENTION_MASK + 1; i < node->input_count; i++)
        if (node->inputs[i])
            return false;
    if (cut->axis != queries || node_int(node, "left_window_size", -1) >= 0 ||
        node_int(node, "right_window_size", -1) >= 0)
        return false;
    follow(cut, ATTENTION_Q, queries);
    if (!node_int(node, "is_causal", 0))
        return follow_broadcast(cut, ATTENTION_MASK);
    int64_t keys = input_shape(cut, ATTENTION_K)->dims[queries];
    cut->kind = CUT_CAUSAL;
    return !node_input(node, ATTENTION_MASK) && keys == output_shape(cut)->dims[queries] &&
           keys <= MAX_CAUSAL_KEYS && follow_prefix(cut, ATTENTION_K, queries) &&
           follow_prefix(cut, ATTENTION_V, queries);
}

static bool cut_recurrent(struct node_cut *cut)
{
    cut->kind = CUT_RECURRENT;
    if (cut->axis != recurrent_time_axis(cut->node) || !recurrent_can_be_chained(cut->node))
        return false;
    return recurrent_is_reverse(cut->node)
               ? slide(cut, 0, cut->axis, 0, 1, output_shape(cut)->dims[cut->axis])
               : follow_prefix(cut, 0, cut->axis);
}

static bool apply_rule(struct node_cut *cut)
{
    static const struct {
        const char *type;
        bool (*apply)(struct node_cut *cut);
    } rules[] = {
        {"Attention", cut_attention},
        {"AveragePool", cut_pool},
        {"BatchNormalization", cut_batch_norm},
        {"Concat", cut_concat},
        {"Conv", cut_conv},
        {"ConvTranspose", cut_conv},
        {"DequantizeLinear", cut_quantizer},
        {"Einsum", cut_einsum},
        {"Gather", cut_gather},
        {"Gemm", cut_gemm},
        {"IntegerConv", cut_integer_conv},
        {"IntegerProduct", cut_integer_product},
        {"LayerNormalization", cut_layer_norm},
        {"LogSoftmax", cut_softmax},
        {"LpPool", cut_pool},
        {"MatMul", cut_matmul},
        {"MaxPool", cut_pool},
        {"Pad", cut_pad},
        {"QuantizeLinear", cut_quantizer},
        {"RMSNormalization", cut_layer_norm},
        {"Slice", cut_slice},
        {"Softmax", cut_softmax},
        {"Transpose", cut_transpose},
    };
    const struct node *node = cut->node;
    if (node->op->flags & OP_VIEW)
        return cut_reshape(cut);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_is(node, rules[i].type))
            return rules[i].apply(cut);
    if (strncmp(node->type, "Reduce", strlen("Reduce")) == 0)
        return cut_reduction(cut);
    return node_is_elementwise(node) && follow_broadcast(cut, 0);
}

bool cut_find(struct node *node, int axis, struct node_cut *cut)
{
    if (!node->op || !node->is_static || node->graph->parent || node_is_folded(node) ||
        node->input_count > MAX_CUT_INPUTS || value_elements(node_output(node, 0)) == 0 ||
        (node->op->flags & OP_PINNED))
        return false;
    cut->node = node;
    cut->axis = axis;
    cut->kind = CUT_PLAIN;
    for (size_t i = 0; i < node->input_count; i++)
        cut->inputs[i].axis = NO_AXIS;
    if (node_is_recurrent(node))
        return cut_recurrent(cut);
    for (size_t i = 1; i < node->output_count; i++)
        if (node->outputs[i]->use_count)
            return false;
    return (output_shape(cut)->dims[axis] > 1 || node_is(node, "Slice")) && apply_rule(cut);
}

bool cut_find_for_input(struct node *node, size_t index, int axis, struct node_cut *cut)
{
    for (int own = 0; node->output_count && own < node->outputs[0]->shape.rank; own++)
        if (cut_find(node, own, cut) && cut->inputs[index].axis == axis)
            return true;
    return false;
}

static int64_t clamp(int64_t value, int64_t limit)
{
    return value < 0 ? 0 : value > limit ? limit : value;
}

/* How many of 0, step, 2 step... lie below `bound`. */
static int64_t steps_below(int64_t bound, int64_t step)
{
    return bound <= 0 ? 0 : (bound - 1) / step + 1;
}

struct axis_span cut_reads(const struct node_cut *cut, size_t index, struct axis_span output)
{
    const struct reach *reach = &cut->inputs[index];
    int64_t length = input_shape(cut, index)->dims[reach->axis];
    int64_t start = reach->first + output.start * reach->stride;
    int64_t end = reach->first + (output.end - 1) * reach->stride + reach->extent;
    return (struct axis_span){clamp(start / reach->unit, length),
                              clamp(steps_below(end, reach->unit), length)};
}

struct axis_span cut_readers(const struct node_cut *cut, size_t index, struct axis_span input)
{
    const struct reach *reach = &cut->inputs[index];
    int64_t length = output_shape(cut)->dims[cut->axis];
    int64_t start = input.start * reach->unit - reach->first - reach->extent + 1;
    int64_t end = input.end * reach->unit - reach->first;
    return (struct axis_span){clamp(steps_below(start, reach->stride), length),
                              clamp(steps_below(end, reach->stride), length)};
}
