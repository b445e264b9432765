#include "engine/kernels/matrix/layout.h"

#include "base/checked.h"

#include <stdint.h>

size_t matrix_packed_floats(size_t depth, size_t columns)
{
    size_t padded = columns, floats;
    if (!packs_transposed(depth, columns) && !checked_align(columns, LINE_FLOATS, &padded))
        return SIZE_MAX;
    return checked_multiply(depth, padded, &floats) ? floats : SIZE_MAX;
}

void matrix_pack(float *packed, const float *b, size_t depth, size_t columns, size_t depth_stride,
                 size_t column_stride)
{
    if (packs_transposed(depth, columns)) {
        for (size_t column = 0; column < columns; column++)
            for (size_t k = 0; k < depth; k++)
                *packed++ = b[k * depth_stride + column * column_stride];
        return;
    }
    for (size_t panel = 0; panel < columns; panel += PANEL_COLUMNS) {
        size_t end = panel + panel_stride(columns - panel);
        for (size_t k = 0; k < depth; k++)
            for (size_t column = panel; column < end; column++)
                *packed++ = column < columns ? b[k * depth_stride + column * column_stride] : 0;
    }
}
