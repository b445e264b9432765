/* What save_model(format="json") writes. */
#include "base/checked.h"
#include "base/json.h"
#include "formats/catboost/contents.h"

#include <string.h>

static void *allocate(struct catboost_contents *contents, size_t count, size_t size)
{
    return region_allocate(contents->region, count + 1, size);
}

static int refuse_other_features(const json_t *info, struct error *error)
{
    static const char *const kinds[][2] = {{"categorical_features", "categorical"},
                                           {"text_features", "text"},
                                           {"embedding_features", "embedding"}};
    size_t refused = 0;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        const json_t *features = json_object_get(info, kinds[kind][0]);
        for (size_t i = 0; i < json_array_size(features); i++) {
            const json_t *feature = json_array_get(features, i);
            const json_t *position = json_object_get(feature, "flat_feature_index");
            catboost_name_refused(
                kinds[kind][1], json_text_in(feature, "feature_id"),
                document_is_within(position, 0, INT64_MAX) ? document_integer(position) : -1,
                &refused, error);
        }
    }
    return refused ? -ENOTSUP : 0;
}

static int read_features(const json_t *features, struct catboost_contents *contents,
                         struct error *error)
{
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *position = json_object_get(json_array_get(features, i), "flat_feature_index");
        if (!document_is_within(position, 0, CATBOOST_FEATURE_LIMIT - 1))
            return fail(error, -EINVAL, "a feature has the position %g", document_number(position));
        if ((size_t)document_integer(position) >= contents->feature_count)
            contents->feature_count = document_integer(position) + 1;
    }
    contents->features = allocate(contents, contents->feature_count, sizeof *contents->features);
    if (!contents->features)
        return fail_memory(error);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        const char *nan_rule = json_text_in(feature, "nan_value_treatment");
        contents->features[document_integer(json_object_get(feature, "flat_feature_index"))] =
            (struct catboost_feature){
                json_text_in(feature, "feature_id"),
                document_is_within(json_object_get(feature, "has_nans"), 1, 1) && nan_rule &&
                    strcmp(nan_rule, "AsTrue") == 0};
    }
    return 0;
}

/* What is wrong with it shows later, as a feature out of range or a border of NaN. */
static struct oblivious_split read_split(const json_t *split)
{
    const json_t *feature = json_object_get(split, "float_feature_index");
    return (struct oblivious_split){
        .feature =
            document_is_within(feature, 0, UINT32_MAX) ? document_integer(feature) : UINT32_MAX,
        .border = (float)document_number(json_object_get(split, "border")),
    };
}

/* A list of numbers, or one alone. */
static size_t count_numbers(const json_t *numbers)
{
    return json_is_number(numbers) ? 1 : json_array_size(numbers);
}

static int append_numbers(const json_t *numbers, double *values, size_t *count, struct error *error)
{
    for (size_t i = 0; i < count_numbers(numbers); i++) {
        const json_t *number = json_is_number(numbers) ? numbers : json_array_get(numbers, i);
        if (!json_is_number(number))
            return fail(error, -EINVAL, "a leaf's value or a bias is not a number");
        values[(*count)++] = document_number(number);
    }
    return 0;
}

/* The first leaf shows the dimension. */
static int check_dimension(struct catboost_contents *contents, size_t values, size_t leaves,
                           struct error *error)
{
    if (contents->dimension == 0)
        contents->dimension = values / leaves;
    if (values && values == leaves * contents->dimension)
        return 0;
    return fail(error, -EINVAL, "it has %zu values for %zu leaves", values, leaves);
}

static int read_symmetric_trees(const json_t *trees, struct catboost_contents *contents,
                                struct error *error)
{
    size_t splits = 0, values = 0;
    for (size_t i = 0; i < contents->tree_count; i++) {
        splits += json_array_size(json_object_get(json_array_get(trees, i), "splits"));
        values += count_numbers(json_object_get(json_array_get(trees, i), "leaf_values"));
    }
    contents->depths = allocate(contents, contents->tree_count, sizeof *contents->depths);
    contents->splits = allocate(contents, splits, sizeof *contents->splits);
    contents->values = allocate(contents, values, sizeof *contents->values);
    if (!contents->depths || !contents->splits || !contents->values)
        return fail_memory(error);
    for (size_t i = 0; i < contents->tree_count; i++) {
        const json_t *own_splits = json_object_get(json_array_get(trees, i), "splits");
        const json_t *own_values = json_object_get(json_array_get(trees, i), "leaf_values");
        size_t depth = contents->depths[i] = json_array_size(own_splits);
        if (depth > OBLIVIOUS_DEPTH_LIMIT)
            return fail(error, -EINVAL, "tree %zu has a depth of %zu", i, depth);
        for (size_t level = 0; level < depth; level++)
            contents->splits[contents->split_count++] =
                read_split(json_array_get(own_splits, level));
        int status = check_dimension(contents, count_numbers(own_values), 1ul << depth, error);
        if (status == 0)
            status = append_numbers(own_values, contents->values, &contents->value_count, error);
        if (status < 0)
            return fail_within(error, status, "tree %zu", i);
    }
    return 0;
}

/* This and read_subtree() recurse no deeper than the document nests. */
static void count_subtree(const json_t *node, size_t *nodes, size_t *values)
{
    ++*nodes;
    if (json_object_get(node, "split")) {
        count_subtree(json_object_get(node, "left"), nodes, values);
        count_subtree(json_object_get(node, "right"), nodes, values);
    } else {
        *values += count_numbers(json_object_get(node, "value"));
    }
}

static int read_subtree(const json_t *node, struct catboost_contents *contents, struct error *error)
{
    size_t index = contents->split_count++;
    const json_t *split = json_object_get(node, "split"), *value = json_object_get(node, "value");
    if (!split) {
        contents->nodes[index].leaf = contents->value_count;
        int status = check_dimension(contents, count_numbers(value), 1, error);
        return status < 0 ? status
                          : append_numbers(value, contents->values, &contents->value_count, error);
    }
    contents->splits[index] = read_split(split);
    int status = 0;
    for (size_t side = 0; status == 0 && side < 2; side++) {
        contents->nodes[index].children[side] = contents->split_count;
        status = read_subtree(json_object_get(node, side ? "right" : "left"), contents, error);
    }
    return status;
}

static int read_asymmetric_trees(const json_t *trees, struct catboost_contents *contents,
                                 struct error *error)
{
    size_t nodes = 0, values = 0;
    for (size_t i = 0; i < contents->tree_count; i++)
        count_subtree(json_array_get(trees, i), &nodes, &values);
    contents->roots = allocate(contents, contents->tree_count, sizeof *contents->roots);
    contents->nodes = allocate(contents, nodes, sizeof *contents->nodes);
    contents->splits = allocate(contents, nodes, sizeof *contents->splits);
    contents->values = allocate(contents, values, sizeof *contents->values);
    if (!contents->roots || !contents->nodes || !contents->splits || !contents->values)
        return fail_memory(error);
    for (size_t i = 0; i < contents->tree_count; i++) {
        contents->roots[i] = contents->split_count;
        int status = read_subtree(json_array_get(trees, i), contents, error);
        if (status < 0)
            return fail_within(error, status, "tree %zu", i);
    }
    return 0;
}

static int read_trees(const json_t *root, struct catboost_contents *contents, struct error *error)
{
    const json_t *symmetric = json_object_get(root, "oblivious_trees");
    const json_t *trees = symmetric ? symmetric : json_object_get(root, "trees");
    contents->tree_count = json_array_size(trees);
    if (contents->tree_count == 0)
        return fail(error, -EINVAL, "it has no trees");
    return (symmetric ? read_symmetric_trees : read_asymmetric_trees)(trees, contents, error);
}

static int read_scale_and_bias(const json_t *pair, struct catboost_contents *contents,
                               struct error *error)
{
    if (!pair)
        return 0;
    if (!json_is_number(json_array_get(pair, 0)))
        return fail(error, -EINVAL, "scale_and_bias has no scale");
    contents->scale = document_number(json_array_get(pair, 0));
    contents->biases = allocate(contents, count_numbers(json_array_get(pair, 1)), sizeof(double));
    if (!contents->biases)
        return fail_memory(error);
    return append_numbers(json_array_get(pair, 1), contents->biases, &contents->bias_count, error);
}

int catboost_read_json(struct bytes file, struct catboost_contents *contents, struct error *error)
{
    int status = document_read_json(file, 0, &contents->document, error);
    if (status < 0)
        return status;
    const json_t *root = contents->document;
    const json_t *features = json_object_get(root, "features_info");
    json_t *info = json_object_get(root, "model_info");
    status = refuse_other_features(features, error);
    if (status == 0)
        status = read_features(json_object_get(features, "float_features"), contents, error);
    if (status == 0)
        status = read_trees(root, contents, error);
    if (status == 0)
        status = read_scale_and_bias(json_object_get(root, "scale_and_bias"), contents, error);
    const char *key;
    json_t *value;
    json_object_foreach (info, key, value) {
        const char *text = json_string_value(value);
        if (status == 0)
            status = catboost_note(contents, key, text ? NULL : value, text, error);
    }
    return status;
}
