/* Rounds floats, which have been divided by their scale, to levels. NaN becomes the lowest. */
#pragma once

#include "engine/kernels/integer/dots.h"

/* Added to a level, it leaves that in the float's low byte. */
#define LEVEL_TO_LOW_BYTE 0x1.8p23f

VEC_INLINE vec round_to_level(vec x, struct requantization levels, bool to_low_byte)
{
    vec level = vec_max(vec_round(x) + levels.zero, vec_splat(levels.lowest));
    level = vec_min(level, vec_splat(levels.lowest + UINT8_MAX));
    return to_low_byte ? level + LEVEL_TO_LOW_BYTE : level;
}

/* INTEGER_PANEL of them, as bytes. */
VEC_INLINE void store_panel_levels(uint8_t *to, const vec *x, struct requantization levels)
{
#if defined(KERNEL_ISA_AVX2)
    /* Saturating packs do most of the clamping. */
    vec limit = vec_splat(INT16_MAX);
    __m256i rounded = _mm256_packs_epi32(_mm256_cvtps_epi32(vec_min(limit, x[0])),
                                         _mm256_cvtps_epi32(vec_min(limit, x[1])));
    rounded = _mm256_adds_epi16(rounded, _mm256_set1_epi16((int16_t)(levels.zero - levels.lowest)));
    __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
    bytes = _mm_add_epi8(_mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)),
                         _mm_set1_epi8((int8_t)levels.lowest));
    _mm_storeu_si128((void *)to, bytes);
#else
    UNROLLED
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        vec level = round_to_level(x[v], levels, true);
        store_low_bytes(to + v * VEC_WIDTH, load_words(&level));
    }
#endif
}
