#include "engine/kernels/pointwise/move.h"

#include "engine/kernels/vector.h"

/* From here on the C library's copy is worth its call. */
#define LONG_RUN 2048

#define CACHE_LINE 64

VEC_INLINE void copy_piece(char *to, const char *from, size_t piece)
{
    if (VEC_WIDTH == 1 || piece < sizeof(vec)) {
        memcpy(to, from, piece);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < piece; i += sizeof(vec))
        vec_store((float *)(to + i), vec_load((const float *)(from + i)));
}

/* Moves of a constant size, `piece`, cover the run; the last one overlaps the one before it. A
 * `piece` of 0 leaves it to the library. */
VEC_INLINE void copy_run(char *to, const char *from, size_t bytes, size_t piece)
{
    if (piece == 0) {
        memcpy(to, from, bytes);
        return;
    }
    if (piece == CACHE_LINE)
        for (size_t i = 0; i + piece < bytes; i += piece)
            copy_piece(to + i, from + i, piece);
    else if (bytes != piece)
        copy_piece(to, from, piece);
    copy_piece(to + bytes - piece, from + bytes - piece, piece);
}

VEC_INLINE void copy_runs(char *to, const char *from, size_t bytes, size_t piece,
                          const struct move_axis axes[2])
{
    struct move_axis inner = axes[0], outer = axes[1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++)
        for (ptrdiff_t j = 0; j < (ptrdiff_t)inner.count; j++)
            copy_run(to + i * outer.to + j * inner.to, from + i * outer.from + j * inner.from,
                     bytes, piece);
}

static void copy(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    if (bytes >= LONG_RUN)
        return copy_runs(to, from, bytes, 0, axes);
    if (bytes >= CACHE_LINE)
        return copy_runs(to, from, bytes, CACHE_LINE, axes);
    if (bytes >= 32)
        return copy_runs(to, from, bytes, 32, axes);
    if (bytes >= 16)
        return copy_runs(to, from, bytes, 16, axes);
    if (bytes >= 8)
        return copy_runs(to, from, bytes, 8, axes);
    if (bytes == 4)
        return copy_runs(to, from, 4, 4, axes);
    if (bytes > 4)
        return copy_runs(to, from, bytes, 4, axes);
    if (bytes >= 2)
        return copy_runs(to, from, bytes, 2, axes);
    if (bytes == 1)
        return copy_runs(to, from, 1, 1, axes);
}

VEC_INLINE void transpose_block(char *to, ptrdiff_t to_stride, const char *from,
                                ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns)
{
    vec block[VEC_WIDTH];
    UNROLLED
    for (ptrdiff_t i = 0; i < VEC_WIDTH; i++) {
        const float *row = (const float *)(from + (i < rows ? i : 0) * from_stride);
        block[i] = columns == VEC_WIDTH ? vec_load(row) : vec_load_first(row, columns);
    }
    vec_transpose(block);
    UNROLLED
    for (ptrdiff_t i = 0; i < VEC_WIDTH; i++) {
        if (i < columns && rows == VEC_WIDTH)
            vec_store((float *)(to + i * to_stride), block[i]);
        else if (i < columns)
            vec_store_first((float *)(to + i * to_stride), block[i], rows);
    }
}

static void transpose(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    ptrdiff_t rows = axes[0].count, columns = axes[1].count;
    ptrdiff_t to_stride = axes[1].to, from_stride = axes[0].from;
    for (ptrdiff_t column = 0; column < columns; column += VEC_WIDTH) {
        for (ptrdiff_t row = 0; row < rows; row += VEC_WIDTH) {
            char *target = to + column * to_stride + row * bytes;
            const char *source = from + row * from_stride + column * bytes;
            if (row + VEC_WIDTH <= rows && column + VEC_WIDTH <= columns)
                transpose_block(target, to_stride, source, from_stride, VEC_WIDTH, VEC_WIDTH);
            else
                transpose_block(target, to_stride, source, from_stride, vec_lanes(rows - row),
                                vec_lanes(columns - column));
        }
    }
}

static void repeat(char *to, const char *from, size_t bytes, const struct move_axis axes[2])
{
    (void)bytes;
    size_t tail = axes[0].count % VEC_WIDTH, whole = axes[0].count - tail;
    struct move_axis outer = axes[1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)outer.count; i++) {
        float element, *row = (float *)(to + i * outer.to);
        memcpy(&element, from + i * outer.from, sizeof element);
        vec copies = vec_splat(element);
        for (size_t j = 0; j < whole; j += VEC_WIDTH)
            vec_store(row + j, copies);
        if (tail)
            vec_store_first(row + whole, copies, tail);
    }
}

const struct move_kernels ISA_NAME(move_kernels) = {
    .copy = copy,
    .transpose = transpose,
    .repeat = repeat,
};
