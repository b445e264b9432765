/* Scaler, Normalizer, Imputer, Binarizer and ArrayFeatureExtractor. */
#include "base/text.h"
#include "engine/ops/element.h"
#include "engine/ops/elementwise/wide.h"
#include "engine/ops/ml/ml.h"
#include "engine/ops/movement/movement.h"

#include <math.h>
#include <string.h>

static size_t feature_count(const ringside_shape *shape)
{
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* One number for all features, or one for each. */
static int check_per_feature(const struct op_prepare *prepare, const char *name, size_t count)
{
    size_t features = feature_count(&prepare->inputs[0]->shape);
    if (count == 1 || count == features)
        return 0;
    return fail(prepare->error, -EINVAL, "%s has %zu entries for %zu features", name, count,
                features);
}

static int keep_shape(struct op_prepare *prepare, op_run *run)
{
    prepare->run = run;
    return op_output(prepare, 0, &prepare->inputs[0]->shape);
}

struct scaler_params {
    const float *offsets, *scales;
    size_t offset_count, scale_count;
};

static int scaler_run(const struct op_call *call)
{
    const struct scaler_params *params = call->params;
    const struct tensor *input = call->inputs[0];
    float *output = call->outputs[0]->data;
    size_t features = feature_count(&input->shape);
    for (size_t first = 0; first < input->count; first += features) {
        for (size_t i = 0; i < features; i++) {
            float offset = params->offsets[params->offset_count > 1 ? i : 0];
            float scale = params->scales[params->scale_count > 1 ? i : 0];
            double x = element_get(input, first + i);
            /* Trees often follow, so the rounding is exactly ONNX Runtime's. */
            output[first + i] = input->type == RINGSIDE_FLOAT64 ? (float)((x - offset) * scale)
                                                                : ((float)x - offset) * scale;
        }
    }
    return 0;
}

static int scaler_prepare(struct op_prepare *prepare)
{
    static const float zero = 0, one = 1;
    struct scaler_params *params = prepare->params;
    params->offsets = node_floats(prepare->node, "offset", &params->offset_count);
    params->scales = node_floats(prepare->node, "scale", &params->scale_count);
    if (!params->offset_count)
        params->offsets = &zero, params->offset_count = 1;
    if (!params->scale_count)
        params->scales = &one, params->scale_count = 1;
    int status = check_per_feature(prepare, "offset", params->offset_count);
    if (status == 0)
        status = check_per_feature(prepare, "scale", params->scale_count);
    return status < 0 ? status : keep_shape(prepare, scaler_run);
}

enum norm { NORM_MAX, NORM_L1, NORM_L2 };

static double row_norm(const struct tensor *input, size_t first, size_t count, enum norm norm)
{
    double total = 0;
    for (size_t i = first; i < first + count; i++) {
        double x = element_get(input, i);
        if (norm == NORM_MAX)
            total = fmax(fabs(x), total);
        else
            total += norm == NORM_L1 ? fabs(x) : x * x;
    }
    return norm == NORM_L2 ? sqrt(total) : total;
}

static int normalizer_run(const struct op_call *call)
{
    const struct tensor *input = call->inputs[0];
    float *output = call->outputs[0]->data;
    size_t features = feature_count(&input->shape);
    for (size_t first = 0; first < input->count; first += features) {
        double norm = row_norm(input, first, features, *(const int *)call->params);
        for (size_t i = first; i < first + features; i++)
            output[i] = (float)(element_get(input, i) / (norm == 0 ? 1 : norm));
    }
    return 0;
}

static int normalizer_prepare(struct op_prepare *prepare)
{
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    int status = parse_choice(node_string(prepare->node, "norm", "MAX"), norms, prepare->params,
                              prepare->error);
    if (status < 0)
        return fail_within(prepare->error, status, "norm");
    return keep_shape(prepare, normalizer_run);
}

struct imputer_params {
    const float *floats;
    const int64_t *ints; /* instead, for an integer input */
    size_t count;
    float replaced_float;
    int64_t replaced_int;
};

static void impute_integer(const struct op_call *call, size_t index, int64_t imputed)
{
    const struct imputer_params *params = call->params;
    int64_t x = tensor_index(call->inputs[0], index);
    x = x == params->replaced_int ? imputed : x;
    if (call->outputs[0]->type == RINGSIDE_INT32)
        ((int32_t *)call->outputs[0]->data)[index] = (int32_t)x;
    else
        ((int64_t *)call->outputs[0]->data)[index] = x;
}

static void impute_double(const struct op_call *call, size_t index, float imputed)
{
    float replaced = ((const struct imputer_params *)call->params)->replaced_float;
    double x = ((const double *)call->inputs[0]->data)[index];
    ((double *)call->outputs[0]->data)[index] =
        x == replaced || (isnan(x) && isnan(replaced)) ? imputed : x;
}

/* Selecting keeps a denormal as it is. The scratch has room for a row. */
static int imputer_float32_run(const struct op_call *call)
{
    const struct imputer_params *params = call->params;
    const struct tensor *input = call->inputs[0];
    const struct chain chain = {
        .input_count = 3,
        .step_count = 2,
        .output_type = RINGSIDE_FLOAT32,
        .input_types = {RINGSIDE_FLOAT32, RINGSIDE_FLOAT32, RINGSIDE_FLOAT32},
        .steps = {{.operation = isnan(params->replaced_float) ? OPERATION_IS_NAN : OPERATION_EQUAL,
                   .sources = {0, 1}},
                  {.operation = OPERATION_WHERE, .sources = {CHAIN_INPUTS, 2, 0}}},
    };
    size_t features = feature_count(&input->shape);
    for (size_t first = 0; first < input->count; first += features) {
        struct chain_slot slots[CHAIN_SLOTS];
        slots[0] = (struct chain_slot){(const float *)input->data + first, 0, 1};
        slots[1] = (struct chain_slot){&params->replaced_float, 0, 0};
        slots[2] = (struct chain_slot){params->floats, 0, params->count > 1};
        ISA_TABLE(chain_kernels)
            ->run(&chain, slots, (float *)call->outputs[0]->data + first, 1, features,
                  call->scratch);
    }
    return 0;
}

static int imputer_run(const struct op_call *call)
{
    const struct imputer_params *params = call->params;
    for (size_t first = 0; first < call->inputs[0]->count; first += params->count) {
        for (size_t i = 0; i < params->count; i++) {
            if (params->ints)
                impute_integer(call, first + i, params->ints[i]);
            else
                impute_double(call, first + i, params->floats[i]);
        }
    }
    return 0;
}

static int imputer_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    struct imputer_params *params = prepare->params;
    bool floating = type_is_floating(prepare->inputs[0]->type);
    const char *name = floating ? "imputed_value_floats" : "imputed_value_int64s";
    if (floating)
        params->floats = node_floats(node, name, &params->count);
    else
        params->ints = node_ints(node, name, &params->count);
    params->replaced_float = node_float(node, "replaced_value_float", 0);
    params->replaced_int = node_int(node, "replaced_value_int64", 0);
    int status = check_per_feature(prepare, name, params->count);
    if (status < 0 || prepare->inputs[0]->type != RINGSIDE_FLOAT32)
        return status < 0 ? status : keep_shape(prepare, imputer_run);
    status =
        op_scratch(prepare, feature_count(&prepare->inputs[0]->shape), sizeof(float), &(size_t){0});
    return status < 0 ? status : keep_shape(prepare, imputer_float32_run);
}

static int binarizer_run(const struct op_call *call)
{
    float threshold = *(const float *)call->params;
    for (size_t i = 0; i < call->inputs[0]->count; i++)
        element_set(call->outputs[0], i, element_get(call->inputs[0], i) > threshold);
    return 0;
}

static int binarizer_prepare(struct op_prepare *prepare)
{
    *(float *)prepare->params = node_float(prepare->node, "threshold", 0);
    return keep_shape(prepare, binarizer_run);
}

static int extractor_run(const struct op_call *call)
{
    const struct tensor *input = call->inputs[0], *indices = call->inputs[1];
    size_t features = feature_count(&input->shape), size = ringside_type_size(input->type);
    size_t rows = call->outputs[0]->count / indices->count;
    size_t places[WIDE_BLOCK];
    for (size_t done = 0; done < indices->count; done += WIDE_BLOCK) {
        size_t count = wide_block(indices->count - done);
        for (size_t i = 0; i < count; i++) {
            places[i] = (size_t)tensor_index(indices, done + i);
            if (places[i] >= features)
                return fail(call->error, -EDOM, "index %lld is outside the %zu features",
                            (long long)places[i], features);
        }
        for (size_t row = 0; row < rows; row++)
            pick_items((char *)call->outputs[0]->data + (row * indices->count + done) * size,
                       (const char *)input->data + row * features * size, places, count, size);
    }
    return 0;
}

static int extractor_prepare(struct op_prepare *prepare)
{
    ringside_shape shape = prepare->inputs[0]->shape;
    if (shape.rank == 0)
        return fail(prepare->error, -EINVAL, "a scalar has no features to extract");
    if (shape.rank == 1)
        shape = (ringside_shape){2, {1}};
    shape.dims[shape.rank - 1] = (int64_t)prepare->inputs[1]->count;
    prepare->run = extractor_run;
    return op_output(prepare, 0, &shape);
}

#define PREPROCESSOR                                                                               \
    .domain = DOMAIN_ML, .since = 1, .inputs = "T", .types = TYPES_FEATURE, .flags = OP_KEEPS_SHAPE

const struct op preprocessing_ops[] = {
    {.name = "ArrayFeatureExtractor",
     .domain = DOMAIN_ML,
     .since = 1,
     .version = 1,
     .inputs = "T L",
     .outputs = "T",
     .types = TYPES_FEATURE,
     .prepare = extractor_prepare},
    {.name = "Binarizer",
     .version = 1,
     .attributes = "threshold:f",
     PREPROCESSOR,
     .outputs = "T",
     .params_size = sizeof(float),
     .prepare = binarizer_prepare},
    {.name = "Imputer",
     .version = 1,
     .attributes = "imputed_value_floats:f imputed_value_int64s:i replaced_value_float:f "
                   "replaced_value_int64:i",
     PREPROCESSOR,
     .outputs = "T",
     .params_size = sizeof(struct imputer_params),
     .prepare = imputer_prepare},
    {.name = "Normalizer",
     .version = 1,
     .attributes = "norm:s",
     PREPROCESSOR,
     .outputs = "F",
     .params_size = sizeof(int),
     .prepare = normalizer_prepare},
    {.name = "Scaler",
     .version = 1,
     .attributes = "offset:f scale:f",
     PREPROCESSOR,
     .outputs = "F",
     .params_size = sizeof(struct scaler_params),
     .prepare = scaler_prepare},
    {0},
};
