/* A tree is a set of lists with an entry for each node. A leaf's left child is -1. */
#include "base/json.h"
#include "base/text.h"
#include "formats/xgboost/learner.h"

/* float32 cannot tell the whole numbers apart from here on. */
#define CATEGORY_LIMIT (1 << 24)

struct xgboost_tree {
    size_t node_count;
    const json_t *left, *right, *features, *conditions, *default_left, *split_types;
    const json_t *categories, *category_nodes, *category_starts, *category_counts;

    /* A tree for all targets has a row of `vectors` in each leaf. */
    bool has_vectors;
    bool vectors_by_leaf; /* then a leaf's right child is its row; else each node has a row */
    const json_t *vectors;

    uint32_t target;
    float weight;
};

static int find_vectors(const struct xgboost_learner *learner, const json_t *fields,
                        struct xgboost_tree *tree, struct error *error)
{
    const char *text = json_text_in(json_object_get(fields, "tree_param"), "size_leaf_vector");
    int64_t width = 0;
    if (text && parse_integer(text, 0, TREE_LIMIT, &width, error) < 0)
        return fail_within(error, -EINVAL, "size_leaf_vector");
    tree->has_vectors = width > 1;
    if (tree->has_vectors && (size_t)width != learner->target_count)
        return fail(error, -EINVAL, "its leaves have %lld values, for %zu targets",
                    (long long)width, learner->target_count);
    tree->vectors_by_leaf = json_object_get(fields, "leaf_weights") != NULL;
    tree->vectors =
        json_object_get(fields, tree->vectors_by_leaf ? "leaf_weights" : "base_weights");
    if (json_array_size(tree->vectors) % learner->target_count && tree->has_vectors)
        return fail(error, -EINVAL, "its %zu weights do not make whole leaves",
                    json_array_size(tree->vectors));
    return 0;
}

static int find_lists(const struct xgboost_learner *learner, size_t index,
                      struct xgboost_tree *tree, struct error *error)
{
    const json_t *fields = json_array_get(json_object_get(learner->ensemble, "trees"), index);
    *tree = (struct xgboost_tree){
        .left = json_object_get(fields, "left_children"),
        .right = json_object_get(fields, "right_children"),
        .features = json_object_get(fields, "split_indices"),
        .conditions = json_object_get(fields, "split_conditions"),
        .default_left = json_object_get(fields, "default_left"),
        .split_types = json_object_get(fields, "split_type"),
        .categories = json_object_get(fields, "categories"),
        .category_nodes = json_object_get(fields, "categories_nodes"),
        .category_starts = json_object_get(fields, "categories_segments"),
        .category_counts = json_object_get(fields, "categories_sizes"),
    };
    tree->node_count = json_array_size(tree->left);
    if (tree->node_count == 0)
        return fail(error, -EINVAL, "left_children is missing or empty");
    return find_vectors(learner, fields, tree, error);
}

static int read_vector_leaf(const struct xgboost_tree *tree, size_t index, size_t first_weight,
                            const struct tree_source *source, struct tree_node *node,
                            struct error *error)
{
    int64_t rows = (int64_t)(json_array_size(tree->vectors) / source->target_count);
    const json_t *right = json_array_get(tree->right, index);
    int64_t row = tree->vectors_by_leaf ? json_integer_value(right) : (int64_t)index;
    if (!json_is_integer(right) || row < 0 || row >= rows)
        return fail(error, -EINVAL, "leaf %zu has no values", index);
    node->first = first_weight + row * source->target_count;
    node->count = source->target_count;
    return 0;
}

static int append_weight(const struct xgboost_tree *tree, const json_t *value, uint32_t target,
                         struct tree_source *source, struct error *error)
{
    if (!json_is_number(value))
        return fail(error, -EINVAL, "a leaf's value is missing, or not a number");
    source->weights[source->weight_count++] =
        (struct tree_weight){(float)document_number(value) * tree->weight, target};
    return 0;
}

static int read_branch(const struct xgboost_learner *learner, const struct xgboost_tree *tree,
                       size_t index, uint32_t root, struct tree_node *node, struct error *error)
{
    const json_t *left = json_array_get(tree->left, index),
                 *right = json_array_get(tree->right, index);
    const json_t *feature = json_array_get(tree->features, index);
    const json_t *default_left = json_array_get(tree->default_left, index);
    const json_t *type = json_array_get(tree->split_types, index);
    const json_t *condition = json_array_get(tree->conditions, index);
    int64_t last = (int64_t)tree->node_count - 1;
    if (!document_is_within(left, 0, last) || !document_is_within(right, 0, last))
        return fail(error, -EINVAL, "node %zu has the children %g and %g, in a tree of %zu nodes",
                    index, document_number(left), document_number(right), tree->node_count);
    if (!document_is_within(feature, 0, (int64_t)learner->feature_count - 1))
        return fail(error, -EINVAL, "node %zu splits on feature %g, but there are %zu", index,
                    document_number(feature), learner->feature_count);
    if (!document_is_within(default_left, 0, 1) ||
        (tree->split_types && !document_is_within(type, 0, 1)))
        return fail(error, -EINVAL, "node %zu has no valid default_left or split_type", index);

    /* What is below the threshold goes left, but what is among the categories goes right. */
    bool is_categorical = document_is_within(type, 1, 1);
    if (!is_categorical && !json_is_number(condition))
        return fail(error, -EINVAL, "node %zu has no threshold in split_conditions", index);
    *node = (struct tree_node){
        .test = is_categorical ? TREE_CATEGORY : TREE_BELOW,
        .missing_is_true = document_integer(default_left) != is_categorical,
        .feature = document_integer(feature),
        .if_true = root + document_integer(is_categorical ? right : left),
        .if_false = root + document_integer(is_categorical ? left : right),
        .threshold = (float)document_number(condition),
    };
    return 0;
}

/* The nodes' sets lie end to end in `categories`. */
static int read_categories(const struct xgboost_tree *tree, struct tree_node *nodes,
                           struct tree_source *source, struct error *error)
{
    int64_t used = 0, total = (int64_t)json_array_size(tree->categories);
    for (size_t i = 0; i < json_array_size(tree->category_nodes); i++) {
        const json_t *index = json_array_get(tree->category_nodes, i);
        const json_t *count = json_array_get(tree->category_counts, i);
        if (!document_is_within(index, 0, (int64_t)tree->node_count - 1) ||
            !document_is_within(json_array_get(tree->category_starts, i), used, used) ||
            !document_is_within(count, 0, total - used))
            return fail(error, -EINVAL, "category set %zu is out of range", i);
        struct tree_node *node = &nodes[document_integer(index)];
        if (node->test == TREE_CATEGORY) {
            node->first = source->member_count + used;
            node->count = document_integer(count);
        }
        used += document_integer(count);
    }
    for (int64_t i = 0; i < total; i++) {
        const json_t *category = json_array_get(tree->categories, i);
        if (!document_is_within(category, 0, CATEGORY_LIMIT - 1))
            return fail(error, -EINVAL, "%g is no category", document_number(category));
        source->members[source->member_count++] = (double)document_integer(category);
    }
    return 0;
}

/* The source's counts say how much of it is filled so far. */
static int append_tree(const struct xgboost_learner *learner, const struct xgboost_tree *tree,
                       struct tree_source *source, struct error *error)
{
    uint32_t root = source->roots[source->tree_count++] = source->node_count;
    size_t first_weight = source->weight_count;
    int status = 0;
    for (size_t i = 0; status == 0 && tree->has_vectors && i < json_array_size(tree->vectors); i++)
        status = append_weight(tree, json_array_get(tree->vectors, i), i % source->target_count,
                               source, error);
    for (size_t i = 0; status == 0 && i < tree->node_count; i++) {
        struct tree_node *node = &source->nodes[source->node_count++];
        if (!document_is_within(json_array_get(tree->left, i), -1, -1)) {
            status = read_branch(learner, tree, i, root, node, error);
        } else if (tree->has_vectors) {
            status = read_vector_leaf(tree, i, first_weight, source, node, error);
        } else {
            *node = (struct tree_node){TREE_LEAF, .first = source->weight_count, .count = 1};
            status = append_weight(tree, json_array_get(tree->conditions, i), tree->target, source,
                                   error);
        }
    }
    return status < 0 ? status : read_categories(tree, source->nodes + root, source, error);
}

static int read_tree(const struct xgboost_learner *learner, size_t index,
                     struct tree_source *source, struct error *error)
{
    struct xgboost_tree tree;
    int status = find_lists(learner, index, &tree, error);
    if (status < 0)
        return status;
    const json_t *target = json_array_get(json_object_get(learner->ensemble, "tree_info"), index);
    if (!document_is_within(target, 0, (int64_t)learner->target_count - 1))
        return fail(error, -EINVAL, "tree_info gives it target %g, but there are %zu",
                    document_number(target), learner->target_count);
    const json_t *weight = json_array_get(learner->tree_weights, index);
    if (weight && !json_is_number(weight))
        return fail(error, -EINVAL, "its weight_drop is not a number");
    tree.target = document_integer(target);
    tree.weight = weight ? (float)document_number(weight) : 1;
    return append_tree(learner, &tree, source, error);
}

/* XGBoost's sums start from the intercept. As trees of one leaf ahead of the others, the
 * intercepts round the same way here. */
static void append_intercepts(const struct xgboost_learner *learner, struct tree_source *source)
{
    for (uint32_t target = 0; target < learner->target_count; target++) {
        source->roots[target] = target;
        source->nodes[target] = (struct tree_node){TREE_LEAF, .first = target, .count = 1};
        source->weights[target] = (struct tree_weight){learner->intercepts[target], target};
    }
    source->tree_count = source->node_count = source->weight_count = learner->target_count;
    source->member_count = 0;
}

int xgboost_read_trees(void *context, struct tree_source *source, struct error *error)
{
    const struct xgboost_learner *learner = context;
    source->aggregate = TREE_SUM;
    source->categories_start_at_zero = true;
    source->target_count = source->node_count = source->weight_count = learner->target_count;
    source->tree_count = learner->target_count + learner->tree_count;
    for (size_t i = 0; i < learner->tree_count; i++) {
        struct xgboost_tree tree;
        int status = find_lists(learner, i, &tree, error);
        if (status < 0)
            return fail_within(error, status, "tree %zu", i);
        source->node_count += tree.node_count;
        source->weight_count += tree.has_vectors ? json_array_size(tree.vectors) : tree.node_count;
        source->member_count += json_array_size(tree.categories);
    }
    int status = tree_source_allocate(source, error);
    if (status < 0)
        return status;
    append_intercepts(learner, source);
    for (size_t i = 0; i < learner->tree_count; i++) {
        status = read_tree(learner, i, source, error);
        if (status < 0)
            return fail_within(error, status, "tree %zu", i);
    }
    return 0;
}
