#include "engine/kernels/pointwise/resample.h"

#include "engine/kernels/vector.h"

/* A vector of row[sources[lane]]. When a row grows they lie within one vector, and rearranging that
 * is several times quicker than a gather. */
VEC_INLINE vec pick(const float *row, int32_t length, const int32_t *sources)
{
    vec_int indices;
    memcpy(&indices, sources, sizeof indices);
    int32_t first = sources[0] < length - VEC_WIDTH ? sources[0] : length - VEC_WIDTH;
    __attribute__((unused)) bool are_near =
        first >= 0 && sources[VEC_WIDTH - 1] - first < VEC_WIDTH;
#if defined(KERNEL_ISA_AVX512)
    if (are_near)
        return _mm512_permutexvar_ps((__m512i)(indices - first), vec_load(row + first));
#elif defined(KERNEL_ISA_AVX2)
    if (are_near)
        return _mm256_permutevar8x32_ps(vec_load(row + first), (__m256i)(indices - first));
#endif
    return vec_gather(row, indices);
}

static void resample_short_row(const struct resampling *how, float *to, const float *from)
{
    for (size_t i = 0; i < how->output; i++) {
        float sum = 0;
        for (size_t tap = 0, at = i; how->weights && tap < how->taps; tap++, at += how->output)
            sum += how->weights[at] * from[how->sources[at]];
        memcpy(to + i, how->weights ? &sum : from + how->sources[i], sizeof sum);
    }
}

VEC_INLINE vec resample_at(const struct resampling *how, const float *from, size_t at, bool blends)
{
    if (!blends)
        return pick(from, (int32_t)how->input, how->sources + at);
    vec sum = vec_zero();
    for (size_t tap = 0; tap < how->taps; tap++, at += how->output)
        sum += vec_load(how->weights + at) * pick(from, (int32_t)how->input, how->sources + at);
    return sum;
}

/* Also writes the next row, if that is the same. The last vector overlaps the one before it. */
VEC_INLINE void resample_row(const struct resampling *how, float *to, const float *from,
                             bool blends, bool twice)
{
    size_t last = how->output - VEC_WIDTH;
    for (size_t i = 0; i < how->output; i += VEC_WIDTH) {
        size_t at = i < last ? i : last;
        vec result = resample_at(how, from, at, blends);
        vec_store(to + at, result);
        if (twice)
            vec_store(to + how->output + at, result);
    }
}

static void resample_rows(const struct resampling *given, float *to, const float *from,
                          const int64_t *row_sources, size_t rows)
{
    const struct resampling how = *given; /* which the stores then cannot alias */
    for (size_t row = 0; row < rows; row++) {
        const float *source = from + (row_sources ? (size_t)row_sources[row] : row) * how.input;
        if (how.output < VEC_WIDTH)
            resample_short_row(given, to + row * how.output, source);
        else if (how.weights)
            resample_row(&how, to + row * how.output, source, true, false);
        else if (row_sources && row + 1 < rows && row_sources[row + 1] == row_sources[row])
            resample_row(&how, to + row++ * how.output, source, false, true);
        else
            resample_row(&how, to + row * how.output, source, false, false);
    }
}

const struct resample_kernels ISA_NAME(resample_kernels) = {.rows = resample_rows};
