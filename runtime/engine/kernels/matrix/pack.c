#include "engine/kernels/matrix/layout.h"

#include "base/checked.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

size_t matrix_packed_floats(size_t depth, size_t columns)
{
    size_t floats;
    if (packs_transposed(depth, columns))
        return checked_multiply(depth, columns, &floats) ? floats : SIZE_MAX;
    bool fits = checked_align(columns, LINE_FLOATS, &floats) &&
                checked_multiply(depth, floats, &floats) &&
                checked_add(floats, LINE_FLOATS, &floats);
    return fits ? floats : SIZE_MAX;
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
    bool finite = true;
    for (size_t panel = 0; panel < columns; panel += PANEL_COLUMNS) {
        size_t end = panel + panel_stride(columns - panel);
        for (size_t k = 0; k < depth; k++) {
            for (size_t column = panel; column < end; column++, packed++) {
                *packed = column < columns ? b[k * depth_stride + column * column_stride] : 0;
                finite &= isfinite(*packed) != 0;
            }
        }
    }
    memset(packed, 0, LINE_FLOATS * sizeof *packed);
    *packed = finite;
}
