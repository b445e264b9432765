/* AVX2 with FMA. Include engine/kernels/vector.h, which has the contracts. */
#pragma once

#include <immintrin.h>

#define ISA_NAME(name) name##_avx2
#define VEC_WIDTH 8
#define VEC_REGISTERS 16

typedef float vec __attribute__((vector_size(32)));
typedef int32_t vec_int __attribute__((vector_size(sizeof(vec))));
typedef __m256 vec_mask;

VEC_INLINE vec vec_splat(float x)
{
    return _mm256_set1_ps(x);
}

VEC_INLINE vec vec_load(const float *from)
{
    return _mm256_loadu_ps(from);
}

VEC_INLINE void vec_store(float *to, vec x)
{
    _mm256_storeu_ps(to, x);
}

VEC_INLINE vec_mask vec_first_lanes(size_t count)
{
    return (vec_mask)((vec_int){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

VEC_INLINE vec vec_load_first(const float *from, size_t count)
{
    if (__builtin_constant_p(count) && count == VEC_WIDTH)
        return vec_load(from);
    return _mm256_maskload_ps(from, (__m256i)vec_first_lanes(count));
}

VEC_INLINE void vec_store_first(float *to, vec x, size_t count)
{
    /* Masked stores take tens of cycles on AMD processors. */
    if (count == VEC_WIDTH) {
        vec_store(to, x);
        return;
    }
    __m128 part = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(x, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, part);
}

VEC_INLINE vec vec_gather(const float *from, vec_int indices)
{
    return _mm256_i32gather_ps(from, (__m256i)indices, sizeof *from);
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

VEC_INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

VEC_INLINE vec vec_sqrt(vec x)
{
    return _mm256_sqrt_ps(x);
}

VEC_INLINE vec vec_floor(vec x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_ceil(vec x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec vec_round(vec x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vec_mask vec_less(vec a, vec b)
{
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

VEC_INLINE vec_mask vec_less_equal(vec a, vec b)
{
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

VEC_INLINE vec_mask vec_equal(vec a, vec b)
{
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

VEC_INLINE vec_mask vec_is_nan(vec x)
{
    return _mm256_cmp_ps(x, x, _CMP_UNORD_Q);
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return _mm256_blendv_ps(if_false, if_true, mask);
}

VEC_INLINE unsigned vec_mask_bits(vec_mask mask)
{
    return (unsigned)_mm256_movemask_ps(mask);
}

VEC_INLINE float vec_sum(vec x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

VEC_INLINE float vec_largest(vec x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

VEC_INLINE vec vec_from_int(vec_int x)
{
    return _mm256_cvtepi32_ps((__m256i)x);
}

VEC_INLINE void vec_transpose(vec rows[VEC_WIDTH])
{
    vec pairs[VEC_WIDTH], quads[VEC_WIDTH];
    UNROLLED
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int from = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

VEC_INLINE vec vec_even_lanes(vec a, vec b)
{
    return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0x88), 0xd8);
}

VEC_INLINE vec vec_odd_lanes(vec a, vec b)
{
    return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0xdd), 0xd8);
}
