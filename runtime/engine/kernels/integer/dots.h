/* What an integer product needs of each instruction set. In every 32-bit lane:
 *
 *   add_pairs(sum, b, a)   adds the two products of b's and a's signed 16-bit halves
 *   add_quads(sum, b, a)   adds the four products of their bytes. Those of b are signed, and so are
 *                          those of a if QUAD_FLIP is not 0. It needs has_dot_products()
 *
 * Neither saturates. The dot products are in assembly because the rest of the kernel has to run
 * without them. */
#pragma once

#include "engine/kernels/integer/product.h"
#include "engine/kernels/vector.h"

/* Unsigned, so that sums can wrap round. */
typedef uint32_t words __attribute__((vector_size(sizeof(vec))));
typedef uint16_t half_words __attribute__((vector_size(sizeof(vec))));
typedef int32_t signed_words __attribute__((vector_size(sizeof(vec))));
typedef int16_t signed_half_words __attribute__((vector_size(sizeof(vec))));

#define PANEL_VECTORS (INTEGER_PANEL / VEC_WIDTH)

VEC_INLINE words load_words(const void *from)
{
    words x;
    memcpy(&x, from, sizeof x);
    return x;
}

VEC_INLINE words splat_word(uint32_t x)
{
    return (words){0} + x;
}

/* These two convert between a byte and a word in each lane, which gcc would do lane by lane. */
VEC_INLINE words widen_bytes(const uint8_t *from)
{
#if defined(KERNEL_ISA_AVX512)
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(KERNEL_ISA_AVX2)
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#elif defined(KERNEL_ISA_NEON)
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
#else
    return splat_word(*from);
#endif
}

VEC_INLINE void store_low_bytes(uint8_t *to, words x)
{
#if defined(KERNEL_ISA_AVX512)
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)x));
#elif defined(KERNEL_ISA_AVX2)
    __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((void *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves),
                                                    _mm256_extracti128_si256(halves, 1)));
#elif defined(KERNEL_ISA_NEON)
    uint16x4_t halves = vmovn_u32(x);
    uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));
    memcpy(to, &bytes, VEC_WIDTH);
#else
    *to = (uint8_t)x[0];
#endif
}

#if defined(KERNEL_ISA_AVX512) || defined(KERNEL_ISA_AVX2)
#define QUAD_FLIP 0

#if defined(KERNEL_ISA_AVX512)
#define HAS_VNNI __builtin_cpu_supports("avx512vnni")
#define DOT_INSTRUCTION "vpdpbusd %2, %1, %0"
#elif __GNUC__ >= 11
#define HAS_VNNI __builtin_cpu_supports("avxvnni")
#define DOT_INSTRUCTION "%{vex%} vpdpbusd %2, %1, %0"
#else /* older compilers and assemblers do not know AVX-VNNI */
#define HAS_VNNI false
#define DOT_INSTRUCTION ""
#endif

static inline bool has_dot_products(void)
{
    return HAS_VNNI;
}

VEC_INLINE words add_pairs(words sum, words b, uint32_t a)
{
#if defined(KERNEL_ISA_AVX512)
    sum += (words)_mm512_madd_epi16((__m512i)b, (__m512i)splat_word(a));
#else
    sum += (words)_mm256_madd_epi16((__m256i)b, (__m256i)splat_word(a));
#endif
    /* Left free to reorder the additions, the compiler runs out of registers. */
    __asm__ volatile("" : "+v"(sum));
    return sum;
}

VEC_INLINE words add_quads(words sum, words b, uint32_t a)
{
    __asm__(DOT_INSTRUCTION : "+v"(sum) : "v"(splat_word(a)), "v"(b));
    return sum;
}

#elif defined(KERNEL_ISA_NEON)
#include <sys/auxv.h>

#define QUAD_FLIP BYTE_SIGN

#if defined(__ARM_FEATURE_DOTPROD)
#define ALLOW_DOT_PRODUCTS ""
#else
#define ALLOW_DOT_PRODUCTS ".arch armv8.2-a+dotprod\n\t"
#endif

static inline bool has_dot_products(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

VEC_INLINE words add_pairs(words sum, words b, uint32_t a)
{
    int16x4_t pair = vreinterpret_s16_u32(vdup_n_u32(a));
    int32x4_t low = vmlal_lane_s16((int32x4_t)sum, vmovn_s32((int32x4_t)b), pair, 0);
    return (words)vmlal_lane_s16(low, vshrn_n_s32((int32x4_t)b, 16), pair, 1);
}

VEC_INLINE words add_quads(words sum, words b, uint32_t a)
{
    __asm__(ALLOW_DOT_PRODUCTS "sdot %0.4s, %1.16b, %2.16b"
            : "+w"(sum)
            : "w"(b), "w"(splat_word(a)));
    return sum;
}

#else
/* As Arm has them, so that every host tests the arithmetic around that. */
#define QUAD_FLIP BYTE_SIGN

static inline bool has_dot_products(void)
{
    return true;
}

VEC_INLINE words add_pairs(words sum, words b, uint32_t a)
{
    words low = (words)((signed_words)(b << 16) >> 16), high = (words)((signed_words)b >> 16);
    return sum + low * (a & UINT16_MAX) + high * (a >> 16);
}

VEC_INLINE words add_quads(words sum, words b, uint32_t a)
{
    UNROLLED
    for (int shift = 0; shift < 32; shift += 8)
        sum += (words)((signed_words)(b << (24 - shift)) >> 24) * (uint32_t)(int8_t)(a >> shift);
    return sum;
}
#endif
