/* What comes before an integer product: packing its weights, and DynamicQuantizeLinear. */
#include "engine/ops/quantized/quantized.h"

enum { PACK_MATRIX, PACK_FILTERS };

struct byte_packing {
    size_t count;
    struct integer_packing each;
};

int check_bytes(const struct node *node, size_t index, struct error *error)
{
    ringside_type type = node->inputs[index]->type;
    if (!(TYPE_BIT(type) & TYPES_BYTE))
        return fail(error, -EINVAL, "input %zu is %s; it must be int8 or uint8", index,
                    ringside_type_name(type));
    return 0;
}

static int pack_run(const struct op_call *call)
{
    const struct byte_packing *packing = call->params;
    const struct integer_packing *each = &packing->each;
    for (size_t i = 0; i < packing->count; i++)
        integer_pack(each,
                     (uint8_t *)call->outputs[0]->data +
                         i * integer_packed_bytes(each->depth, each->columns),
                     (const uint8_t *)call->inputs[0]->data + i * each->depth * each->columns);
    return 0;
}

static int pack_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->type = RINGSIDE_UINT8;
    return 0;
}

static struct byte_packing plan_matrices(const ringside_shape *shape)
{
    int axis = shape->rank < 2 ? 0 : shape->rank - 2;
    size_t depth = shape->rank ? (size_t)shape->dims[axis] : 1;
    size_t columns = shape_product(shape, axis + 1, shape->rank);
    return (struct byte_packing){shape_product(shape, 0, axis),
                                 {.depth = depth,
                                  .columns = columns,
                                  .depth_stride = columns,
                                  .column_stride = 1,
                                  .taps = 1}};
}

static struct byte_packing plan_filters(const ringside_shape *shape, int64_t groups)
{
    if (shape->rank < 2 || groups < 1 || shape->dims[0] % groups != 0)
        return (struct byte_packing){0};
    size_t depth = shape_product(shape, 1, shape->rank),
           taps = shape_product(shape, 2, shape->rank);
    if (shape->dims[0] == groups && shape->dims[1] == 1)
        groups = 1;
    size_t columns = (size_t)(shape->dims[0] / groups);
    return (struct byte_packing){(size_t)groups,
                                 {.depth = depth,
                                  .columns = columns,
                                  .depth_stride = taps,
                                  .column_stride = depth,
                                  .taps = taps}};
}

/* A shape that does not fit is left for the product to report. */
static int pack_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0];
    struct byte_packing *packing = prepare->params;
    *packing = prepare->node->op->variant == PACK_FILTERS
                   ? plan_filters(&input->shape, node_int(prepare->node, "group", 1))
                   : plan_matrices(&input->shape);
    packing->each.flip = flip_of(input->type);
    packing->each.is_kept = prepare->node->inputs[0]->is_constant;
    prepare->run = pack_run;
    ringside_shape packed = {3,
                             {(int64_t)packing->count,
                              (int64_t)integer_panels(packing->each.columns),
                              (int64_t)integer_panel_bytes(packing->each.depth)}};
    return op_output(prepare, 0, &packed);
}

struct value *insert_packed_matrix(struct node *place, struct value *matrix)
{
    return INSERT(place, "PackByteMatrix", matrix);
}

struct value *insert_packed_filters(struct node *place, struct value *filters, int64_t groups)
{
    struct value *packed = INSERT(place, "PackByteFilters", filters);
    node_set_int(value_producer(packed), "group", groups);
    return packed;
}

static int fit_run(const struct op_call *call)
{
    struct byte_scale range =
        ISA_TABLE(integer_kernels)->fit(call->inputs[0]->data, call->inputs[0]->count);
    *(float *)call->outputs[0]->data = range.scale;
    *(uint8_t *)call->outputs[1]->data = (uint8_t)range.zero;
    return 0;
}

static int fit_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[1]->type = RINGSIDE_UINT8;
    node->outputs[0]->shape = node->outputs[1]->shape = (ringside_shape){0};
    return 0;
}

static int fit_prepare(struct op_prepare *prepare)
{
    prepare->run = fit_run;
    int status = op_output(prepare, 0, &(ringside_shape){0});
    return status < 0 ? status : op_output(prepare, 1, &(ringside_shape){0});
}

static int expand_dynamic_quantize(struct node *node, struct error *error)
{
    (void)error;
    struct node *fit = graph_insert(node, "FitByteScale", node->inputs, 1, 2);
    struct value *scale = node_output(fit, 0), *zero = node_output(fit, 1);
    value_replace(node->outputs[0], INSERT(node, "QuantizeLinear", node->inputs[0], scale, zero));
    value_replace(node->outputs[1], scale);
    value_replace(node->outputs[2], zero);
    return 0;
}

#define PACKING                                                                                    \
    .domain = DOMAIN_INTERNAL, .inputs = "T", .outputs = "A", .types = TYPES_BYTE,                 \
    .params_size = sizeof(struct byte_packing), .infer = pack_infer, .prepare = pack_prepare

const struct op byte_ops[] = {
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .version = 11,
     .inputs = "T",
     .outputs = "A F A",
     .types = TYPES_FLOAT32,
     .expand = expand_dynamic_quantize},
    {.name = "FitByteScale",
     .domain = DOMAIN_INTERNAL,
     .inputs = "F",
     .outputs = "F A",
     .infer = fit_infer,
     .prepare = fit_prepare},
    {.name = "PackByteMatrix", .variant = PACK_MATRIX, PACKING},
    {.name = "PackByteFilters", .variant = PACK_FILTERS, PACKING},
    {0},
};
