/* Shape arithmetic that both sides need. */
#pragma once

#include <ringside/tensor.h>
#include <stdbool.h>

#define SHAPE_TEXT_SIZE (RINGSIDE_MAX_RANK * 22 + 3)

struct shape_text {
    char text[SHAPE_TEXT_SIZE];
};

/* "[1, ?, 48]". Meant for a format argument: shape_text(&shape).text */
struct shape_text shape_text(const ringside_shape *shape);

bool shape_is_dynamic(const ringside_shape *shape);
bool shape_equal(const ringside_shape *a, const ringside_shape *b);

/* Whether `shape` has `pattern`'s rank and dimensions wherever those are not dynamic. */
bool shape_matches(const ringside_shape *pattern, const ringside_shape *shape);

/* Whether no dimension exceeds that of `largest`, which has the same rank. */
bool shape_within(const ringside_shape *shape, const ringside_shape *largest);

/* False if the rank or a dimension is dynamic or invalid, or the result exceeds PTRDIFF_MAX. */
bool shape_elements(const ringside_shape *shape, size_t *elements);
bool shape_bytes(const ringside_shape *shape, ringside_type type, size_t *bytes);
