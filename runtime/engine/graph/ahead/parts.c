/* The nodes that compute one part of a cut. */
#include "engine/graph/ahead/cut.h"
#include "engine/graph/ahead/recurrent.h"
#include "engine/graph/ahead/window.h"
#include "engine/ops/dense/quantized_matrix.h"
#include "engine/ops/movement/movement.h"
#include "engine/ops/quantized/quantized.h"
#include "engine/ops/spatial/sliding_window.h"

#include <string.h>

/* Of Concats within Concats that insert_span() looks through. */
#define MAX_NESTING 8

struct node *insert_copy_of(struct node *place, const struct node *node,
                            struct value *const *inputs, size_t input_count, size_t output_count)
{
    struct node *copy = graph_insert(place, node->type, inputs, input_count, output_count);
    if (copy) {
        copy->op = node->op;
        copy->opset = node->opset;
        copy->domain = node->domain;
    }
    node_copy_attributes(copy, node);
    return copy;
}

struct node *insert_clone(struct node *node, struct value *const *inputs, size_t input_count,
                          size_t output_count)
{
    return insert_copy_of(node, node, inputs, input_count, output_count);
}

struct value *insert_repacked(struct node *product, struct value *weights)
{
    return node_is(product, "IntegerConv") ? insert_packed_filters(product, weights, 1)
                                           : insert_packed_matrix(product, weights);
}

/* Quantized weights are cut as bytes, so that their product can still run on those. */
static struct value *insert_dequantized_span(struct node *place, const struct node *node, int axis,
                                             struct axis_span span)
{
    int rank = node->inputs[0]->shape.rank;
    bool cuts_scales = (node_int(node, "axis", 1) + rank) % rank == axis;
    struct value *inputs[3] = {insert_slice(place, node->inputs[0], axis, span.start, span.end)};
    for (size_t i = 1; i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
        if (cuts_scales && value_elements(inputs[i]) > 1) {
            inputs[i] = insert_reshape(place, inputs[i], &(ringside_shape){1, {RINGSIDE_DYNAMIC}});
            inputs[i] = insert_slice(place, inputs[i], 0, span.start, span.end);
        }
    }
    return node_output(insert_copy_of(place, node, inputs, node->input_count, 1), 0);
}

static struct value *take_span(struct node *place, struct value *value, int axis,
                               struct axis_span span, int nesting)
{
    if (span_length(span) == value->shape.dims[axis])
        return value;
    if (is_kept_along(value, axis) && span_length(span) > 0)
        return insert_kept_span(place, value, axis, span);
    if (value->is_constant && dequantizes_bytes(value->producer))
        return insert_dequantized_span(place, value->producer, axis, span);
    if (joined_axis(value) != axis || nesting == MAX_NESTING || span_length(span) == 0)
        return insert_slice(place, value, axis, span.start, span.end);
    const struct node *concat = value->producer;
    struct value *few[MAX_CUT_INPUTS], **parts = few;
    size_t count = 0;
    for (size_t i = 0; i < concat->input_count && span.end > 0; i++) {
        int64_t length = concat->inputs[i]->shape.dims[axis];
        struct axis_span own = {span.start > 0 ? span.start : 0,
                                span.end < length ? span.end : length};
        if (count == COUNT_OF(few) && parts == few) {
            if (!(parts = model_allocate(place->graph->model, concat->input_count, sizeof *parts)))
                return NULL;
            memcpy(parts, few, sizeof few);
        }
        if (span_length(own) > 0)
            parts[count++] = take_span(place, concat->inputs[i], axis, own, nesting + 1);
        span = (struct axis_span){span.start - length, span.end - length};
    }
    return insert_concat(place, parts, count, axis);
}

struct value *insert_span(struct node *place, struct value *value, int axis, struct axis_span span)
{
    return take_span(place, value, axis, span, 0);
}

static struct value *insert_read(const struct node_cut *cut, size_t index, struct axis_span span)
{
    struct value *input = cut->node->inputs[index];
    int axis = cut->inputs[index].axis;
    return axis == NO_AXIS ? input
                           : insert_span(cut->node, input, axis, cut_reads(cut, index, span));
}

static struct node *insert_on_reads(const struct node_cut *cut, struct axis_span span)
{
    struct value *inputs[MAX_CUT_INPUTS] = {0};
    for (size_t i = 0; i < cut->node->input_count; i++)
        inputs[i] = insert_read(cut, i, span);
    if (cut->kind == CUT_RECURRENT)
        inputs[RECURRENT_LENGTHS_INPUT] = NULL;
    if (node_is_integer_product(cut->node) && cut->inputs[PRODUCT_B].axis != NO_AXIS)
        inputs[PRODUCT_PACKED] = insert_repacked(cut->node, inputs[PRODUCT_B]);
    return insert_clone(cut->node, inputs, cut->node->input_count, 1);
}

/* What lies before and after `read` of the positions that the span reaches. */
static void find_padding(const struct node_cut *cut, struct axis_span span, struct axis_span read,
                         int64_t *before, int64_t *after)
{
    const struct reach *reach = &cut->inputs[0];
    *before = read.start - (reach->first + span.start * reach->stride);
    *after = reach->first + (span.end - 1) * reach->stride + reach->extent - read.end;
}

static void set_sliding_pads(const struct node_cut *cut, struct axis_span span, struct node *part)
{
    const struct node *node = cut->node;
    struct sliding_window window;
    if (window_resolve(&window, node, &node->inputs[0]->shape,
                       node_input(node, 1) ? &node->inputs[1]->shape : NULL, false, NULL) < 0)
        return;
    int64_t pads[2 * WINDOW_MAX_RANK];
    for (int i = 0; i < window.rank; i++) {
        pads[i] = -window.axes[i].first;
        pads[window.rank + i] = window.end_pads[i];
    }
    find_padding(cut, span, cut_reads(cut, 0, span), &pads[cut->axis - 2],
                 &pads[window.rank + cut->axis - 2]);
    node_set_ints(part, "pads", pads, 2 * (size_t)window.rank);
    node_set_string(part, "auto_pad", "NOTSET");
}

/* `is_causal` counts queries from 0, so those that start later need their mask spelt out. */
static struct value *insert_causal_part(const struct node_cut *cut, struct axis_span span)
{
    struct node *node = cut->node;
    struct value *inputs[] = {insert_read(cut, 0, span), insert_read(cut, 1, span),
                              insert_read(cut, 2, span), NULL};
    if (span.start > 0 && span_length(span) > 1) {
        ringside_shape shape = {2, {span_length(span), span.end}};
        char *sees = model_allocate(node->graph->model, shape_product(&shape, 0, 2), 1);
        if (!sees)
            return NULL;
        for (int64_t query = span.start; query < span.end; query++)
            memset(sees + (query - span.start) * span.end, 1, (size_t)query + 1);
        inputs[3] = graph_literal(node->graph, RINGSIDE_BOOL, &shape, sees);
    }
    struct node *part = insert_clone(node, inputs, COUNT_OF(inputs), 1);
    node_set_int(part, "is_causal", span.start == 0);
    return node_output(part, 0);
}

static struct value *insert_reshaped_part(const struct node_cut *cut, struct axis_span span)
{
    const struct reach *reach = &cut->inputs[0];
    ringside_shape shape = cut->node->outputs[0]->shape;
    shape.dims[cut->axis] = span_length(span);
    struct axis_span read = cut_reads(cut, 0, span);
    struct value *part = insert_read(cut, 0, span);
    int64_t size = span_length(span) * reach->stride;
    if (size != span_length(read) * reach->unit) {
        ringside_shape flat = {
            2, {(int64_t)shape_product(&shape, 0, cut->axis), span_length(read) * reach->unit}};
        int64_t start = span.start * reach->stride - read.start * reach->unit;
        part = insert_reshape(cut->node, part, &flat);
        part = insert_slice(cut->node, part, 1, start, start + size);
    }
    return insert_reshape(cut->node, part, &shape);
}

struct value *insert_slice_of(const struct node_cut *cut, struct value *read)
{
    struct slice_bounds bounds;
    if (read_slice_bounds(&(struct shape_query){.node = cut->node}, &bounds) < 0)
        return NULL;
    size_t count = bounds.axes.count;
    if (count == 1 && bounds.steps.values[0] == 1)
        return read;
    for (size_t i = 0; i < count; i++) {
        if (bounds.axes.values[i] == cut->axis) {
            bounds.starts.values[i] = 0;
            bounds.ends.values[i] = INT64_MAX;
        }
    }
    struct graph *graph = cut->node->graph;
    return INSERT(cut->node, "Slice", read, graph_literal_ints(graph, bounds.starts.values, count),
                  graph_literal_ints(graph, bounds.ends.values, count),
                  graph_literal_ints(graph, bounds.axes.values, count),
                  graph_literal_ints(graph, bounds.steps.values, count));
}

static struct value *insert_padded_part(const struct node_cut *cut, struct axis_span span)
{
    struct node *node = cut->node;
    int rank = node->inputs[0]->shape.rank;
    int64_t amounts[2 * RINGSIDE_MAX_RANK];
    if (!read_constant_pads(node, amounts))
        return NULL;
    struct axis_span read = cut_reads(cut, 0, span);
    bool is_all_padding = span_length(read) == 0;
    if (is_all_padding) {
        read = (struct axis_span){0, 1};
        amounts[cut->axis] = span_length(span);
        amounts[rank + cut->axis] = 0;
    } else {
        find_padding(cut, span, read, &amounts[cut->axis], &amounts[rank + cut->axis]);
    }
    struct value *part = insert_span(node, node->inputs[0], cut->axis, read);
    bool pads = false;
    for (int i = 0; i < 2 * rank; i++)
        pads |= amounts[i] != 0;
    if (pads)
        part = INSERT(node, "Pad", part, graph_literal_ints(node->graph, amounts, 2 * (size_t)rank),
                      node_input(node, 2));
    return is_all_padding ? insert_slice(node, part, cut->axis, 0, span_length(span)) : part;
}

struct value *insert_part(const struct node_cut *cut, struct axis_span span)
{
    switch (cut->kind) {
    case CUT_CAUSAL:
        return insert_causal_part(cut, span);
    case CUT_RESHAPE:
        return insert_reshaped_part(cut, span);
    case CUT_SLICE:
        return insert_slice_of(cut, insert_read(cut, 0, span));
    case CUT_CONCAT:
        return insert_span(cut->node, cut->node->outputs[0], cut->axis, span);
    case CUT_PAD:
        return insert_padded_part(cut, span);
    default:
        break;
    }
    struct node *part = insert_on_reads(cut, span);
    if (cut->kind == CUT_DEPTHWISE)
        node_set_int(part, "group", span_length(span));
    if (cut->kind == CUT_SLIDING)
        set_sliding_pads(cut, span, part);
    if (cut->kind != CUT_RECURRENT)
        return node_output(part, 0);
    int64_t first = cut_reads(cut, 0, span).start;
    return insert_slice(cut->node, node_output(part, 0), cut->axis, span.start - first,
                        span.end - first);
}
