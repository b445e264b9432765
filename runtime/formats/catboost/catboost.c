#include "formats/catboost/catboost.h"

#include "base/fpmode.h"
#include "base/json.h"
#include "formats/catboost/contents.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MAX_NAMED_FEATURES 10

struct catboost_trees {
    const struct catboost_contents *contents;
    const uint32_t *targets; /* the output of each value in a leaf */
    size_t target_count;
};

int catboost_note(struct catboost_contents *contents, const char *key, json_t *parsed,
                  const char *text, struct error *error)
{
    json_t **noted = NULL;
    if (strcmp(key, "params") == 0)
        noted = &contents->training;
    else if (strcmp(key, "class_params") == 0 || strcmp(key, "multiclass_params") == 0)
        noted = &contents->classes;
    if (!noted || *noted)
        return 0;
    *noted = json_incref(parsed);
    int status = parsed ? 0 : document_read_string(text, 0, noted, error);
    return status < 0 ? fail_within(error, status, "its metadata %s", key) : 0;
}

void catboost_name_refused(const char *kind, const char *name, int64_t position, size_t *count,
                           struct error *error)
{
    if (++*count == 1)
        error_set(error, "only numeric features are supported; encode these as numbers and train "
                         "it again: ");
    else if (*count <= MAX_NAMED_FEATURES + 1)
        error_append(error, *count <= MAX_NAMED_FEATURES ? ", " : " and more");
    if (*count <= MAX_NAMED_FEATURES && name && *name)
        error_append(error, "%s feature \"%.60s\"", kind, name);
    else if (*count <= MAX_NAMED_FEATURES)
        error_append(error, "%s feature %lld", kind, (long long)position);
}

static const json_t *loss_function(const struct catboost_contents *contents)
{
    return json_object_get(contents->training, "loss_function");
}

/* A classifier's predict_proba(), or a regressor's predict(). */
static enum score_transform choose_transform(const struct catboost_contents *contents)
{
    static const struct {
        const char *loss;
        enum score_transform transform;
    } losses[] = {
        {"CrossEntropy", TRANSFORM_LOGISTIC},
        {"Focal", TRANSFORM_LOGISTIC},
        {"Logloss", TRANSFORM_LOGISTIC},
        {"MultiClass", TRANSFORM_SOFTMAX},
        {"MultiClassOneVsAll", TRANSFORM_LOGISTIC},
        {"MultiCrossEntropy", TRANSFORM_LOGISTIC},
        {"MultiLogloss", TRANSFORM_LOGISTIC},
        {"Poisson", TRANSFORM_EXP},
        {"RMSEWithUncertainty", TRANSFORM_MEAN_AND_VARIANCE},
        {"Tweedie", TRANSFORM_EXP},
    };
    const char *loss = json_text_in(loss_function(contents), "type");
    for (size_t i = 0; loss && i < COUNT_OF(losses); i++)
        if (strcmp(losses[i].loss, loss) == 0)
            return losses[i].transform;
    /* With a loss of the user's own, or a sum of models, only the classes show a classifier. */
    if (json_is_object(contents->classes))
        return contents->dimension > 1 ? TRANSFORM_SOFTMAX : TRANSFORM_LOGISTIC;
    return TRANSFORM_NONE;
}

/* The user can declare classes that training never saw. They have an output, and no values. */
static size_t count_declared_classes(const struct catboost_contents *contents)
{
    const json_t *count = json_object_get(contents->classes, "classes_count");
    size_t named = json_array_size(json_object_get(contents->classes, "class_names"));
    return document_is_within(count, 1, INT64_MAX) ? (size_t)document_integer(count) : named;
}

static int place_targets(const struct catboost_contents *contents, struct model *model,
                         struct predictor *predictor, const uint32_t **result, struct error *error)
{
    size_t declared = count_declared_classes(contents), dimension = contents->dimension;
    bool has_unseen = dimension > 1 && declared > dimension;
    size_t count = has_unseen ? declared : dimension;
    if (dimension == 0 || count > BOOSTER_TARGET_LIMIT)
        return fail(error, -EINVAL, "it has %zu classes or targets, not 1 to %d", count,
                    BOOSTER_TARGET_LIMIT);
    if (contents->bias_count > 1 && contents->bias_count != dimension)
        return fail(error, -EINVAL, "it has %zu biases for %zu targets", contents->bias_count,
                    dimension);
    uint32_t *targets = model_allocate(model, dimension, sizeof *targets);
    double *base = model_allocate(model, count, sizeof *base);
    if (!targets || !base)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        base[i] = -INFINITY;
    for (size_t i = 0; i < dimension; i++) {
        const json_t *label =
            json_array_get(json_object_get(contents->classes, "class_to_label"), i);
        double target = has_unseen ? document_number(label) : (double)i;
        if (!(target >= 0 && target < (double)count))
            return fail(error, -EINVAL, "class_to_label has %g, for %zu classes", target, count);
        targets[i] = (uint32_t)target;
        base[targets[i]] =
            contents->bias_count ? contents->biases[contents->bias_count > 1 ? i : 0] : 0;
    }
    predictor->base = base;
    predictor->base_count = predictor->target_count = count;
    *result = targets;
    return 0;
}

static int complete_split(const struct catboost_contents *contents, struct oblivious_split *split,
                          struct error *error)
{
    if (split->feature >= contents->feature_count)
        return fail(error, -EINVAL, "a split is on feature %u, but there are %zu", split->feature,
                    contents->feature_count);
    if (isnan(split->border))
        return fail(error, -EINVAL, "a split's border is not a number");
    split->nan_is_above = contents->features[split->feature].nan_is_above;
    return 0;
}

/* Node n becomes a branch at 2n and a leaf at 2n + 1; without children, two leaves. */
static int convert_node(const struct catboost_contents *contents, size_t index,
                        struct tree_node *pair, struct error *error)
{
    const struct catboost_node *node = &contents->nodes[index];
    uint32_t sides[2];
    for (size_t side = 0; side < 2; side++) {
        uint32_t child = node->children[side];
        if (child >= contents->split_count)
            return fail(error, -EINVAL, "node %zu has the child %u, among %zu nodes", index, child,
                        contents->split_count);
        sides[side] = child ? 2 * child : 2 * index + 1;
        if (child)
            continue;
        if (!range_fits(node->leaf, contents->dimension, contents->value_count) ||
            node->leaf % contents->dimension)
            return fail(error, -EINVAL, "node %zu ends in a leaf without values", index);
        pair[0] = pair[1] =
            (struct tree_node){TREE_LEAF, .first = node->leaf, .count = contents->dimension};
    }
    if (!node->children[0] && !node->children[1])
        return 0;
    struct oblivious_split *split = &contents->splits[index];
    int status = complete_split(contents, split, error);
    pair[0] = (struct tree_node){.test = TREE_ABOVE,
                                 .missing_is_true = split->nan_is_above,
                                 .feature = split->feature,
                                 .if_true = sides[1],
                                 .if_false = sides[0],
                                 .threshold = split->border};
    return status;
}

static int read_asymmetric_trees(void *context, struct tree_source *source, struct error *error)
{
    const struct catboost_trees *trees = context;
    const struct catboost_contents *contents = trees->contents;
    source->aggregate = TREE_SUM;
    source->double_sums = true;
    source->target_count = trees->target_count;
    source->tree_count = contents->tree_count;
    source->node_count = 2 * contents->split_count;
    source->weight_count = contents->value_count;
    int status = tree_source_allocate(source, error);
    for (size_t i = 0; status == 0 && i < contents->value_count; i++)
        source->weights[i] =
            (struct tree_weight){contents->values[i], trees->targets[i % contents->dimension]};
    for (size_t i = 0; status == 0 && i < contents->split_count; i++)
        status = convert_node(contents, i, &source->nodes[2 * i], error);
    for (size_t i = 0; status == 0 && i < contents->tree_count; i++) {
        if (contents->roots[i] >= contents->split_count)
            return fail(error, -EINVAL, "tree %zu starts at node %u, among %zu nodes", i,
                        contents->roots[i], contents->split_count);
        source->roots[i] = 2 * contents->roots[i];
    }
    return status;
}

static int compile_trees(const struct catboost_contents *contents, struct model *model,
                         struct predictor *predictor, struct error *error)
{
    const uint32_t *targets;
    int status = place_targets(contents, model, predictor, &targets, error);
    if (status < 0)
        return status;
    for (size_t i = 0; i < contents->value_count; i++)
        contents->values[i] *= contents->scale;
    if (contents->nodes)
        return forest_create(read_asymmetric_trees,
                             &(struct catboost_trees){contents, targets, predictor->target_count},
                             &model->region, &predictor->forest, error);
    for (size_t i = 0; status == 0 && i < contents->split_count; i++)
        status = complete_split(contents, &contents->splits[i], error);
    struct oblivious_source source = {
        .depths = contents->depths,
        .tree_count = contents->tree_count,
        .splits = contents->splits,
        .split_count = contents->split_count,
        .values = contents->values,
        .value_count = contents->value_count,
        .targets = targets,
        .dimension = contents->dimension,
        .target_count = predictor->target_count,
        .feature_count = contents->feature_count,
    };
    return status < 0 ? status
                      : oblivious_create(&source, &model->region, &predictor->oblivious, error);
}

/* With the level of a quantile or an expectile, which says what the output is. */
static void add_objective(const json_t *loss, struct model *model)
{
    const char *name = json_text_in(loss, "type");
    const char *level = json_text_in(json_object_get(loss, "params"), "alpha");
    if (!name)
        return;
    char text[1024];
    snprintf(text, sizeof text, "%s%s%s", name, level ? " alpha:" : "", level ? level : "");
    model_add_metadata(model, "objective", text);
}

static int add_metadata(const struct catboost_contents *contents, struct model *model,
                        struct error *error)
{
    add_objective(loss_function(contents), model);
    json_t *labels = json_object_get(contents->classes, "class_names");
    if (!json_array_size(labels) && count_declared_classes(contents) <= contents->dimension)
        labels = json_object_get(contents->classes, "class_to_label");
    int status = json_array_size(labels)
                     ? booster_add_metadata(model, "class_labels", json_incref(labels), error)
                     : 0;
    for (size_t i = 0; i < contents->feature_count; i++)
        if (!contents->features[i].name || !*contents->features[i].name)
            return status;
    json_t *names = status == 0 ? json_array() : NULL;
    for (size_t i = 0; names && i < contents->feature_count; i++)
        names = json_append(names, json_text(contents->features[i].name));
    return booster_add_metadata(model, "feature_names", names, error);
}

static int read_model(struct bytes file, ringside_type input_type,
                      struct catboost_contents *contents, struct model *model, struct error *error)
{
    bool is_cbm = file.size >= strlen(CATBOOST_MAGIC) &&
                  memcmp(file.data, CATBOOST_MAGIC, strlen(CATBOOST_MAGIC)) == 0;
    int status = (is_cbm ? catboost_read_cbm : catboost_read_json)(file, contents, error);
    if (status < 0)
        return status;
    if (contents->feature_count == 0)
        return fail(error, -EINVAL, "it has no features");
    struct predictor predictor;
    booster_start(&predictor);
    predictor.rounds_features = true;
    predictor.transform = choose_transform(contents);
    status = compile_trees(contents, model, &predictor, error);
    if (status < 0)
        return status;
    booster_build_graph(model, &predictor, input_type ? input_type : RINGSIDE_FLOAT32,
                        contents->feature_count);
    return add_metadata(contents, model, error);
}

int catboost_read(const struct model_source *source, ringside_type input_type, struct model *model,
                  struct error *error)
{
    uint64_t mode = fp_mode_keep_denormals();
    struct region region = {0};
    struct catboost_contents contents = {.region = &region, .scale = 1};
    int status = read_model(source->contents, input_type, &contents, model, error);
    json_decref(contents.classes);
    json_decref(contents.training);
    json_decref(contents.document);
    region_free(&region);
    fp_mode_set(mode);
    return status < 0 ? fail_within(error, status, "CatBoost model") : model_status(model, error);
}
