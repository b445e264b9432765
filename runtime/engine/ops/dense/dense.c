#include "engine/ops/dense/dense.h"

#include "engine/kernels/matrix/matrix.h"
#include "engine/ops/batch.h"
#include "engine/ops/dense/elements.h"
#include "engine/ops/dense/family.h"
#include "engine/ops/dense/strided_view.h"
#include "engine/ops/share.h"

enum { INPUT, PACKED, BIAS, ADDEND, SCALE, SHIFT };

/* From where it pays to look for zeros; those that ReLU leaves also need that many weights. */
#define SKIPPING_COLUMNS 48
#define SKIPPING_BYTES ((size_t)32 << 10)

/* Weights of which a typical L2 cache loses some from one run to the next. That starts well below
 * its size, since pages do not spread evenly over its sets. */
#define ALTERNATING_BYTES ((size_t)256 << 10)

/* What to expect of an input, by what made it. */
enum zeros { ZEROS_FEW, ZEROS_HALF, ZEROS_MOST };

struct dense_params {
    struct matrix_product product;
    unsigned threads;
};

struct pack {
    size_t count, depth, columns, floats;
    bool transposed;
};

static int pack_run(const struct op_call *call)
{
    const struct pack *pack = call->params;
    for (size_t i = 0; i < pack->count; i++)
        matrix_pack((float *)call->outputs[0]->data + i * pack->floats,
                    floats_of(call->inputs[0]) + i * pack->depth * pack->columns, pack->depth,
                    pack->columns, pack->transposed ? 1 : pack->columns,
                    pack->transposed ? pack->depth : 1);
    return 0;
}

static int pack_prepare(struct op_prepare *prepare)
{
    struct pack *pack = prepare->params;
    ringside_shape shape = prepare->inputs[0]->shape;
    int first = shape.rank - 2;
    pack->transposed = node_int(prepare->node, "transposed", 0);
    pack->count = shape_product(&shape, 0, first);
    pack->depth = (size_t)shape.dims[first + pack->transposed];
    pack->columns = (size_t)shape.dims[first + !pack->transposed];
    pack->floats = matrix_packed_floats(pack->depth, pack->columns);
    shape.rank--;
    shape.dims[first] = (int64_t)pack->floats;
    prepare->run = pack_run;
    return op_output(prepare, 0, &shape);
}

struct value *insert_pack(struct node *place, struct value *weights, bool transposed)
{
    struct value *packed = INSERT(place, "PackMatrix", weights);
    node_set_int(value_producer(packed), "transposed", transposed);
    return packed;
}

static enum zeros zeros_of(const struct value *input)
{
    const struct node *node = value_producer(input);
    while (keeps_element_order(node))
        node = value_producer(node->inputs[0]);
    if (node_is(node, "OneHot") ||
        (node_is(node, "Cast") && node_is(value_producer(node->inputs[0]), "Equal")))
        return ZEROS_MOST;
    if (node_is(node, "Relu") ||
        (node_is(node, "Dense") && dense_layer_of(node).activation.kind == ACTIVATION_RELU))
        return ZEROS_HALF;
    return ZEROS_FEW;
}

struct value *insert_dense(struct node *place, const struct dense_layer *layer)
{
    if (!layer->weights)
        return NULL;
    return insert_packed_dense(place, layer, insert_pack(place, layer->weights, layer->transposed));
}

struct value *insert_packed_dense(struct node *place, const struct dense_layer *layer,
                                  struct value *packed)
{
    if (!packed)
        return NULL;
    const int64_t *sizes = layer->weights->shape.dims;
    struct value *result = INSERT(place, "Dense", layer->input, packed, layer->bias, layer->addend,
                                  layer->scale, layer->shift);
    struct node *node = value_producer(result);
    node_set_int(node, "depth", sizes[layer->transposed]);
    node_set_int(node, "columns", sizes[!layer->transposed]);
    node_set_int(node, "layout", node_int(packed->producer, "layout", MATRIX_PACKED));
    node_set_int(node, "zeros", zeros_of(layer->input));
    node_set_bytes(node, "activation", &layer->activation, sizeof layer->activation);
    return result;
}

struct dense_layer dense_layer_of(const struct node *node)
{
    const struct node *pack = value_producer(node->inputs[PACKED]);
    return (struct dense_layer){
        .input = node->inputs[INPUT],
        .weights = pack->inputs[0],
        .transposed = node_int(pack, "transposed", 0),
        .bias = node_input(node, BIAS),
        .scale = node_input(node, SCALE),
        .shift = node_input(node, SHIFT),
        .addend = node_input(node, ADDEND),
        .activation = *(const struct activation *)node_bytes(node, "activation", NULL),
    };
}

static int dense_infer(struct node *node, struct error *error)
{
    (void)error;
    ringside_shape shape = node->inputs[INPUT]->shape;
    if (shape.rank > 0) {
        shape.dims[shape.rank - 1] = node_int(node, "columns", 0);
        node->outputs[0]->shape = shape;
    }
    return 0;
}

/* The params belong to one instance. A copy would stall on the stores that precede it. */
static inline const struct matrix_product *product_of(const struct op_call *call)
{
    struct matrix_product *product = &((struct dense_params *)call->params)->product;
    product->a = call->inputs[INPUT]->data;
    product->b = call->inputs[PACKED]->data;
    product->c = call->outputs[0]->data;
    product->column_bias = floats_of(call->inputs[BIAS]);
    product->column_scale = floats_of(call->inputs[SCALE]);
    product->column_shift = floats_of(call->inputs[SHIFT]);
    product->addend = floats_of(call->inputs[ADDEND]);
    return product;
}

static int dense_run(const struct op_call *call)
{
    share_product(product_of(call), ((const struct dense_params *)call->params)->threads);
    return 0;
}

static bool dense_resume(struct op_batch *batch)
{
    struct matrix_product products[MATRIX_MAX_BATCH];
    for (size_t key = 0; key < batch->count; key++)
        products[key] = *product_of(batch->call(batch, key));
    return batch_multiply(batch, products, 0, 1);
}

static int dense_alternating_run(const struct op_call *call)
{
    struct matrix_product *product = &((struct dense_params *)call->params)->product;
    product->backwards = !product->backwards;
    return dense_run(call);
}

static int dense_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    int64_t depth = node_int(node, "depth", 0), columns = node_int(node, "columns", 0);
    ringside_shape shape = prepare->inputs[INPUT]->shape;
    if (shape.rank == 0 || shape.dims[shape.rank - 1] != depth)
        return fail(prepare->error, -EINVAL,
                    "its input is %s, but its weights need a last dimension of %lld",
                    shape_text(&shape).text, (long long)depth);
    shape.dims[shape.rank - 1] = columns;
    size_t rows = shape_product(&shape, 0, shape.rank - 1);
    size_t weight_bytes = tensor_bytes(prepare->inputs[PACKED]);
    enum zeros zeros = (enum zeros)node_int(node, "zeros", ZEROS_FEW);
    bool enough_zeros =
        zeros == ZEROS_MOST || (zeros == ZEROS_HALF && rows == 1 && weight_bytes >= SKIPPING_BYTES);
    struct dense_params *params = prepare->params;
    params->threads = share_threads(prepare);
    params->product = (struct matrix_product){
        .rows = rows,
        .columns = (size_t)columns,
        .depth = (size_t)depth,
        .a_stride = (size_t)depth,
        .c_stride = (size_t)columns,
        .addend_stride = (size_t)columns,
        .b_layout = (enum matrix_layout)node_int(node, "layout", MATRIX_PACKED),
        .activation = *(const struct activation *)node_bytes(node, "activation", NULL),
        .has_many_zeros = columns >= SKIPPING_COLUMNS && enough_zeros,
    };
    prepare->run =
        rows == 1 && weight_bytes >= ALTERNATING_BYTES ? dense_alternating_run : dense_run;
    prepare->resume = rows == 1 ? dense_resume : NULL;
    return op_output(prepare, 0, &shape);
}

static double dense_cost(const struct node *node)
{
    return cost_elements(node->outputs[0]) * cost_dimension(node->inputs[INPUT], -1);
}

const struct op dense_ops[] = {
    {.name = "PackMatrix",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "F",
     .outputs = "F",
     .params_size = sizeof(struct pack),
     .prepare = pack_prepare},
    {.name = "Dense",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "F F F? F? F? F?",
     .outputs = "F",
     .params_size = sizeof(struct dense_params),
     .infer = dense_infer,
     .prepare = dense_prepare,
     .cost = dense_cost},
    {0},
};
