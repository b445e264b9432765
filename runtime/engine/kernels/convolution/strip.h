/* Reads what one tap contributes to a vector of neighbouring outputs, from any row of a plane. */
#pragma once

#include "engine/kernels/convolution/parts.h"
#include "engine/kernels/vector_math.h"

/* Lane l is column `start + l * stride`, or 0 if that is outside the row. */
struct pixel_strip {
    ptrdiff_t start, width;
    vec_mask inside[2]; /* of the two vectors from `start` on */
};

/* The lanes l for which `start + l` is in [0, width). */
VEC_INLINE vec_mask lanes_inside(ptrdiff_t start, ptrdiff_t width)
{
    size_t before = start < 0 ? vec_lanes(-start) : 0;
    size_t end = start < width ? vec_lanes(width - start) : 0;
#if defined(KERNEL_ISA_AVX2)
    return _mm256_andnot_ps(vec_first_lanes(before), vec_first_lanes(end));
#else
    vec_mask up_to_end = vec_first_lanes(end), skipped = vec_first_lanes(before);
    return up_to_end ^ (up_to_end & skipped);
#endif
}

/* Touches no other lane's memory. */
VEC_INLINE vec load_lanes(const float *from, vec_mask lanes)
{
#if defined(KERNEL_ISA_AVX512)
    return _mm512_maskz_loadu_ps(lanes, from);
#elif defined(KERNEL_ISA_AVX2)
    return _mm256_maskload_ps(from, (__m256i)lanes);
#elif defined(KERNEL_ISA_NEON)
    if (vminvq_u32(lanes))
        return vec_load(from);
    return (vec){lanes[0] ? from[0] : 0, lanes[1] ? from[1] : 0, lanes[2] ? from[2] : 0,
                 lanes[3] ? from[3] : 0};
#else
    return lanes ? *from : 0;
#endif
}

/* For outputs from `output` on. `stride` is the axis's own, as a constant where that matters. */
VEC_INLINE struct pixel_strip strip_at(const struct window_axis *columns, ptrdiff_t output,
                                       ptrdiff_t tap, ptrdiff_t stride)
{
    ptrdiff_t start = columns->first + output * stride + tap * columns->dilation;
    return (struct pixel_strip){
        start,
        columns->input,
        {lanes_inside(start, columns->input), lanes_inside(start + VEC_WIDTH, columns->input)},
    };
}

/* Like strip_load(), with `fill` outside the row. */
VEC_INLINE vec strip_gather(const struct pixel_strip *strip, const float *row, ptrdiff_t stride,
                            float fill)
{
    float lanes[VEC_WIDTH];
    for (ptrdiff_t lane = 0, at = strip->start; lane < VEC_WIDTH; lane++, at += stride)
        lanes[lane] = at >= 0 && at < strip->width ? row[at] : fill;
    return vec_load(lanes);
}

VEC_INLINE vec strip_load(const struct pixel_strip *strip, const float *row, ptrdiff_t stride)
{
    if (stride > 2)
        return strip_gather(strip, row, stride, 0);
    vec low = load_lanes(row + strip->start, strip->inside[0]);
    if (stride == 1)
        return low;
    return vec_even_lanes(low, load_lanes(row + strip->start + VEC_WIDTH, strip->inside[1]));
}

/* Stages one group's input for a convolution whose axes have been cut down to one band. */
void ISA_NAME(stage_band)(const struct convolution *band, float *to, const float *input);
