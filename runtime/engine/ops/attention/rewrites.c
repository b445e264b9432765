/* Fuses MatMul(Softmax(MatMul(Q, K^T) * scale + mask), V). The transpositions that split the heads,
 * and the one that joins them, become strides. With static shapes, so do slices. */
#include "engine/ops/attention/family.h"
#include "engine/ops/attention/recognized.h"

#include <math.h>

/* If `value` is another of its shape times a fixed scalar: that other, with `scale` updated. */
static struct value *unscaled(struct value *value, double *scale)
{
    const struct node *node = value_producer(value);
    bool divides = node_is(node, "Div");
    if (!divides && !node_is(node, "Mul"))
        return NULL;
    size_t side = !divides && node->inputs[0]->is_constant;
    double factor;
    if (!shape_equal(&node->inputs[side]->shape, &value->shape) ||
        !value_read_scalar(node->inputs[1 - side], &factor))
        return NULL;
    double combined = divides ? *scale / factor : *scale * factor;
    if (!isnormal((float)combined)) /* zero and infinity do not commute with a sum */
        return NULL;
    *scale = combined;
    return node->inputs[side];
}

static bool is_contiguous(const struct strided_view *view, int back)
{
    int axis = view->shape.rank - back;
    return view->strides[axis] == 1 || view->shape.dims[axis] == 1;
}

/* Follows an operand back as far as it can still be read. `scale` is NULL if it cannot take one. */
static struct strided_view trace(struct value *value, bool can_be_transposed, double *scale)
{
    struct strided_view view = view_of_value(value);
    for (;;) {
        struct strided_view next = view;
        struct value *source = scale ? unscaled(view.source, scale) : NULL;
        if (source)
            next.source = source;
        else if (!view_step_back(&next) ||
                 !(is_contiguous(&next, 1) || (can_be_transposed && is_contiguous(&next, 2))))
            return view;
        view = next;
    }
}

/* The same for dynamic shapes, through one transposition at most. It must take its input's last
 * axis to that place, counted from the back. */
static struct value *trace_dynamic(struct value *value, int back, struct axis_order *order,
                                   double *scale)
{
    int last = value->shape.rank - 1;
    *order = order_kept();
    for (bool is_transposed = false;;) {
        const struct node *node = value_producer(value);
        struct value *source = scale ? unscaled(value, scale) : NULL;
        struct axis_order found;
        if (!source && !is_transposed && order_of_transpose(node, &found) &&
            found.axes[last + 1 - back] == last) {
            *order = found;
            source = node->inputs[0];
            is_transposed = true;
        }
        if (!source)
            return value;
        value = source;
    }
}

static bool has_heads(const struct value *value)
{
    return value->shape.rank >= 2 && value->shape.rank <= ATTENTION_AXES;
}

/* The MatMul that `scores` is a multiple of, if nothing else uses what lies between. */
static struct node *scaled_product(struct value *scores, double *scale)
{
    while (scores && value_sole_user(scores) && !node_is(value_producer(scores), "MatMul"))
        scores = unscaled(scores, scale);
    return scores ? value_sole_producer(scores, "MatMul") : NULL;
}

static struct node *masked_product(struct value *scores, struct value **mask, double *scale)
{
    const struct node *sum = value_sole_producer(scores, "Add");
    *mask = NULL;
    *scale = 1;
    if (!sum)
        return scaled_product(scores, scale);
    for (size_t side = 0; side < 2; side++) {
        *mask = sum->inputs[1 - side];
        *scale = 1;
        struct node *product = scaled_product(sum->inputs[side], scale);
        if (product && (*mask)->shape.rank >= 0)
            return product;
    }
    return NULL;
}

static bool is_along_last_axis(const struct node *softmax)
{
    int64_t axis = node_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
    return axis == -1 || axis == softmax->inputs[0]->shape.rank - 1;
}

static void replace_with_fused(struct node *node, struct value *const *inputs,
                               struct fused_attention *fused)
{
    fused->shape = node->outputs[0]->shape;
    struct node *replacement = graph_insert(node, "FusedAttention", inputs, 4, 1);
    node_set_bytes(replacement, "plan", fused, sizeof *fused);
    value_replace(node->outputs[0], node_output(replacement, 0));
}

static void replace_with_dynamic(struct node *node, struct value *const *inputs,
                                 const struct dynamic_attention *plan)
{
    struct node *replacement = graph_insert(node, "DynamicAttention", inputs, 4, 1);
    node_set_bytes(replacement, "plan", plan, sizeof *plan);
    value_replace(node->outputs[0], node_output(replacement, 0));
}

static void fuse_static(struct node *node, const struct node *product, struct value *mask,
                        double scale)
{
    struct attention_views views = {.y = view_of_value(node->outputs[0])};
    views.q = trace(product->inputs[0], false, &scale);
    views.k = trace(product->inputs[1], true, &scale);
    views.v = trace(node->inputs[1], false, NULL);
    if (mask)
        views.mask = view_of_value(mask);
    struct fused_attention fused;
    memset(&fused, 0, sizeof fused);
    attention_of_views(&fused.attention, &views, scale);
    replace_with_fused(
        node, (struct value *[]){views.q.source, views.k.source, views.v.source, mask}, &fused);
}

static void fuse_dynamic(struct node *node, const struct node *product, struct value *mask,
                         double scale)
{
    struct dynamic_attention plan = {.y = order_kept(), .scale = scale};
    struct value *inputs[] = {[3] = mask};
    inputs[0] = trace_dynamic(product->inputs[0], 1, &plan.q, &plan.scale);
    inputs[1] = trace_dynamic(product->inputs[1], 2, &plan.k, &plan.scale);
    inputs[2] = trace_dynamic(node->inputs[1], 1, &plan.v, NULL);
    replace_with_dynamic(node, inputs, &plan);
}

int recognize_attention(struct node *node, struct error *error)
{
    (void)error;
    struct value *y = node->outputs[0], *mask;
    struct node *softmax = value_sole_producer(node->inputs[0], "Softmax");
    if (!softmax || y->type != RINGSIDE_FLOAT32 || !has_heads(y) || !has_heads(node->inputs[0]) ||
        !has_heads(node->inputs[1]) || !is_along_last_axis(softmax))
        return 0;
    double scale;
    struct node *product = masked_product(softmax->inputs[0], &mask, &scale);
    if (!product || !has_heads(product->inputs[0]) || !has_heads(product->inputs[1]))
        return 0;
    if (value_elements(y) && value_elements(node->inputs[1]) &&
        value_elements(product->inputs[0]) && value_elements(product->inputs[1]) &&
        (!mask || value_elements(mask)) &&
        shape_equal(&product->outputs[0]->shape, &softmax->inputs[0]->shape))
        fuse_static(node, product, mask, scale);
    else
        fuse_dynamic(node, product, mask, scale);
    return 0;
}

/* Once a transposition is fused, the output's axes are no longer those of the heads. */
int fuse_attention_transpose(struct node *node, struct error *error)
{
    (void)error;
    const struct node *dynamic = value_sole_producer(node->inputs[0], "DynamicAttention");
    const struct node *producer = value_sole_producer(node->inputs[0], "FusedAttention");
    int last = node->inputs[0]->shape.rank - 1;
    struct axis_order order, kept = order_kept();
    if ((!dynamic && !producer) || !order_of_transpose(node, &order) || order.axes[last] != last)
        return 0;
    if (dynamic) {
        struct dynamic_attention plan;
        memcpy(&plan, node_bytes(dynamic, "plan", NULL), sizeof plan);
        if (memcmp(&plan.y, &kept, sizeof kept) != 0)
            return 0;
        plan.y = order;
        replace_with_dynamic(node, dynamic->inputs, &plan);
        return 0;
    }
    struct fused_attention fused;
    memcpy(&fused, node_bytes(producer, "plan", NULL), sizeof fused);
    if (fused.is_transposed)
        return 0;
    struct strided_view moved = view_before_order(&node->outputs[0]->shape, &order);
    fused.attention.y = head_layout_of(&moved);
    fused.is_transposed = true;
    replace_with_fused(node, producer->inputs, &fused);
    return 0;
}
