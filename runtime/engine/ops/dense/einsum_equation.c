#include "engine/ops/dense/einsum_equation.h"

#include <string.h>

#define FIRST_LETTER RINGSIDE_MAX_RANK

/* A term as it is written. */
struct written_term {
    struct einsum_term letters;
    int ellipsis; /* how many letters precede it, or -1 */
};

static int letter_label(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return FIRST_LETTER + letter - 'A';
    return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + 26 + letter - 'a' : -1;
}

/* Stops at the first character that cannot belong to the term. */
static const char *read_term(const char *text, struct written_term *term)
{
    *term = (struct written_term){.ellipsis = -1};
    for (;; text++) {
        if (letter_label(*text) >= 0 && term->letters.rank < RINGSIDE_MAX_RANK) {
            term->letters.labels[term->letters.rank++] = (uint8_t)letter_label(*text);
        } else if (term->ellipsis < 0 && strncmp(text, "...", 3) == 0) {
            term->ellipsis = term->letters.rank;
            text += 2;
        } else if (*text != ' ') {
            return text;
        }
    }
}

/* The ellipsis takes the last of the unnamed labels, so that operands align at the right. */
static bool expand_term(const struct written_term *written, int rank, struct einsum_term *term)
{
    int unnamed = rank - written->letters.rank;
    if (rank > RINGSIDE_MAX_RANK || unnamed < 0 || (unnamed > 0 && written->ellipsis < 0))
        return false;
    term->rank = rank;
    for (int axis = 0, letter = 0; axis < rank; axis++) {
        int position = axis - written->ellipsis;
        term->labels[axis] = position >= 0 && position < unnamed
                                 ? (uint8_t)(FIRST_LETTER - unnamed + position)
                                 : written->letters.labels[letter++];
    }
    return true;
}

uint64_t einsum_label_set(const struct einsum_term *term)
{
    uint64_t set = 0;
    for (int axis = 0; axis < term->rank; axis++)
        set |= 1ull << term->labels[axis];
    return set;
}

/* Adds the labels that were already used to `repeated`. */
static bool merge_sizes(struct einsum_equation *equation, const struct einsum_term *term,
                        const ringside_shape *shape, uint64_t *repeated)
{
    for (int axis = 0; axis < term->rank; axis++) {
        uint64_t bit = 1ull << term->labels[axis];
        int64_t *size = &equation->sizes[term->labels[axis]], given = shape->dims[axis];
        if (!(equation->used & bit) || *size == 1 || (*size < 0 && given != 1))
            *size = given;
        else if (given >= 0 && given != 1 && given != *size)
            return false;
        *repeated |= equation->used & bit;
        equation->used |= bit;
    }
    return true;
}

static int resolve_result(const char *text, uint64_t repeated, struct einsum_equation *equation,
                          struct error *error)
{
    uint64_t unnamed = equation->used & ((1u << FIRST_LETTER) - 1);
    struct einsum_term *result = &equation->result;
    if (*text == '\0') {
        uint64_t kept = (equation->used & ~repeated) | unnamed;
        if (__builtin_popcountll(kept) > RINGSIDE_MAX_RANK)
            return fail(error, -ENOTSUP, "the result has more than %d axes", RINGSIDE_MAX_RANK);
        for (result->rank = 0; kept; kept &= kept - 1)
            result->labels[result->rank++] = (uint8_t)__builtin_ctzll(kept);
        return 0;
    }

    struct written_term written;
    if (strncmp(text, "->", 2) != 0 || *read_term(text + 2, &written) != '\0')
        return fail(error, -EINVAL, "expected '->' and a result of at most %d letters at '%.40s'",
                    RINGSIDE_MAX_RANK, text);
    int rank = written.letters.rank + (written.ellipsis < 0 ? 0 : __builtin_popcountll(unnamed));
    if (!expand_term(&written, rank, result))
        return fail(error, -ENOTSUP, "the result has more than %d axes", RINGSIDE_MAX_RANK);
    uint64_t kept = einsum_label_set(result);
    if (kept & ~equation->used || __builtin_popcountll(kept) != rank)
        return fail(error, -EINVAL, "each letter of the result must be in an operand, and unique");
    return 0;
}

static int resolve(const char *text, const ringside_shape *const *shapes, size_t count,
                   struct einsum_equation *equation, struct error *error)
{
    uint64_t repeated = 0;
    equation->used = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && *text++ != ',')
            return fail(error, -EINVAL, "it has no term for input %zu", i);
        struct written_term written;
        text = read_term(text, &written);
        if (!expand_term(&written, shapes[i]->rank, &equation->operands[i]) ||
            !merge_sizes(equation, &equation->operands[i], shapes[i], &repeated))
            return fail(error, -EINVAL, "input %zu is %s, which does not fit its term", i,
                        shape_text(shapes[i]).text);
    }
    return resolve_result(text, repeated, equation, error);
}

int einsum_resolve(const char *text, const ringside_shape *const *shapes, size_t count,
                   struct einsum_equation *equation, struct error *error)
{
    int status = resolve(text, shapes, count, equation, error);
    return status < 0 ? fail_within(error, status, "equation '%.100s'", text) : 0;
}

bool einsum_resolve_node(const struct node *node, struct einsum_equation *equation)
{
    const ringside_shape *shapes[EINSUM_MAX_OPERANDS];
    for (size_t i = 0; i < node->input_count; i++) {
        shapes[i] = &node->inputs[i]->shape;
        if (shapes[i]->rank < 0)
            return false;
    }
    const char *text = node_string(node, "equation", "");
    return resolve(text, shapes, node->input_count, equation, NULL) == 0;
}

ringside_shape einsum_shape(const struct einsum_equation *equation, const struct einsum_term *term)
{
    ringside_shape shape = {.rank = term->rank};
    for (int axis = 0; axis < term->rank; axis++)
        shape.dims[axis] = equation->sizes[term->labels[axis]];
    return shape;
}
