/* Turns an Einsum of two float32 operands into a MatMul between transpositions. */
#include "engine/ops/dense/einsum_equation.h"
#include "engine/ops/dense/family.h"

/* A term in three groups of axes, each of which MatMul sees as one. */
struct grouping {
    struct einsum_term term;
    int64_t sizes[3];
};

static struct grouping group_labels(const struct einsum_equation *equation, uint64_t batch,
                                    uint64_t rows, uint64_t columns)
{
    const uint64_t groups[] = {batch, rows, columns};
    struct grouping grouping = {.sizes = {1, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (uint64_t left = groups[i]; left; left &= left - 1) {
            int label = __builtin_ctzll(left);
            grouping.term.labels[grouping.term.rank++] = (uint8_t)label;
            grouping.sizes[i] *= equation->sizes[label];
        }
    }
    return grouping;
}

static struct value *insert_reordered(struct node *place, struct value *value,
                                      const struct einsum_term *from, const struct einsum_term *to)
{
    int64_t order[RINGSIDE_MAX_RANK] = {0};
    bool moves = false;
    for (int axis = 0; axis < to->rank; axis++) {
        while (from->labels[order[axis]] != to->labels[axis])
            order[axis]++;
        moves |= order[axis] != axis;
    }
    return moves ? insert_transpose(place, value, order, (size_t)to->rank) : value;
}

static struct value *insert_matrix(struct node *place, struct value *value,
                                   const struct einsum_term *term, const struct grouping *grouping)
{
    const int64_t *sizes = grouping->sizes;
    ringside_shape shape = {3, {sizes[0], sizes[1], sizes[2]}};
    if (sizes[0] == 1)
        shape = (ringside_shape){2, {sizes[1], sizes[2]}};
    return insert_reshape(place, insert_reordered(place, value, term, &grouping->term), &shape);
}

/* Static, with no diagonal, no broadcasting and nothing empty. */
static bool is_plain(const struct einsum_equation *equation, const struct einsum_term *term,
                     const struct value *value)
{
    ringside_shape shape = einsum_shape(equation, term);
    return value_elements(value) > 0 && shape_equal(&shape, &value->shape) &&
           __builtin_popcountll(einsum_label_set(term)) == term->rank;
}

int simplify_einsum(struct node *node, struct error *error)
{
    (void)error;
    struct einsum_equation equation;
    if (node->input_count != 2 || node->inputs[0]->type != RINGSIDE_FLOAT32 ||
        !einsum_resolve_node(node, &equation))
        return 0;
    const struct einsum_term *terms = equation.operands;
    uint64_t left = einsum_label_set(&terms[0]), right = einsum_label_set(&terms[1]);
    uint64_t kept = einsum_label_set(&equation.result);
    if ((left ^ right) & ~kept || !is_plain(&equation, &terms[0], node->inputs[0]) ||
        !is_plain(&equation, &terms[1], node->inputs[1]))
        return 0;

    uint64_t batch = left & right & kept, summed = left & right & ~kept;
    struct grouping a = group_labels(&equation, batch, left & ~right, summed);
    struct grouping b = group_labels(&equation, batch, summed, right & ~left);
    struct grouping c = group_labels(&equation, batch, left & ~right, right & ~left);
    struct value *a_matrix = insert_matrix(node, node->inputs[0], &terms[0], &a);
    struct value *b_matrix = insert_matrix(node, node->inputs[1], &terms[1], &b);
    ringside_shape shape = einsum_shape(&equation, &c.term);
    struct value *product =
        insert_reshape(node, INSERT(node, "MatMul", a_matrix, b_matrix), &shape);
    value_replace(node->outputs[0], insert_reordered(node, product, &c.term, &equation.result));
    return 0;
}
