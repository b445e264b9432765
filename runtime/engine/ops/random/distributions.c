/* RandomUniform, RandomNormal, their Like forms, Bernoulli and Multinomial. */
#include "engine/ops/dense/elements.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/movement/shape_query.h"
#include "engine/ops/random/random.h"

#include <math.h>

enum { DRAW_UNIFORM, DRAW_NORMAL };

/* A draw is offset + scale * the standard one. */
struct distribution {
    double offset, scale;
};

static uint64_t stream_of(const struct op_call *call)
{
    return *(const uint64_t *)call->inputs[0]->data;
}

static int uniform_run(const struct op_call *call)
{
    const struct distribution range = *(const struct distribution *)call->params;
    const struct tensor *output = call->outputs[0];
    uint64_t stream = stream_of(call);
    union wide draws[WIDE_BLOCK];
    for (size_t first = 0; first < output->count; first += WIDE_BLOCK) {
        size_t count = wide_block(output->count - first);
        for (size_t i = 0; i < count; i++)
            draws[i].real = range.offset + range.scale * random_fraction(stream, first + i);
        wide_store(output, first, draws, WIDE_REAL, count);

        /* Rounding can reach the upper end, which is excluded. */
        double end = range.offset + range.scale;
        wide_load(draws, output, first, 1, count);
        if (range.scale > 0 && wide_fold(REDUCE_MAX, draws, count) >= end)
            for (size_t i = 0; i < count; i++)
                if (draws[i].real >= end)
                    element_set(output, first + i, range.offset);
    }
    return 0;
}

/* By Box and Muller's method, which gives two at a time. */
static int normal_run(const struct op_call *call)
{
    const struct distribution *normal = call->params;
    const struct tensor *output = call->outputs[0];
    uint64_t stream = stream_of(call);
    bool is_wide = output->type == RINGSIDE_FLOAT64;
    for (size_t i = 0; i < output->count; i += 2) {
        double rest = 1 - random_fraction(stream, i);
        double radius =
            normal->scale * (is_wide ? sqrt(-2 * log(rest)) : sqrtf(-2 * logf((float)rest)));
        double angle = 2 * M_PI * random_fraction(stream, i + 1);
        double cosine = is_wide ? cos(angle) : cosf((float)angle);
        double sine = is_wide ? sin(angle) : sinf((float)angle);
        element_set(output, i, normal->offset + radius * cosine);
        if (i + 1 < output->count)
            element_set(output, i + 1, normal->offset + radius * sine);
    }
    return 0;
}

static int values_shape(const struct shape_query *query, ringside_shape *shape)
{
    return query_sizes(query, "sizes", 1, shape);
}

static int values_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->type = (ringside_type)node_int(node, "dtype", 0);
    return infer_by(node, values_shape);
}

static int values_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    bool is_normal = node_int(node, "distribution", 0) == DRAW_NORMAL;
    double low = node_float(node, "low", 0), high = node_float(node, "high", 1);
    *(struct distribution *)prepare->params =
        is_normal ? (struct distribution){node_float(node, "mean", 0), node_float(node, "scale", 1)}
                  : (struct distribution){low, high - low};
    prepare->run = is_normal ? normal_run : uniform_run;
    return prepare_by(prepare, values_shape);
}

/* Fills `sums` with the running sums of a row's weights, of which the greatest is 1. */
static int sum_weights(const struct op_call *call, size_t row, size_t classes, double *sums)
{
    union wide *weights = (union wide *)sums;
    if (classes) {
        wide_load(weights, call->inputs[1], row * classes, 1, classes);
        wide_adjust(weights, OPERATION_SUBTRACT, wide_fold(REDUCE_MAX, weights, classes), classes);
        wide_exponentiate(weights, classes);
    }
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sums[i] = sum += sums[i];
    if (sum >= 1)
        return 0;
    return fail(call->error, -EDOM,
                "row %zu of its log-probabilities has NaN, infinity or no possible class", row);
}

static size_t first_above(const double *sums, size_t count, double threshold)
{
    size_t first = 0, last = count - 1;
    while (first < last) {
        size_t middle = first + (last - first) / 2;
        if (sums[middle] > threshold)
            last = middle;
        else
            first = middle + 1;
    }
    return first;
}

static int classes_run(const struct op_call *call)
{
    const struct tensor *output = call->outputs[0];
    size_t rows = (size_t)output->shape.dims[0], samples = (size_t)output->shape.dims[1];
    size_t classes = (size_t)call->inputs[1]->shape.dims[1];
    double *sums = call->scratch;
    for (size_t row = 0; row < rows; row++) {
        int status = sum_weights(call, row, classes, sums);
        if (status < 0)
            return status;
        for (size_t i = row * samples; i < (row + 1) * samples; i++) {
            double threshold = sums[classes - 1] * random_fraction(stream_of(call), i);
            element_set(output, i, (double)first_above(sums, classes, threshold));
        }
    }
    return 0;
}

static int classes_shape(const struct shape_query *query, ringside_shape *shape)
{
    const ringside_shape *weights = query_shape(query, 1);
    if (weights->rank != 2)
        return fail(query->error, -EINVAL, "its input is %s, not [batch, classes]",
                    shape_text(weights).text);
    *shape = (ringside_shape){2, {weights->dims[0], node_int(query->node, "sample_size", 1)}};
    return 0;
}

static int classes_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->type = (ringside_type)node_int(node, "dtype", 0);
    return infer_by(node, classes_shape);
}

static int classes_prepare(struct op_prepare *prepare)
{
    prepare->run = classes_run;
    int status = prepare_by(prepare, classes_shape);
    if (status < 0)
        return status;
    size_t classes = (size_t)prepare->inputs[1]->shape.dims[1];
    return op_scratch(prepare, classes, sizeof(double), &(size_t){0});
}

/* A node of an internal operator over the node's stream and `operand`, with its attributes. */
static int insert_draw(struct node *node, const char *type, struct value *operand,
                       ringside_type result_type, struct value **result, struct error *error)
{
    struct value *stream;
    int status = insert_random_stream(node, &stream, error);
    if (status < 0)
        return status;
    *result = INSERT(node, type, stream, operand);
    node_copy_attributes(value_producer(*result), node);
    node_set_int(value_producer(*result), "dtype", result_type);
    node_set_int(value_producer(*result), "distribution", node->op->variant);
    return 0;
}

static int expand_values(struct node *node, struct error *error)
{
    struct value *like = node_input(node, 0), *values;
    ringside_type type;
    int status =
        elementwise_read_type(node, "dtype", like ? like->type : RINGSIDE_FLOAT32, &type, error);
    if (status < 0)
        return status;
    if (!(TYPE_BIT(type) & TYPES_FLOAT))
        return fail(error, -EINVAL, "it cannot draw %s; its dtype must be a floating-point type",
                    ringside_type_name(type));
    if (!like && !node_attribute(node, "shape"))
        return fail(error, -EINVAL, "it has no attribute \"shape\"");
    size_t rank;
    const int64_t *dims = node_ints(node, "shape", &rank);
    struct value *shape =
        like ? INSERT(node, "Shape", like) : graph_literal_ints(node->graph, dims, rank);
    status = insert_draw(node, "RandomValues", shape, type, &values, error);
    if (status == 0)
        value_replace(node->outputs[0], values);
    return status;
}

/* In float64, so that a tiny probability is honoured too. */
static int expand_bernoulli(struct node *node, struct error *error)
{
    struct value *probabilities = node->inputs[0], *fractions;
    ringside_type type;
    int status = elementwise_read_type(node, "dtype", probabilities->type, &type, error);
    if (status == 0)
        status = insert_draw(node, "RandomValues", INSERT(node, "Shape", probabilities),
                             RINGSIDE_FLOAT64, &fractions, error);
    if (status < 0)
        return status;
    struct value *hits =
        INSERT(node, "Less", fractions, insert_cast(node, probabilities, RINGSIDE_FLOAT64));
    value_replace(node->outputs[0], insert_cast(node, hits, type));
    return 0;
}

static int expand_multinomial(struct node *node, struct error *error)
{
    int64_t type = node_int(node, "dtype", RINGSIDE_INT32);
    if (type != RINGSIDE_INT32 && type != RINGSIDE_INT64)
        return fail(error, -EINVAL, "its dtype must be int32 or int64");
    if (node_int(node, "sample_size", 1) < 0)
        return fail(error, -EINVAL, "its sample_size cannot be negative");
    struct value *classes;
    int status =
        insert_draw(node, "RandomClasses", node->inputs[0], (ringside_type)type, &classes, error);
    if (status == 0)
        value_replace(node->outputs[0], classes);
    return status;
}

#define DRAW .version = 22, .outputs = "A"
#define UNIFORM_ATTRIBUTES "dtype:i high:f low:f seed:f"
#define NORMAL_ATTRIBUTES "dtype:i mean:f scale:f seed:f"
#define UNIFORM DRAW, .since = 1, .variant = DRAW_UNIFORM, .expand = expand_values
#define NORMAL DRAW, .since = 1, .variant = DRAW_NORMAL, .expand = expand_values
#define OF_SHAPE .inputs = "", .types = TYPES_FLOAT
#define LIKE_INPUT .inputs = "T", .types = TYPES_ALL

const struct op distribution_ops[] = {
    {.name = "RandomUniform", UNIFORM, OF_SHAPE, .attributes = UNIFORM_ATTRIBUTES " shape:i"},
    {.name = "RandomUniformLike", UNIFORM, LIKE_INPUT, .attributes = UNIFORM_ATTRIBUTES},
    {.name = "RandomNormal", NORMAL, OF_SHAPE, .attributes = NORMAL_ATTRIBUTES " shape:i"},
    {.name = "RandomNormalLike", NORMAL, LIKE_INPUT, .attributes = NORMAL_ATTRIBUTES},
    {.name = "Bernoulli",
     DRAW,
     .since = 15,
     .attributes = "dtype:i seed:f",
     .inputs = "T",
     .types = TYPES_FLOAT,
     .variant = DRAW_UNIFORM,
     .expand = expand_bernoulli},
    {.name = "Multinomial",
     DRAW,
     .since = 7,
     .attributes = "dtype:i sample_size:i seed:f",
     .inputs = "T",
     .types = TYPES_FLOAT,
     .expand = expand_multinomial},
    {.name = "RandomValues",
     .domain = DOMAIN_INTERNAL,
     .inputs = "U L!",
     .outputs = "A",
     .params_size = sizeof(struct distribution),
     .infer = values_infer,
     .prepare = values_prepare},
    {.name = "RandomClasses",
     .domain = DOMAIN_INTERNAL,
     .inputs = "U T",
     .outputs = "A",
     .types = TYPES_FLOAT,
     .infer = classes_infer,
     .prepare = classes_prepare},
    {0},
};
