#include "engine/ops/attention/recognized.h"

#include "engine/ops/attention/family.h"
#include "engine/ops/cost.h"
#include "engine/ops/dense/matmul.h"

/* Counting from the last, 1; an axis that the shape lacks has one element. */
static size_t size_from_back(const ringside_shape *shape, int back)
{
    return back <= shape->rank ? (size_t)shape->dims[shape->rank - back] : 1;
}

struct head_layout head_layout_of(const struct strided_view *view)
{
    size_t strides[ATTENTION_AXES] = {0};
    for (int axis = 0; axis < view->shape.rank; axis++)
        strides[ATTENTION_AXES - view->shape.rank + axis] = view->strides[axis];
    return (struct head_layout){view->first, strides[0], strides[1], strides[2], strides[3]};
}

void attention_of_views(struct attention *attention, const struct attention_views *views,
                        double scale)
{
    memset(attention, 0, sizeof *attention);
    attention->batch = size_from_back(&views->y.shape, 4);
    attention->heads = size_from_back(&views->y.shape, 3);
    attention->queries = size_from_back(&views->y.shape, 2);
    attention->value_depth = size_from_back(&views->y.shape, 1);
    attention->mask_keys = attention->keys = size_from_back(&views->v.shape, 2);
    attention->depth = size_from_back(&views->q.shape, 1);
    attention->heads_per_key = 1;
    attention->left_window = attention->right_window = SIZE_MAX;
    attention->scale = scale;
    attention->q = head_layout_of(&views->q);
    attention->v = head_layout_of(&views->v);
    attention->mask = head_layout_of(&views->mask);
    attention->y = head_layout_of(&views->y);
    struct head_layout k = head_layout_of(&views->k);
    attention->k = k;
    attention->k.column = k.row;
    attention->k.row = attention->keys == 1 ? 1 : k.column;
}

static int fused_run(const struct op_call *call)
{
    const struct tensor *const *inputs = call->inputs;
    struct attention_operands operands = {
        .q = inputs[0], .k = inputs[1], .v = inputs[2], .mask = inputs[3], .y = call->outputs[0]};
    attention_run_heads(call, call->params, &operands);
    return 0;
}

static int fused_prepare(struct op_prepare *prepare)
{
    const struct fused_attention *fused = node_bytes(prepare->node, "plan", NULL);
    struct attention *attention = prepare->params;
    *attention = fused->attention;
    prepare->run = fused_run;
    int status = op_output(prepare, 0, &fused->shape);
    return status < 0 ? status : attention_reserve(prepare, attention);
}

static double fused_cost(const struct node *node)
{
    const struct fused_attention *fused = node_bytes(node, "plan", NULL);
    const struct attention *sizes = &fused->attention;
    return (double)(sizes->batch * sizes->heads * sizes->queries) * (double)sizes->keys *
           (double)(sizes->depth + sizes->value_depth);
}

/* The result of the two products, before it is transposed. Dimensions can be dynamic. */
static int product_shape(const struct dynamic_attention *plan, const ringside_shape *q,
                         const ringside_shape *k, const ringside_shape *v,
                         const ringside_shape *mask, ringside_shape *result, struct error *error)
{
    ringside_shape queries = shape_in_order(q, &plan->q), keys = shape_in_order(k, &plan->k);
    ringside_shape values = shape_in_order(v, &plan->v), batch, scores;
    int status = matmul_shape(&queries, &keys, &batch, &scores, error);
    if (status == 0 && mask)
        status = shape_broadcast(&scores, mask, &scores, error);
    return status < 0 ? status : matmul_shape(&scores, &values, &batch, result, error);
}

static int dynamic_infer(struct node *node, struct error *error)
{
    (void)error; /* prepare() reports shapes that do not fit, if the node ever runs */
    const struct dynamic_attention *plan = node_bytes(node, "plan", NULL);
    const struct value *mask = node_input(node, 3);
    ringside_shape result;
    if (product_shape(plan, &node->inputs[0]->shape, &node->inputs[1]->shape,
                      &node->inputs[2]->shape, mask ? &mask->shape : NULL, &result, NULL) == 0)
        node->outputs[0]->shape = shape_in_order(&result, &plan->y);
    return 0;
}

static int dynamic_prepare(struct op_prepare *prepare)
{
    const struct dynamic_attention *plan = node_bytes(prepare->node, "plan", NULL);
    const struct tensor *const *inputs = prepare->inputs, *mask = inputs[3];
    ringside_shape result;
    int status = product_shape(plan, &inputs[0]->shape, &inputs[1]->shape, &inputs[2]->shape,
                               mask ? &mask->shape : NULL, &result, prepare->error);
    if (status < 0)
        return status;
    ringside_shape output = shape_in_order(&result, &plan->y);
    status = op_output(prepare, 0, &output);
    if (status < 0)
        return status;
    struct attention_views views = {
        .q = view_in_order(&inputs[0]->shape, &plan->q),
        .k = view_in_order(&inputs[1]->shape, &plan->k),
        .v = view_in_order(&inputs[2]->shape, &plan->v),
        .y = view_before_order(&output, &plan->y),
    };
    if (mask)
        views.mask = view_of_shape(&mask->shape);
    attention_of_views(prepare->params, &views, plan->scale);
    prepare->run = fused_run;
    return attention_reserve(prepare, prepare->params);
}

static double dynamic_cost(const struct node *node)
{
    const struct dynamic_attention *plan = node_bytes(node, "plan", NULL);
    ringside_shape values = shape_in_order(&node->inputs[2]->shape, &plan->v);
    double value_depth = cost_dimension(node->inputs[2], -1);
    return cost_elements(node->outputs[0]) / value_depth * (double)size_from_back(&values, 2) *
           (cost_dimension(node->inputs[0], -1) + value_depth);
}

const struct op fused_attention_ops[] = {
    {.name = "FusedAttention",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "F F F F?",
     .outputs = "F",
     .params_size = sizeof(struct attention),
     .prepare = fused_prepare,
     .cost = fused_cost},
    {.name = "DynamicAttention",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "F F F F?",
     .outputs = "F",
     .params_size = sizeof(struct attention),
     .infer = dynamic_infer,
     .prepare = dynamic_prepare,
     .cost = dynamic_cost},
    {0},
};
