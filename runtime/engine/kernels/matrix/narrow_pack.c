#include "engine/kernels/matrix/narrow.h"

#include "base/half.h"

#include <math.h>

struct findings {
    bool is_finite, has_zeros;
    float overflow;
};

static void pack_halves(const struct narrow_source *source, size_t column, uint16_t *to,
                        struct findings *findings)
{
    const float *from = (const float *)source->elements + column * source->column_stride;
    bool is_float16 = source->layout == MATRIX_FLOAT16;
    for (size_t k = 0; k < source->depth; k++, to += PANEL_COLUMNS) {
        float weight = from[k * source->depth_stride];
        *to = is_float16 ? float16_from_float(weight) : bfloat16_from_float(weight);
        if (isfinite(is_float16 ? float16_to_float(*to) : bfloat16_to_float(*to)))
            continue;
        findings->is_finite = false;
        if (isfinite(weight))
            findings->overflow = weight;
    }
}

static int signed_level(const struct narrow_source *source, uint8_t level)
{
    return source->is_signed ? (int8_t)level : level + INT8_MIN;
}

static void pack_bytes(const struct narrow_source *source, size_t column, void *panel,
                       struct findings *findings)
{
    const uint8_t *from = (const uint8_t *)source->elements + column * source->column_stride;
    float *scale = (float *)panel + column % PANEL_COLUMNS, *zero = scale + PANEL_COLUMNS;
    int8_t *to = (int8_t *)panel + narrow_scale_bytes(MATRIX_INT8) + column % PANEL_COLUMNS;
    *scale = source->scales[column * source->scale_stride];
    *zero = (float)signed_level(source, source->zeros[column * source->zero_stride]);
    findings->has_zeros |= *zero != 0;
    findings->is_finite &= isfinite(*scale * UINT8_MAX) != 0;
    for (size_t k = 0; k < source->depth; k++)
        to[k * PANEL_COLUMNS] = (int8_t)signed_level(source, from[k * source->depth_stride]);
}

float narrow_pack(void *packed, const struct narrow_source *source)
{
    struct findings findings = {.is_finite = true};
    memset(packed, 0, narrow_bytes(source->layout, source->depth, source->columns));
    for (size_t column = 0; column < source->columns; column++) {
        size_t within = column % PANEL_COLUMNS;
        void *panel = (char *)packed + narrow_bytes(source->layout, source->depth, column - within);
        if (source->layout == MATRIX_INT8)
            pack_bytes(source, column, panel, &findings);
        else if (source->layout == MATRIX_BFLOAT16)
            pack_halves(source, column, (uint16_t *)panel + bfloat16_place(within), &findings);
        else
            pack_halves(source, column, (uint16_t *)panel + within, &findings);
    }
    ((float *)packed)[NARROW_IS_FINITE] = findings.is_finite;
    ((float *)packed)[NARROW_IS_PLAIN] = findings.is_finite && !findings.has_zeros;
    return findings.overflow;
}
