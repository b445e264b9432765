/* One section for each tree. Its branches are numbered from 0, and leaf n is written as -1 - n. */
#include "formats/lightgbm/sections.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The bits of a decision_type. */
#define DECISION_CATEGORICAL 1
#define DECISION_DEFAULT_LEFT 2
#define DECISION_MISSING_SHIFT 2

enum missing { MISSING_NONE, MISSING_ZERO, MISSING_NAN };

enum list { FEATURES, THRESHOLDS, DECISIONS, LEFT, RIGHT, LEAVES, SET_STARTS, SET_WORDS, LISTS };

struct tree {
    size_t leaf_count, set_count, word_count;
    double *lists[LISTS];
};

static bool is_whole(double value, double min, double max)
{
    return value >= min && value <= max && value == floor(value);
}

/* The text must be long enough for `count` numbers, so a wrong count cannot take much memory. */
static int read_list(const struct section *section, struct tree *tree, enum list list, size_t count,
                     struct error *error)
{
    static const char *const keys[] = {"split_feature",  "threshold",    "decision_type",
                                       "left_child",     "right_child",  "leaf_value",
                                       "cat_boundaries", "cat_threshold"};
    const char *text = section_value(section, keys[list]);
    if (count > (text ? strlen(text) : 0))
        return fail(error, -EINVAL, "%s should have %zu numbers", keys[list], count);
    tree->lists[list] = calloc(count + 1, sizeof(double));
    if (!tree->lists[list])
        return fail_memory(error);
    return section_numbers(section, keys[list], tree->lists[list], count, error);
}

static int read_sets(const struct section *section, struct tree *tree, struct error *error)
{
    int status = read_list(section, tree, SET_STARTS, tree->set_count + 1, error);
    const double *starts = tree->lists[SET_STARTS];
    for (size_t i = 0; status == 0 && i <= tree->set_count; i++)
        if (!is_whole(starts[i], i ? starts[i - 1] : 0, TREE_LIMIT))
            return fail(error, -EINVAL, "cat_boundaries has %g out of order", starts[i]);
    if (status < 0)
        return status;
    tree->word_count = (size_t)starts[tree->set_count];
    status = read_list(section, tree, SET_WORDS, tree->word_count, error);
    for (size_t i = 0; status == 0 && i < tree->word_count; i++)
        if (!is_whole(tree->lists[SET_WORDS][i], 0, UINT32_MAX))
            return fail(error, -EINVAL, "cat_threshold has %g", tree->lists[SET_WORDS][i]);
    return status;
}

static int read_tree(const struct section *section, struct tree *tree, struct error *error)
{
    const char *linear = section_value(section, "is_linear");
    if (linear && strcmp(linear, "0") != 0)
        return fail(error, -ENOTSUP,
                    "linear trees are not supported; train with linear_tree=false");
    int64_t leaves = 1, sets = 0;
    int status = section_integer(section, "num_leaves", 1, TREE_LIMIT, &leaves, error);
    if (status == 0)
        status = section_integer(section, "num_cat", 0, TREE_LIMIT, &sets, error);
    if (status < 0)
        return status;
    tree->leaf_count = leaves;
    tree->set_count = sets;
    for (enum list list = FEATURES; status == 0 && list <= LEAVES; list++)
        status = read_list(section, tree, list, leaves - (list != LEAVES), error);
    return status == 0 && sets ? read_sets(section, tree, error) : status;
}

/* Counts the set's members, and stores them unless `members` is NULL. */
static size_t set_members(const struct tree *tree, size_t set, double *members)
{
    size_t first = (size_t)tree->lists[SET_STARTS][set], count = 0;
    for (size_t word = first; word < (size_t)tree->lists[SET_STARTS][set + 1]; word++)
        for (uint32_t bits = (uint32_t)tree->lists[SET_WORDS][word]; bits;
             bits &= bits - 1, count++)
            if (members)
                members[count] = (double)((word - first) * 32 + __builtin_ctz(bits));
    return count;
}

static int check_branch(const struct tree *tree, size_t index, size_t feature_count,
                        struct error *error)
{
    double *const *lists = tree->lists;
    double leaves = (double)tree->leaf_count;
    if (!is_whole(lists[FEATURES][index], 0, (double)feature_count - 1))
        return fail(error, -EINVAL, "node %zu splits on feature %g, but there are %zu", index,
                    lists[FEATURES][index], feature_count);
    if (!is_whole(lists[LEFT][index], -leaves, leaves - 2) ||
        !is_whole(lists[RIGHT][index], -leaves, leaves - 2))
        return fail(error, -EINVAL, "node %zu has the children %g and %g, in a tree of %g leaves",
                    index, lists[LEFT][index], lists[RIGHT][index], leaves);
    if (!is_whole(lists[DECISIONS][index], 0, ((MISSING_NAN + 1) << DECISION_MISSING_SHIFT) - 1))
        return fail(error, -EINVAL, "node %zu has the unknown decision_type %g", index,
                    lists[DECISIONS][index]);
    if ((int)lists[DECISIONS][index] & DECISION_CATEGORICAL &&
        !is_whole(lists[THRESHOLDS][index], 0, (double)tree->set_count - 1))
        return fail(error, -EINVAL, "node %zu uses category set %g, but there are %zu", index,
                    lists[THRESHOLDS][index], tree->set_count);
    return 0;
}

static int count_tree(const struct tree *tree, size_t feature_count, struct tree_source *source,
                      struct error *error)
{
    source->node_count += 2 * tree->leaf_count - 1;
    source->weight_count += tree->leaf_count;
    for (size_t i = 0; i + 1 < tree->leaf_count && source->member_count <= TREE_LIMIT; i++) {
        int status = check_branch(tree, i, feature_count, error);
        if (status < 0)
            return status;
        if ((int)tree->lists[DECISIONS][i] & DECISION_CATEGORICAL)
            source->member_count += set_members(tree, (size_t)tree->lists[THRESHOLDS][i], NULL);
    }
    return 0;
}

/* LightGBM reads everything within TREE_ZERO of 0 as 0, which moves a threshold in that range to
 * one of its ends. Where NaN is not the missing value, it counts as 0 too. */
static void set_threshold(struct tree_node *node, double threshold, int decision)
{
    enum missing missing = decision >> DECISION_MISSING_SHIFT;
    node->test = TREE_AT_MOST;
    node->threshold = threshold;
    if (threshold >= -TREE_ZERO && threshold < TREE_ZERO)
        node->threshold = threshold < 0 ? nextafter(-TREE_ZERO, -1) : TREE_ZERO;
    node->zero_is_missing = missing == MISSING_ZERO;
    node->missing_is_true =
        missing == MISSING_NONE ? 0 <= threshold : decision & DECISION_DEFAULT_LEFT;
}

static uint32_t child_index(const struct tree *tree, double child)
{
    return (uint32_t)(child >= 0 ? child : (double)tree->leaf_count - 2 - child);
}

/* The source's counts say how much of it is filled so far. */
static void append_tree(const struct tree *tree, uint32_t target, struct tree_source *source)
{
    uint32_t root = source->roots[source->tree_count++] = source->node_count;
    for (size_t i = 0; i + 1 < tree->leaf_count; i++) {
        struct tree_node *node = &source->nodes[source->node_count++];
        node->feature = (uint32_t)tree->lists[FEATURES][i];
        node->if_true = root + child_index(tree, tree->lists[LEFT][i]);
        node->if_false = root + child_index(tree, tree->lists[RIGHT][i]);
        int decision = (int)tree->lists[DECISIONS][i];
        if (decision & DECISION_CATEGORICAL) {
            node->test = TREE_CATEGORY;
            node->first = source->member_count;
            node->count = set_members(tree, (size_t)tree->lists[THRESHOLDS][i],
                                      source->members + node->first);
            source->member_count += node->count;
        } else {
            set_threshold(node, tree->lists[THRESHOLDS][i], decision);
        }
    }
    for (size_t i = 0; i < tree->leaf_count; i++) {
        source->nodes[source->node_count++] =
            (struct tree_node){TREE_LEAF, .first = source->weight_count, .count = 1};
        source->weights[source->weight_count++] =
            (struct tree_weight){tree->lists[LEAVES][i], target};
    }
}

static int convert_trees(const struct lightgbm_trees *model, struct tree *trees,
                         struct tree_source *source, struct error *error)
{
    size_t count = source->tree_count = model->sections->tree_count;
    for (size_t i = 0; i < count; i++) {
        int status = read_tree(&model->sections->trees[i], &trees[i], error);
        if (status == 0)
            status = count_tree(&trees[i], model->feature_count, source, error);
        if (status < 0)
            return fail_within(error, status, "tree %zu", i);
    }
    int status = tree_source_allocate(source, error);
    source->tree_count = source->node_count = source->weight_count = source->member_count = 0;
    for (size_t i = 0; status == 0 && i < count; i++)
        append_tree(&trees[i], i % model->class_count, source);
    return status;
}

int lightgbm_read_trees(void *context, struct tree_source *source, struct error *error)
{
    const struct lightgbm_trees *model = context;
    source->target_count = model->class_count;
    source->aggregate = TREE_SUM;
    if (section_value(&model->sections->header, "average_output")) {
        source->aggregate = TREE_AVERAGE;
        source->divisor = model->sections->tree_count / model->class_count;
    }
    source->double_features = model->double_features;
    source->double_sums = true;

    struct tree *trees = calloc(model->sections->tree_count + 1, sizeof *trees);
    if (!trees)
        return fail_memory(error);
    int status = convert_trees(model, trees, source, error);
    for (size_t i = 0; i < model->sections->tree_count; i++)
        for (enum list list = 0; list < LISTS; list++)
            free(trees[i].lists[list]);
    free(trees);
    return status;
}
