/* AArch64 NEON. Include engine/kernels/vector.h, which has the contracts. */
#pragma once

#include <arm_neon.h>

#define ISA_NAME(name) name##_neon
#define VEC_WIDTH 4
#define VEC_REGISTERS 32

typedef float32x4_t vec;
typedef int32x4_t vec_int;
typedef uint32x4_t vec_mask;

VEC_INLINE vec vec_splat(float x)
{
    return vdupq_n_f32(x);
}

VEC_INLINE vec vec_load(const float *from)
{
    return vld1q_f32(from);
}

VEC_INLINE void vec_store(float *to, vec x)
{
    vst1q_f32(to, x);
}

VEC_INLINE vec_mask vec_first_lanes(size_t count)
{
    return vcltq_u32((uint32x4_t){0, 1, 2, 3}, vdupq_n_u32((uint32_t)count));
}

VEC_INLINE vec vec_load_first(const float *from, size_t count)
{
    if (count == VEC_WIDTH)
        return vec_load(from);
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

VEC_INLINE void vec_store_first(float *to, vec x, size_t count)
{
    if (count == VEC_WIDTH) {
        vec_store(to, x);
        return;
    }
    if (count & 2)
        vst1_f32(to, vget_low_f32(x));
    if (count & 1)
        to[count - 1] = count & 2 ? x[2] : x[0];
}

VEC_INLINE vec vec_gather(const float *from, vec_int indices)
{
    return (vec){from[indices[0]], from[indices[1]], from[indices[2]], from[indices[3]]};
}

VEC_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

VEC_INLINE vec vec_min(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

VEC_INLINE vec vec_max(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

VEC_INLINE vec vec_sqrt(vec x)
{
    return vsqrtq_f32(x);
}

VEC_INLINE vec vec_floor(vec x)
{
    return vrndmq_f32(x);
}

VEC_INLINE vec vec_ceil(vec x)
{
    return vrndpq_f32(x);
}

VEC_INLINE vec vec_round(vec x)
{
    return vrndnq_f32(x);
}

VEC_INLINE vec_mask vec_less(vec a, vec b)
{
    return vcltq_f32(a, b);
}

VEC_INLINE vec_mask vec_less_equal(vec a, vec b)
{
    return vcleq_f32(a, b);
}

VEC_INLINE vec_mask vec_equal(vec a, vec b)
{
    return vceqq_f32(a, b);
}

VEC_INLINE vec_mask vec_is_nan(vec x)
{
    return vmvnq_u32(vceqq_f32(x, x));
}

VEC_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return vbslq_f32(mask, if_true, if_false);
}

VEC_INLINE unsigned vec_mask_bits(vec_mask mask)
{
    return vaddvq_u32(mask & (uint32x4_t){1, 2, 4, 8});
}

VEC_INLINE float vec_sum(vec x)
{
    return vaddvq_f32(x);
}

VEC_INLINE float vec_largest(vec x)
{
    return vmaxvq_f32(x);
}

VEC_INLINE vec vec_from_int(vec_int x)
{
    return vcvtq_f32_s32(x);
}

VEC_INLINE void vec_transpose(vec rows[VEC_WIDTH])
{
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]);
    float32x4x2_t odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

VEC_INLINE vec vec_even_lanes(vec a, vec b)
{
    return vuzp1q_f32(a, b);
}

VEC_INLINE vec vec_odd_lanes(vec a, vec b)
{
    return vuzp2q_f32(a, b);
}
