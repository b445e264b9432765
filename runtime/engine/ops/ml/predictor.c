#include "engine/ops/ml/predictor.h"

#include "base/half.h"
#include "base/text.h"
#include "engine/ops/element.h"
#include "engine/ops/elementwise/wide.h"
#include "engine/ops/ml/forest_layout.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Rows that a linear model scores in one product. */
#define LINEAR_ROWS 4

static int read_transform(const struct node *node, enum score_transform *transform,
                          struct error *error)
{
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    int64_t number = node_int(node, "post_transform", TRANSFORM_NONE);
    if (number < 0 || number > TRANSFORM_PROBIT)
        return fail(error, -EINVAL, "post_transform is %lld, not 0 to 4", (long long)number);
    int index;
    int status =
        parse_choice(node_string(node, "post_transform", names[number]), names, &index, error);
    if (status < 0)
        return fail_within(error, status, "post_transform");
    *transform = index;
    return 0;
}

int predictor_create(const struct node *node, const char *labels_name, struct predictor **result,
                     struct error *error)
{
    struct predictor *predictor = model_allocate(node->graph->model, 1, sizeof *predictor);
    if (!predictor)
        return fail_memory(error);
    *result = predictor;
    predictor->steepness = 1;
    if (node->op->variant == PREDICTOR_CLASSIFIER) {
        size_t strings;
        node_strings(node, "classlabels_strings", &strings);
        if (strings) /* the reader has replaced those of the model's own graph */
            return fail(error, -ENOTSUP, "classlabels_strings are not supported in a subgraph");
        predictor->labels = node_ints(node, labels_name, &predictor->label_count);
        if (!predictor->label_count)
            return fail(error, -EINVAL, "it has no %s", labels_name);
    }
    return read_transform(node, &predictor->transform, error);
}

int predictor_set_targets(struct predictor *predictor, int64_t count, struct error *error)
{
    if (count < 1 || count > TARGET_LIMIT)
        return fail(error, -EINVAL, "it has %lld targets or classes, not 1 to %d", (long long)count,
                    TARGET_LIMIT);
    predictor->target_count = count;
    return 0;
}

static int64_t declared_columns(const struct node *node)
{
    const struct predictor *booster = node_bytes(node, "predictor", NULL);
    if (node->op->variant == PREDICTOR_BOOSTER)
        return (int64_t)booster->target_count;
    bool linear = node_attribute(node, "coefficients");
    if (node->op->variant != PREDICTOR_CLASSIFIER)
        return linear ? node_int(node, "targets", 1) : node_int(node, "n_targets", -1);
    size_t count;
    node_ints(node, linear ? "classlabels_ints" : "classlabels_int64s", &count);
    return (int64_t)count;
}

void predictor_set_shapes(struct node *node, int64_t columns)
{
    const struct value *input = node->inputs[0];
    int64_t rows = input->shape.rank == 1  ? 1
                   : input->shape.rank > 1 ? input->shape.dims[0]
                                           : RINGSIDE_DYNAMIC;
    bool classifies = node->op->variant == PREDICTOR_CLASSIFIER;
    if (classifies)
        node->outputs[0]->shape = (ringside_shape){1, {rows}};
    struct value *scores = node_output(node, classifies);
    if (scores && columns > 0 && columns <= TARGET_LIMIT)
        scores->shape = (ringside_shape){2, {rows, columns}};
}

int predictor_infer(struct node *node, struct error *error)
{
    (void)error;
    predictor_set_shapes(node, declared_columns(node));
    if (node->op->variant == PREDICTOR_BOOSTER)
        node->outputs[0]->type = RINGSIDE_FLOAT64;
    return 0;
}

/* As a cast rounds where denormals are not flushed. */
static float round_to_float(double value)
{
    if (!(fabs(value) < FLT_MIN))
        return (float)value;
    return float_from_bits((uint32_t)rint(fabs(value) * 0x1p149) | (value < 0 ? 1u << 31 : 0));
}

static bool reads_doubles(const struct predictor *predictor, ringside_type type)
{
    return type == RINGSIDE_FLOAT64 && !predictor->rounds_features;
}

/* A row as float64 if the predictor reads that, and else as float32. */
static const void *row_of(const struct op_call *call, size_t row)
{
    const struct predictor_params *params = call->params;
    const struct predictor *predictor = params->predictor;
    const struct tensor *input = call->inputs[0];
    size_t first = row * params->features;
    if (input->type == RINGSIDE_FLOAT32 && !predictor->has_missing)
        return (const float *)input->data + first;
    if (reads_doubles(predictor, input->type))
        return (const double *)input->data + first;
    float *converted = (float *)((char *)call->scratch + params->row);
    uint32_t missing = float_key(float_to_bits(predictor->missing));
    for (size_t i = 0; i < params->features; i++) {
        float value = input->type == RINGSIDE_FLOAT32
                          ? ((const float *)input->data)[first + i]
                          : round_to_float(element_get(input, first + i));
        bool is_missing = predictor->has_missing && float_key(float_to_bits(value)) == missing;
        converted[i] = is_missing ? NAN : value;
    }
    return converted;
}

/* Turns a row's raw scores into its outputs. */
static void write_row(const struct op_call *call, size_t row, double *scores)
{
    const struct predictor *predictor = ((const struct predictor_params *)call->params)->predictor;
    const struct tensor *labels = predictor->labels ? call->outputs[0] : NULL;
    const struct tensor *output = call->outputs[predictor->labels != NULL];
    size_t columns = output ? (size_t)output->shape.dims[1] : 0;
    int64_t label = finish_scores(predictor, scores);
    if (labels)
        ((int64_t *)labels->data)[row] = label;
    for (size_t i = 0; i < columns; i++)
        element_set(output, row * columns + i, scores[i]);
}

static int linear_run(const struct op_call *call)
{
    const struct predictor_params *params = call->params;
    const struct predictor *predictor = params->predictor;
    char *scratch = call->scratch;
    double *scores = (double *)(scratch + params->scores),
           *sums = (double *)(scratch + params->sums);
    union wide *features = (union wide *)(scratch + params->row);
    size_t depth = params->features, targets = predictor->target_count;
    for (size_t first = 0; first < params->rows; first += LINEAR_ROWS) {
        size_t rows = params->rows - first < LINEAR_ROWS ? params->rows - first : LINEAR_ROWS;
        wide_load(features, call->inputs[0], first * depth, 1, rows * depth);
        wide_make_real(features, wide_kind_of(call->inputs[0]->type), rows * depth);
        ISA_TABLE(wide_products)
            ->multiply(&(struct wide_product){
                .rows = rows,
                .columns = targets,
                .depth = depth,
                .a = &features->real,
                .b = predictor->coefficients,
                .c = sums,
                .a_row_stride = depth,
                .a_depth_stride = 1,
                .b_depth_stride = 1,
                .b_column_stride = depth,
            });
        for (size_t row = 0; row < rows; row++)
            write_row(call, first + row,
                      memcpy(scores, sums + row * targets, targets * sizeof *sums));
    }
    return 0;
}

static int forest_run(const struct op_call *call)
{
    const struct predictor_params *params = call->params;
    const struct predictor *predictor = params->predictor;
    char *scratch = call->scratch;
    double *scores = (double *)(scratch + params->scores);
    bool *reached = (bool *)(scratch + params->reached);
    for (size_t row = 0; row < params->rows; row++) {
        const void *features = row_of(call, row);
        if (predictor->forest)
            forest_score(predictor->forest, features, scratch + params->keys, scores, reached);
        else
            oblivious_score(predictor->oblivious, features, (uint32_t *)(scratch + params->keys),
                            scores);
        write_row(call, row, scores);
    }
    return 0;
}

static int check_features(const struct predictor *predictor, const ringside_shape *shape,
                          struct error *error)
{
    if (shape->rank != 1 && shape->rank != 2)
        return fail(error, -EINVAL, "the input is %s, not [rows, features]",
                    shape_text(shape).text);
    size_t features = shape->dims[shape->rank - 1];
    size_t needed = predictor->forest      ? forest_features(predictor->forest)
                    : predictor->oblivious ? oblivious_features(predictor->oblivious)
                                           : predictor->feature_count;
    if (features < needed || (!predictor->forest && features != needed))
        return fail(error, -EINVAL, "the input has %zu features, but the model reads %zu", features,
                    needed);
    return 0;
}

int predictor_outputs(struct op_prepare *prepare, size_t rows, size_t columns)
{
    bool classifies = prepare->node->op->variant == PREDICTOR_CLASSIFIER;
    int status = classifies ? op_output(prepare, 0, &(ringside_shape){1, {rows}}) : 0;
    return status < 0 ? status
                      : op_output(prepare, classifies, &(ringside_shape){2, {rows, columns}});
}

int predictor_prepare(struct op_prepare *prepare)
{
    const struct predictor *predictor = prepare->state;
    const ringside_shape *shape = &prepare->inputs[0]->shape;
    int status = check_features(predictor, shape, prepare->error);
    if (status < 0)
        return status;
    struct predictor_params *params = prepare->params;
    params->predictor = predictor;
    params->rows = shape->rank == 2 ? shape->dims[0] : 1;
    params->features = shape->dims[shape->rank - 1];
    prepare->run = predictor->coefficients ? linear_run : forest_run;

    size_t columns = predictor->labels ? predictor->label_count : predictor->target_count;
    size_t key_bytes = predictor->forest      ? forest_scratch_bytes(predictor->forest)
                       : predictor->oblivious ? params->features * sizeof(uint32_t)
                                              : 0;
    status = op_scratch(prepare, columns, sizeof(double), &params->scores);
    if (status == 0)
        status = op_scratch(prepare, columns, sizeof(bool), &params->reached);
    size_t block_bytes = predictor->coefficients ? LINEAR_ROWS * sizeof(double) : 0;
    if (status == 0)
        status = op_scratch(prepare, params->features, block_bytes ? block_bytes : sizeof(float),
                            &params->row);
    if (status == 0)
        status = op_scratch(prepare, columns, block_bytes, &params->sums);
    if (status == 0)
        status = op_scratch(prepare, key_bytes, 1, &params->keys);
    return status < 0 ? status : predictor_outputs(prepare, params->rows, columns);
}
