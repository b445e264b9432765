/* A B in 16 or 8 bits, which products widen in registers. It is a line of floats that are 1 or 0,
 * and then row-major panels of PANEL_COLUMNS, padded with zeros. A panel of bytes starts with its
 * columns' scales and zero points, as floats. */
#pragma once

#include "engine/kernels/matrix/layout.h"

#include <stdint.h>

/* In that line: all elements are finite; and so they are, and all zero points are 0 when signed. */
enum { NARROW_IS_FINITE, NARROW_IS_PLAIN };

#define NARROW_HEADER_BYTES (LINE_FLOATS * sizeof(float))

static inline size_t narrow_element_bytes(enum matrix_layout layout)
{
    return layout == MATRIX_INT8 ? 1 : 2;
}

/* The two halves of each line of bfloat16 are interleaved, so that a shift widens the one and a
 * mask the other. */
static inline size_t bfloat16_place(size_t column)
{
    size_t within = column % ((size_t)2 * LINE_FLOATS);
    return column - within + within % LINE_FLOATS * 2 + within / LINE_FLOATS;
}

static inline size_t narrow_scale_bytes(enum matrix_layout layout)
{
    return layout == MATRIX_INT8 ? sizeof(float) * 2 * PANEL_COLUMNS : 0;
}

static inline size_t narrow_panel_bytes(enum matrix_layout layout, size_t depth)
{
    return narrow_scale_bytes(layout) + depth * PANEL_COLUMNS * narrow_element_bytes(layout);
}

static inline size_t narrow_bytes(enum matrix_layout layout, size_t depth, size_t columns)
{
    size_t panels = (columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    return NARROW_HEADER_BYTES + panels * narrow_panel_bytes(layout, depth);
}

/* Element [k, column] is elements[k * depth_stride + column * column_stride]. For the 16-bit
 * layouts those are floats. For MATRIX_INT8 they are levels, and stand for (level - zero) * scale.
 */
struct narrow_source {
    enum matrix_layout layout;
    size_t depth, columns, depth_stride, column_stride;
    const void *elements;
    const float *scales;
    const uint8_t *zeros;
    size_t scale_stride, zero_stride; /* 0 or 1 */
    bool is_signed;
};

/* Returns 0, or else a finite element that became infinite. */
float narrow_pack(void *packed, const struct narrow_source *source);
