#include "formats/lightgbm/lightgbm.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/lightgbm/sections.h"

#include <stdlib.h>
#include <string.h>

struct lightgbm_objective {
    const char *name;
    enum score_transform transform;
};

static const struct lightgbm_objective objectives[] = {
    {"regression", TRANSFORM_NONE},
    {"regression_l1", TRANSFORM_NONE},
    {"huber", TRANSFORM_NONE},
    {"fair", TRANSFORM_NONE},
    {"quantile", TRANSFORM_NONE},
    {"mape", TRANSFORM_NONE},
    {"lambdarank", TRANSFORM_NONE},
    {"rank_xendcg", TRANSFORM_NONE},
    {"custom", TRANSFORM_NONE},
    {"poisson", TRANSFORM_EXP},
    {"gamma", TRANSFORM_EXP},
    {"tweedie", TRANSFORM_EXP},
    {"binary", TRANSFORM_LOGISTIC},
    {"multiclassova", TRANSFORM_LOGISTIC},
    {"cross_entropy", TRANSFORM_LOGISTIC},
    {"xentropy", TRANSFORM_LOGISTIC},
    {"cross_entropy_lambda", TRANSFORM_SOFTPLUS},
    {"xentlambda", TRANSFORM_SOFTPLUS},
    {"multiclass", TRANSFORM_SOFTMAX},
};

/* Such as "binary sigmoid:1" or "regression sqrt". */
static int read_objective(const char *text, struct predictor *predictor, struct error *error)
{
    static const char sigmoid[] = " sigmoid:";
    size_t length = strcspn(text, " "), i = 0;
    while (i < COUNT_OF(objectives) &&
           (strlen(objectives[i].name) != length || memcmp(objectives[i].name, text, length) != 0))
        i++;
    if (i == COUNT_OF(objectives))
        return fail(error, -ENOTSUP, "the objective \"%.60s\" is not supported", text);
    predictor->transform = objectives[i].transform;
    if (predictor->transform == TRANSFORM_NONE && strstr(text, " sqrt"))
        predictor->transform = TRANSFORM_SIGNED_SQUARE;
    const char *steepness = strstr(text, sigmoid);
    predictor->steepness = steepness ? text_to_double(steepness + strlen(sigmoid), NULL) : 1;
    if (!(predictor->steepness > 0))
        return fail(error, -EINVAL, "the objective \"%.60s\" needs a sigmoid above 0", text);
    return 0;
}

static int read_header(struct lightgbm_trees *trees, struct error *error)
{
    const struct sections *sections = trees->sections;
    int64_t last_feature = 0, classes = 1;
    int status = section_integer(&sections->header, "max_feature_idx", 0, TREE_LIMIT - 1,
                                 &last_feature, error);
    if (status == 0)
        status = section_integer(&sections->header, "num_tree_per_iteration", 1, TARGET_LIMIT,
                                 &classes, error);
    if (status < 0)
        return status;
    trees->feature_count = last_feature + 1;
    trees->class_count = classes;
    if (sections->tree_count % trees->class_count)
        return fail(error, -EINVAL, "its %zu trees do not make whole rounds of %zu classes",
                    sections->tree_count, trees->class_count);

    /* The sizes themselves change with the line endings, but their number shows a lost tree. */
    const char *sizes = section_value(&sections->header, "tree_sizes");
    size_t listed = 0;
    for (const char *at = sizes; at && *at; at++)
        listed += *at != ' ' && (at[1] == ' ' || !at[1]);
    if (sizes && listed != sections->tree_count)
        return fail(error, -EINVAL, "tree_sizes lists %zu trees, but the file has %zu", listed,
                    sections->tree_count);
    return 0;
}

/* Lines of "key:JSON" near the end. LightGBM's Python package writes the categories of each column
 * of the training frame that had them, and ours adds a classifier's labels. */
static void add_trailing_list(const struct sections *sections, const char *key, struct model *model)
{
    size_t length = strlen(key);
    for (size_t i = 0; i < sections->trailer.count; i++) {
        const char *line = sections->trailer.lines[i];
        if (strncmp(line, key, length) != 0 || line[length] != ':')
            continue;
        const char *list = line + length + 1;
        if (strcmp(list, "null") != 0 && strcmp(list, "[]") != 0)
            model_add_metadata(model, key, list);
        return;
    }
}

/* A feature has a range in brackets, or "none" if it was constant, or else its categories. */
static int add_categorical_features(const char *ranges, struct model *model, struct error *error)
{
    json_t *features = json_array();
    for (json_int_t feature = 0; features && *ranges; feature++) {
        if (*ranges != '[' && *ranges != 'n')
            features = json_append(features, json_integer(feature));
        ranges += strcspn(ranges, " ");
        ranges += strspn(ranges, " ");
    }
    if (!features || json_array_size(features))
        return booster_add_metadata(model, "categorical_features", features, error);
    json_decref(features);
    return 0;
}

static int read_model(const struct sections *sections, ringside_type input_type,
                      struct model *model, struct error *error)
{
    struct lightgbm_trees trees = {sections, .double_features = input_type == RINGSIDE_FLOAT64};
    struct predictor predictor;
    booster_start(&predictor);
    const char *objective = section_value(&sections->header, "objective");
    int status = read_header(&trees, error);
    if (status == 0)
        status = read_objective(objective ? objective : "custom", &predictor, error);
    if (status == 0)
        status =
            forest_create(lightgbm_read_trees, &trees, &model->region, &predictor.forest, error);
    if (status < 0)
        return status;
    predictor.target_count = trees.class_count;
    booster_build_graph(model, &predictor, input_type, trees.feature_count);

    const char *names = section_value(&sections->header, "feature_names");
    if (objective)
        model_add_metadata(model, "objective", objective);
    if (names)
        model_add_metadata(model, "feature_names", names);
    add_trailing_list(sections, "pandas_categorical", model);
    add_trailing_list(sections, "class_labels", model);
    const char *ranges = section_value(&sections->header, "feature_infos");
    if (ranges && add_categorical_features(ranges, model, error) < 0)
        return -ENOMEM;
    return model_status(model, error);
}

int lightgbm_read(const struct model_source *source, ringside_type input_type, struct model *model,
                  struct error *error)
{
    struct sections sections;
    int status = sections_split(source->contents.data, source->contents.size, &sections, error);
    if (status == 0)
        status = read_model(&sections, input_type ? input_type : RINGSIDE_FLOAT64, model, error);
    sections_free(&sections);
    return status < 0 ? fail_within(error, status, "LightGBM model") : 0;
}
