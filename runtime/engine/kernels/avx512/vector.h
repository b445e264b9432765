/* AVX-512 F, DQ, BW and VL. Include engine/kernels/vector.h, which has the contracts. */
#pragma once

#include <immintrin.h>

#define ISA_NAME(name) name##_avx512
#define VEC_WIDTH 16
#define VEC_REGISTERS 32

typedef float vec __attribute__((vector_size(64)));
typedef int32_t vec_int __attribute__((vector_size(sizeof(vec))));
typedef __mmask16 vec_mask;

VEC_INLINE vec vec_splat(float x)
{
    return _mm512_set1_ps(x);
}

VEC_INLINE vec vec_load(const float *from)
{
    return _mm512_loadu_ps(from);
}

VEC_INLINE void vec_store(float *to, vec x)
{
    _mm512_storeu_ps(to, x);
}

VEC_INLINE vec_mask vec_first_lanes(size_t count)
{
    return (vec_mask)((1u << count) - 1);
}

VEC_INLINE vec vec_load_first(const float *from, size_t count)
{
    if (__builtin_constant_p(count) && count == VEC_WIDTH)
        return vec_load(from);
    return _mm512_maskz_loadu_ps(vec_first_lanes(count), from);
}

VEC_INLINE void vec_store_first(float *to, vec x, size_t count)
{
    _mm512_mask_storeu_ps(to, vec_first_lanes(count), x);
}

VEC_INLINE vec vec_gather(const float *from, vec_int indices)
{
    return _mm512_i32gather_ps((__m512i)indices, from, sizeof *from);
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

VEC_INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

VEC_INLINE vec vec_sqrt(vec x)
{
    return _mm512_sqrt_ps(x);
}

VEC_INLINE vec vec_floor(vec x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_ceil(vec x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_round(vec x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec_mask vec_less(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

VEC_INLINE vec_mask vec_less_equal(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

VEC_INLINE vec_mask vec_equal(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

VEC_INLINE vec_mask vec_is_nan(vec x)
{
    return _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q);
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return _mm512_mask_blend_ps(mask, if_false, if_true);
}

VEC_INLINE unsigned vec_mask_bits(vec_mask mask)
{
    return mask;
}

VEC_INLINE float vec_sum(vec x)
{
    return _mm512_reduce_add_ps(x);
}

VEC_INLINE float vec_largest(vec x)
{
    return _mm512_reduce_max_ps(x);
}

VEC_INLINE vec vec_from_int(vec_int x)
{
    return _mm512_cvtepi32_ps((__m512i)x);
}

VEC_INLINE void vec_transpose(vec rows[VEC_WIDTH])
{
    vec mixed[VEC_WIDTH];
    UNROLLED
    for (int i = 0; i < 16; i += 2) {
        mixed[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        mixed[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < 8; i++) {
        int from = i / 2 * 4 + i % 2;
        rows[2 * i] = _mm512_shuffle_ps(mixed[from], mixed[from + 2], 0x44);
        rows[2 * i + 1] = _mm512_shuffle_ps(mixed[from], mixed[from + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < 8; i++) {
        int at = i / 4 * 8 + i % 4;
        mixed[at] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0x88);
        mixed[at + 4] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0xdd);
    }
    UNROLLED
    for (int i = 0; i < 8; i++) {
        rows[i] = _mm512_shuffle_f32x4(mixed[i], mixed[i + 8], 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(mixed[i], mixed[i + 8], 0xdd);
    }
}

VEC_INLINE vec vec_even_lanes(vec a, vec b)
{
    const vec_int lanes = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)lanes, b);
}

VEC_INLINE vec vec_odd_lanes(vec a, vec b)
{
    const vec_int lanes = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return _mm512_permutex2var_ps(a, (__m512i)lanes, b);
}
