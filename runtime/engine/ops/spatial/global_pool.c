/* Pooling of whole planes. */
#include "engine/kernels/convolution/convolution.h"
#include "engine/ops/element.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>

struct global_params {
    enum pool_kind kind;
    size_t plane_size;
    double power;
};

int node_power(const struct node *node, double *power, struct error *error)
{
    /* It was a float in the first opset. */
    *power = node_float(node, "p", (float)node_int(node, "p", 2));
    return *power > 0 ? 0 : fail(error, -EINVAL, "p is %g, but must be above 0", *power);
}

static int tuned_run(const struct op_call *call)
{
    const struct global_params *params = call->params;
    const struct pool_kernels *kernels = ISA_TABLE(pool_kernels);
    (params->kind == POOL_MAX ? kernels->maxima : kernels->means)(
        call->outputs[0]->data, call->inputs[0]->data, call->outputs[0]->count, params->plane_size);
    return 0;
}

static double pool_plane(const struct global_params *params, const struct tensor *input,
                         size_t first)
{
    double result = params->kind == POOL_MAX ? -INFINITY : 0;
    for (size_t i = first; i < first + params->plane_size; i++) {
        double x = element_get(input, i);
        if (params->kind == POOL_MAX)
            result = x > result || isnan(x) ? x : result;
        else
            result += params->kind == POOL_LP ? norm_term(x, params->power) : x;
    }
    if (params->kind == POOL_AVERAGE)
        return result / (double)params->plane_size;
    return params->kind == POOL_LP ? norm_of_total(result, params->power) : result;
}

static int plain_run(const struct op_call *call)
{
    const struct global_params *params = call->params;
    for (size_t plane = 0; plane < call->outputs[0]->count; plane++)
        element_set(call->outputs[0], plane,
                    pool_plane(params, call->inputs[0], plane * params->plane_size));
    return 0;
}

static ringside_shape pooled_shape(ringside_shape shape)
{
    for (int i = 2; i < shape.rank; i++)
        shape.dims[i] = 1;
    return shape;
}

static int global_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->shape = pooled_shape(node->inputs[0]->shape);
    return 0;
}

static int global_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0];
    if (input->shape.rank < 2)
        return fail(prepare->error, -EINVAL, "the input is %s, not [batch, channels, ...]",
                    shape_text(&input->shape).text);
    struct global_params *params = prepare->params;
    params->kind = prepare->node->op->variant;
    params->plane_size = shape_product(&input->shape, 2, input->shape.rank);
    bool tuned = input->type == RINGSIDE_FLOAT32 && params->kind != POOL_LP;
    prepare->run = tuned ? tuned_run : plain_run;
    ringside_shape shape = pooled_shape(input->shape);
    int status = node_power(prepare->node, &params->power, prepare->error);
    return status < 0 ? status : op_output(prepare, 0, &shape);
}

#define GLOBAL_POOLING                                                                             \
    .since = 1, .inputs = "T", .outputs = "T", .types = TYPES_FLOAT,                               \
    .params_size = sizeof(struct global_params), .infer = global_infer, .prepare = global_prepare

const struct op global_pool_ops[] = {
    {.name = "GlobalAveragePool", .version = 22, .variant = POOL_AVERAGE, GLOBAL_POOLING},
    {.name = "GlobalLpPool",
     .version = 22,
     .attributes = "p:f p:i",
     .variant = POOL_LP,
     GLOBAL_POOLING},
    {.name = "GlobalMaxPool", .version = 22, .variant = POOL_MAX, GLOBAL_POOLING},
    {0},
};
