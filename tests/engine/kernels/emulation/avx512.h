/* With -Demulate_avx512=true, this comes before each source of the AVX-512 kernels, which are then
 * compiled for AVX2. SIMDe supplies most intrinsics. Those below are missing from Debian's release,
 * or differ there from the instruction. */
#pragma once

#include "detection.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Ahead of the macros at the end, since the C library has its own use for __asm__. */
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef float float_lanes __attribute__((vector_size(64)));
typedef int32_t int_lanes __attribute__((vector_size(64)));

#define EMULATION static __attribute__((noinline, unused))

/* Like the instructions, these two touch no memory outside the mask. */
EMULATION __m512 emulated_load_masked(unsigned mask, const float *from)
{
    float_lanes x;
    for (int lane = 0; lane < 16; lane++)
        x[lane] = mask >> lane & 1 ? from[lane] : 0;
    return x;
}

EMULATION void emulated_store_masked(float *to, unsigned mask, float_lanes x)
{
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1)
            to[lane] = x[lane];
}

EMULATION __m512 emulated_gather(__m512i indices, const void *from, int scale)
{
    float_lanes x;
    for (int lane = 0; lane < 16; lane++)
        x[lane] = *(const float *)((const char *)from + ((int_lanes)indices)[lane] * (long)scale);
    return x;
}

/* It rounds once, also where 2^n itself is out of range. */
EMULATION __m512 emulated_scale(float_lanes x, float_lanes n)
{
    for (int lane = 0; lane < 16; lane++)
        x[lane] = (float)(x[lane] * exp2(floor(n[lane])));
    return x;
}

/* In halves, as gcc's intrinsics do. */
EMULATION float emulated_reduce(__m512 x, bool is_sum)
{
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            x[i] = is_sum ? x[i + half] + x[i] : x[i + half] > x[i] ? x[i + half] : x[i];
    return x[0];
}

EMULATION __m512 emulated_widen_halves(__m256i halves)
{
    float_lanes x;
    for (int lane = 0; lane < 16; lane++)
        x[lane] = _cvtsh_ss(((__v16hu)halves)[lane]);
    return x;
}

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_i32gather_ps
#undef _mm512_scalef_ps
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps
#undef _mm512_cvtph_ps
#undef _mm512_shuffle_f32x4
#undef _mm512_madd_epi16
#undef _mm512_roundscale_ps
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi32_epi8
#define _mm512_maskz_loadu_ps emulated_load_masked
#define _mm512_mask_storeu_ps emulated_store_masked
#define _mm512_i32gather_ps emulated_gather
#define _mm512_scalef_ps emulated_scale
#define _mm512_reduce_add_ps(x) emulated_reduce(x, true)
#define _mm512_reduce_max_ps(x) emulated_reduce(x, false)
#define _mm512_cvtph_ps emulated_widen_halves
#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_roundscale_ps(x, mode) simde_mm512_roundscale_ps(x, (mode))
#define _mm512_cvtepi32_ps(x) __builtin_convertvector((int_lanes)(x), float_lanes)
#define _mm512_cvtepi32_epi16(x) ((__m256i) __builtin_convertvector((int_lanes)(x), __v16hi))
#define _mm512_cvtepi8_epi32(x) ((__m512i) __builtin_convertvector((__v16qs)(x), int_lanes))
#define _mm512_cvtepu8_epi32(x) ((__m512i) __builtin_convertvector((__v16qu)(x), int_lanes))
#define _mm512_cvtepi32_epi8(x) ((__m128i) __builtin_convertvector((int_lanes)(x), __v16qs))

/* No register holds such a vector, so `__asm__(...)` and `__asm__ volatile(...)` become nothing.
 * All but the dot product only steer the compiler. */
enum { no_assembly };
#define no_assembly(...) 0
#define volatile(...)
#define __asm__ (void)no_assembly

#define add_quads add_quads_in_assembly
#include "engine/kernels/integer/dots.h"
#undef add_quads

VEC_INLINE words add_quads(words sum, words b, uint32_t a)
{
    return (words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)splat_word(a), (__m512i)b);
}
