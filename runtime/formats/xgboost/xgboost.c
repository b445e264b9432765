#include "formats/xgboost/xgboost.h"

#include "base/fpmode.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/xgboost/learner.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* A row's quantiles are sorted by insertion. */
#define QUANTILE_LIMIT 1024

/* How base_score, which is stored as a prediction, becomes a margin. */
enum link { LINK_IDENTITY, LINK_LOGIT, LINK_LOG, LINK_EXPECTILES };

struct xgboost_objective {
    const char *name;
    enum score_transform transform;
    enum link link;
    long until; /* the first version of which this is no longer true, or 0 */
};

static const struct xgboost_objective objectives[] = {
    {"binary:hinge", TRANSFORM_STEP, LINK_IDENTITY, 0},
    {"binary:logistic", TRANSFORM_LOGISTIC, LINK_LOGIT, 0},
    {"binary:logitraw", TRANSFORM_NONE, LINK_LOGIT, XGBOOST_VERSION(1, 3, 1)},
    {"binary:logitraw", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"count:poisson", TRANSFORM_EXP, LINK_LOG, 0},
    {"multi:softmax", TRANSFORM_SOFTMAX, LINK_IDENTITY, 0},
    {"multi:softprob", TRANSFORM_SOFTMAX, LINK_IDENTITY, 0},
    {"rank:map", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"rank:ndcg", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"rank:pairwise", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:absoluteerror", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:expectileerror", TRANSFORM_EXPECTILES, LINK_EXPECTILES, 0},
    {"reg:gamma", TRANSFORM_EXP, LINK_LOG, 0},
    {"reg:linear", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:logistic", TRANSFORM_LOGISTIC, LINK_LOGIT, 0},
    {"reg:pseudohubererror", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:quantileerror", TRANSFORM_NONE, LINK_IDENTITY, XGBOOST_VERSION(3, 4, 0)},
    {"reg:quantileerror", TRANSFORM_SORT, LINK_IDENTITY, 0},
    {"reg:squarederror", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:squaredlogerror", TRANSFORM_NONE, LINK_IDENTITY, 0},
    {"reg:tweedie", TRANSFORM_EXP, LINK_LOG, 0},
    {"survival:aft", TRANSFORM_EXP, LINK_LOG, 0},
    {"survival:cox", TRANSFORM_EXP, LINK_LOG, 0},
};

static int find_objective(const struct xgboost_learner *learner,
                          const struct xgboost_objective **objective, struct error *error)
{
    const char *name = json_text_in(json_object_get(learner->fields, "objective"), "name");
    if (!name)
        return fail(error, -EINVAL, "its objective is missing");
    for (*objective = objectives; *objective < objectives + COUNT_OF(objectives); ++*objective)
        if (strcmp((*objective)->name, name) == 0 &&
            (!(*objective)->until || learner->version < (*objective)->until))
            return 0;
    return fail(error, -ENOTSUP, "the objective \"%.60s\" is not supported", name);
}

/* Parameters are numbers in strings. An absent one leaves `value` alone. */
static int read_parameter(const json_t *parameters, const char *key, int64_t max, int64_t *value,
                          struct error *error)
{
    const json_t *item = json_object_get(parameters, key);
    const char *text = json_string_value(item);
    int status = item ? parse_integer(text ? text : "", 0, max, value, error) : 0;
    return status < 0 ? fail_within(error, status, "%s", key) : 0;
}

static int read_sizes(struct xgboost_learner *learner, struct error *error)
{
    const json_t *parameters = json_object_get(learner->fields, "learner_model_param");
    int64_t features = 0, classes = 0, targets = 1;
    int status = read_parameter(parameters, "num_feature", TREE_LIMIT, &features, error);
    if (status == 0)
        status = read_parameter(parameters, "num_class", BOOSTER_TARGET_LIMIT, &classes, error);
    if (status == 0)
        status = read_parameter(parameters, "num_target", BOOSTER_TARGET_LIMIT, &targets, error);
    if (status == 0 && (features == 0 || targets == 0))
        return fail(error, -EINVAL, "it has no features or no targets; train it first");
    learner->feature_count = features;
    learner->target_count = classes > targets ? classes : targets;
    return status;
}

static int find_ensemble(struct xgboost_learner *learner, struct error *error)
{
    const json_t *booster = json_object_get(learner->fields, "gradient_booster");
    const char *name = json_text_in(booster, "name");
    if (name && strcmp(name, "gbtree") != 0 && strcmp(name, "dart") != 0)
        return fail(error, -ENOTSUP, "the booster \"%.60s\" is not supported, only gbtree and dart",
                    name);
    const json_t *inside_dart = json_object_get(booster, "gbtree");
    learner->ensemble = json_object_get(inside_dart ? inside_dart : booster, "model");
    learner->tree_weights =
        json_object_get(inside_dart ? booster : learner->ensemble, "weight_drop");
    const json_t *trees = json_object_get(learner->ensemble, "trees");
    if (!json_is_array(trees))
        return fail(error, -EINVAL, "it has no list of trees; write the model with save_model()");

    learner->tree_count = json_array_size(trees);
    int64_t listed = (int64_t)learner->tree_count;
    int status = read_parameter(json_object_get(learner->ensemble, "gbtree_model_param"),
                                "num_trees", INT64_MAX, &listed, error);
    if (status == 0 && (size_t)listed != learner->tree_count)
        return fail(error, -EINVAL, "num_trees is %lld, but it has %zu trees", (long long)listed,
                    learner->tree_count);
    return status;
}

/* Before version 1.6, a file did not say how many trees a round adds to each target. */
static int count_parallel_trees(const struct xgboost_learner *learner, int64_t rounds,
                                int64_t *count, struct error *error)
{
    const json_t *parameters = json_object_get(learner->ensemble, "gbtree_model_param");
    *count = 0;
    int status = read_parameter(parameters, "num_parallel_tree", TREE_LIMIT, count, error);
    if (status < 0 || *count)
        return status;
    if (learner->target_count > 1) {
        const json_t *targets = json_object_get(learner->ensemble, "tree_info");
        while (document_is_within(json_array_get(targets, *count), 0, 0))
            ++*count;
    } else {
        status = read_parameter(json_object_get(learner->fields, "attributes"), "best_ntree_limit",
                                TREE_LIMIT, count, error);
        const json_t *saved = json_object_get(learner->estimator, "num_parallel_tree");
        *count =
            document_is_within(saved, 1, TREE_LIMIT) ? document_integer(saved) : *count / rounds;
    }
    *count = *count ? *count : 1;
    return status;
}

/* Early stopping leaves the rounds after the best one in the file. */
static int stop_at_best_iteration(struct xgboost_learner *learner, struct error *error)
{
    int64_t best = -1, parallel = 1;
    int status = read_parameter(json_object_get(learner->fields, "attributes"), "best_iteration",
                                TREE_LIMIT, &best, error);
    if (status < 0 || best < 0)
        return status;
    const json_t *starts = json_object_get(learner->ensemble, "iteration_indptr");
    double kept = INFINITY;
    if (!starts) {
        status = count_parallel_trees(learner, best + 1, &parallel, error);
        kept = (double)(best + 1) * (double)parallel * (double)learner->target_count;
    } else if (document_is_within(json_array_get(starts, best + 1), 0, TREE_LIMIT)) {
        kept = document_number(json_array_get(starts, best + 1));
    }
    if (kept < (double)learner->tree_count)
        learner->tree_count = (size_t)kept;
    return status;
}

/* In float32, as XGBoost computes them. */
static void apply_link(enum link link, long version, float *values, size_t count)
{
    const float epsilon = 1e-6f;
    for (size_t i = count; i-- > 0;) {
        if (link == LINK_LOG) {
            values[i] = logf(values[i]);
        } else if (link == LINK_LOGIT) {
            if (version >= XGBOOST_VERSION(3, 2, 0))
                values[i] = fminf(fmaxf(values[i], epsilon), 1 - epsilon);
            values[i] = -logf(1 / values[i] - 1);
        } else if (link == LINK_EXPECTILES && i > 0) {
            float gap = fmaxf(values[i] - values[i - 1] - epsilon, epsilon);
            values[i] = gap + logf(-expm1f(-gap));
        }
    }
}

/* One number for all targets, or from version 3.1 on a list. */
static int read_intercepts(struct xgboost_learner *learner, enum link link, struct model *model,
                           struct error *error)
{
    const char *text =
        json_text_in(json_object_get(learner->fields, "learner_model_param"), "base_score");
    learner->intercepts = model_allocate(model, learner->target_count, sizeof(float));
    if (!learner->intercepts)
        return fail_memory(error);
    json_t *scores;
    int status = document_read_string(text, JSON_DECODE_FLOAT32, &scores, error);
    size_t count = json_array_size(scores);
    for (size_t i = 0; status == 0 && i < learner->target_count; i++) {
        const json_t *score = count ? json_array_get(scores, count > 1 ? i : 0) : scores;
        learner->intercepts[i] = (float)json_number_value(score);
        if (!json_is_number(score) || count > learner->target_count)
            status = fail(error, -EINVAL, "it is \"%.60s\", for %zu targets", text ? text : "",
                          learner->target_count);
    }
    json_decref(scores);
    apply_link(link, learner->version, learner->intercepts, learner->target_count);
    return status < 0 ? fail_within(error, status, "base_score") : 0;
}

static int read_estimator(struct xgboost_learner *learner, struct predictor *predictor,
                          struct error *error)
{
    const char *text = json_text_in(json_object_get(learner->fields, "attributes"), "scikit_learn");
    int status = document_read_string(text, 0, &learner->estimator, error);
    if (status < 0)
        return fail_within(error, status, "the attribute scikit_learn");
    predictor->missing = (float)document_number(json_object_get(learner->estimator, "missing"));
    predictor->has_missing = !isnan(predictor->missing);
    return 0;
}

static long read_version(const json_t *version)
{
    long parts[3] = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (document_is_within(json_array_get(version, i), 0, 999))
            parts[i] = document_integer(json_array_get(version, i));
    return XGBOOST_VERSION(parts[0], parts[1], parts[2]);
}

static int read_learner(struct xgboost_learner *learner, ringside_type input_type,
                        struct model *model, struct error *error)
{
    struct predictor predictor;
    booster_start(&predictor);
    const struct xgboost_objective *objective = objectives;
    int status = find_ensemble(learner, error);
    if (status == 0)
        status = find_objective(learner, &objective, error);
    if (status == 0)
        status = read_sizes(learner, error);
    if (status == 0)
        status = read_estimator(learner, &predictor, error);
    if (status == 0)
        status = stop_at_best_iteration(learner, error);
    if (status == 0)
        status = read_intercepts(learner, objective->link, model, error);
    if (status == 0 && objective->transform == TRANSFORM_SORT &&
        learner->target_count > QUANTILE_LIMIT)
        return fail(error, -ENOTSUP, "it has more than %d quantiles", QUANTILE_LIMIT);
    if (status == 0)
        status =
            forest_create(xgboost_read_trees, learner, &model->region, &predictor.forest, error);
    if (status < 0)
        return status;
    predictor.transform = objective->transform;
    predictor.target_count = learner->target_count;
    predictor.rounds_features = true;
    booster_build_graph(model, &predictor, input_type ? input_type : RINGSIDE_FLOAT32,
                        learner->feature_count);
    return xgboost_add_metadata(learner, model, error);
}

/* After the opening brace, JSON has a quote or a blank, and UBJSON the type of a key's length. */
static bool is_ubjson(struct bytes contents)
{
    return contents.size > 1 && contents.data[0] == '{' && contents.data[1] != '"' &&
           !isspace(contents.data[1]);
}

int xgboost_read(const struct model_source *source, ringside_type input_type, struct model *model,
                 struct error *error)
{
    uint64_t mode = fp_mode_keep_denormals();
    json_t *root;
    int status = is_ubjson(source->contents)
                     ? document_read_ubjson(source->contents, &root, error)
                     : document_read_json(source->contents, JSON_DECODE_FLOAT32, &root, error);
    /* A snapshot has the model beside its training configuration. */
    const json_t *saved = json_object_get(root, "Model") ? json_object_get(root, "Model") : root;
    struct xgboost_learner learner = {.fields = json_object_get(saved, "learner"),
                                      .version = read_version(json_object_get(saved, "version"))};
    if (status == 0)
        status = read_learner(&learner, input_type, model, error);
    json_decref(learner.estimator);
    json_decref(root);
    fp_mode_set(mode);
    return status < 0 ? fail_within(error, status, "XGBoost model") : model_status(model, error);
}
