/* LinearRegressor and LinearClassifier. */
#include "engine/ops/ml/ml.h"

static int count_targets(const struct node *node, struct predictor *predictor, size_t intercepts,
                         struct error *error)
{
    if (!predictor->labels)
        return predictor_set_targets(predictor, node_int(node, "targets", 1), error);
    size_t count = intercepts ? intercepts : predictor->label_count;
    if (!intercepts && count == 2) {
        /* Only the width of the input tells one row of coefficients from two. */
        const ringside_shape *shape = &node->inputs[0]->shape;
        int64_t coefficients = (int64_t)number_list(node, "coefficients").count;
        count = shape->rank > 0 && shape->dims[shape->rank - 1] == coefficients ? 1 : 2;
    }
    predictor->has_one_score = count == 1;
    if (predictor->label_count != (count == 1 ? 2 : count))
        return fail(error, -EINVAL, "it has %zu class labels for %zu intercepts",
                    predictor->label_count, count);
    return predictor_set_targets(predictor, (int64_t)count, error);
}

static int linear_setup(const struct node *node, const void **state, struct error *error)
{
    struct predictor *predictor;
    struct tensor intercepts = number_list(node, "intercepts");
    int status = predictor_create(node, "classlabels_ints", &predictor, error);
    if (status == 0)
        status = count_targets(node, predictor, intercepts.count, error);
    if (status < 0)
        return status;
    size_t count;
    const float *given = node_floats(node, "coefficients", &count);
    if (!count || count % predictor->target_count)
        return fail(error, -EINVAL, "its %zu coefficients do not make %zu equal rows", count,
                    predictor->target_count);
    double *coefficients = model_allocate(node->graph->model, count, sizeof *coefficients);
    if (!coefficients)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        coefficients[i] = given[i];
    predictor->coefficients = coefficients;
    predictor->feature_count = count / predictor->target_count;
    *state = predictor;
    return predictor_set_base(predictor, node, &intercepts, error);
}

#define LINEAR_MODEL                                                                               \
    .domain = DOMAIN_ML, .since = 1, .inputs = "T", .types = TYPES_FEATURE,                        \
    .params_size = sizeof(struct predictor_params), .infer = predictor_infer,                      \
    .setup = linear_setup, .prepare = predictor_prepare

const struct op linear_model_ops[] = {
    {.name = "LinearClassifier",
     .version = 1,
     .attributes = "classlabels_ints:i classlabels_strings:s coefficients:f intercepts:f "
                   "multi_class:i post_transform:s",
     .outputs = "L F?",
     .variant = PREDICTOR_CLASSIFIER,
     LINEAR_MODEL},
    {.name = "LinearRegressor",
     .version = 1,
     .attributes = "coefficients:f intercepts:f post_transform:s targets:i",
     .outputs = "F",
     .variant = PREDICTOR_REGRESSOR,
     LINEAR_MODEL},
    {0},
};
