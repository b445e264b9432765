#include "engine/kernels/pointwise/chain.h"

#include "engine/kernels/vector.h"

#include <math.h>

/* Powers that need no logarithm. */
enum { POWER_CUBE = OPERATION_COUNT, POWER_HALF };

struct tile {
    float *to;
    size_t rows, columns;
};

VEC_INLINE vec truth(vec_mask mask)
{
    return vec_select(mask, vec_splat(1), vec_zero());
}

VEC_INLINE vec falsehood(vec_mask mask)
{
    return vec_select(mask, vec_zero(), vec_splat(1));
}

VEC_INLINE vec evaluate(int operation, vec a, vec b, vec c)
{
    switch (operation) {
    case OPERATION_NEGATE:
        return -a;
    case OPERATION_ABS:
        return vec_abs(a);
    case OPERATION_SIGN:
        return vec_select(vec_less(vec_zero(), vec_abs(a)), vec_copy_sign(vec_splat(1), a), a);
    case OPERATION_RECIPROCAL:
        return 1.0f / a;
    case OPERATION_SQRT:
        return vec_sqrt(a);
    case OPERATION_FLOOR:
        return vec_floor(a);
    case OPERATION_CEIL:
        return vec_ceil(a);
    case OPERATION_ROUND:
        return vec_round(a);
    case OPERATION_IS_ZERO:
        return truth(vec_equal(a, vec_zero()));
    case OPERATION_IS_NONZERO:
        return falsehood(vec_equal(a, vec_zero()));
    case OPERATION_IS_NAN:
        return truth(vec_is_nan(a));
    case OPERATION_ADD:
        return a + b;
    case OPERATION_SUBTRACT:
        return a - b;
    case OPERATION_MULTIPLY:
        return a * b;
    case OPERATION_DIVIDE:
        return a / b;
    case OPERATION_MIN:
        return vec_min_or_nan(a, b);
    case OPERATION_MAX:
        return vec_max_or_nan(a, b);
    case OPERATION_PRELU:
        return vec_select(vec_less(a, vec_zero()), a * b, a);
    case OPERATION_EQUAL:
        return truth(vec_equal(a, b));
    case OPERATION_UNEQUAL:
        return falsehood(vec_equal(a, b));
    case OPERATION_LESS:
        return truth(vec_less(a, b));
    case OPERATION_LESS_EQUAL:
        return truth(vec_less_equal(a, b));
    case OPERATION_WHERE:
        return vec_select(vec_equal(a, vec_zero()), c, b);
    case OPERATION_CLIP:
        return vec_min(c, vec_max(b, a));
    case POWER_CUBE:
        return a * a * a;
    case POWER_HALF: /* unlike the root, it is positive for -0 and for -infinity */
        return vec_select(vec_equal(a, vec_splat(-INFINITY)), -a, vec_sqrt(a) + 0.0f);
    default:
        return a;
    }
}

/* `repeated` has a bit for each source that has one value for a whole row. */
VEC_INLINE vec evaluate_at(int operation, int arity, unsigned repeated, const float *const *rows,
                           const vec *held, size_t column, size_t lanes)
{
    vec operands[STEP_SOURCES] = {vec_zero(), vec_zero(), vec_zero()};
    UNROLLED
    for (int i = 0; i < arity; i++)
        operands[i] = repeated >> i & 1    ? held[i]
                      : lanes == VEC_WIDTH ? vec_load(rows[i] + column)
                                           : vec_load_first(rows[i] + column, lanes);
    return evaluate(operation, operands[0], operands[1], operands[2]);
}

VEC_INLINE void sweep_rows(int operation, int arity, unsigned repeated, struct tile tile,
                           const struct chain_slot *const *sources)
{
    size_t tail = tile.columns % VEC_WIDTH, whole = tile.columns - tail;
    for (size_t row = 0; row < tile.rows; row++, tile.to += tile.columns) {
        const float *rows[STEP_SOURCES];
        vec held[STEP_SOURCES];
        UNROLLED
        for (int i = 0; i < arity; i++) {
            rows[i] = (const float *)sources[i]->data + row * sources[i]->row_stride;
            held[i] = vec_splat(*rows[i]);
        }
        for (size_t column = 0; column < whole; column += VEC_WIDTH)
            vec_store(tile.to + column,
                      evaluate_at(operation, arity, repeated, rows, held, column, VEC_WIDTH));
        if (tail)
            vec_store_first(tile.to + whole,
                            evaluate_at(operation, arity, repeated, rows, held, whole, tail), tail);
    }
}

/* The two commonest layouts get loops with no branch inside. */
VEC_INLINE void sweep(int operation, int arity, struct tile tile,
                      const struct chain_slot *const *sources)
{
    unsigned repeated = 0;
    UNROLLED
    for (int i = 0; i < arity; i++)
        repeated |= (unsigned)(sources[i]->column_stride == 0) << i;
    unsigned all_but_first = (1u << arity) - 2;
    if (repeated == 0)
        sweep_rows(operation, arity, 0, tile, sources);
    else if (repeated == all_but_first)
        sweep_rows(operation, arity, all_but_first, tile, sources);
    else
        sweep_rows(operation, arity, repeated, tile, sources);
}

static size_t slot_index(const struct chain_slot *slot, size_t row, size_t column)
{
    return row * slot->row_stride + column * slot->column_stride;
}

static void power(struct tile tile, const struct chain_slot *const *sources)
{
    const float *bases = sources[0]->data, *exponents = sources[1]->data;
    bool is_scalar = slot_index(sources[1], tile.rows - 1, tile.columns - 1) == 0;
    float exponent = is_scalar ? *exponents : NAN;
    if (exponent == 2)
        return sweep(OPERATION_MULTIPLY, 2, tile,
                     (const struct chain_slot *[]){sources[0], sources[0]});
    if (exponent == 3)
        return sweep(POWER_CUBE, 1, tile, sources);
    if (exponent == 0.5f)
        return sweep(POWER_HALF, 1, tile, sources);
    for (size_t row = 0; row < tile.rows; row++)
        for (size_t column = 0; column < tile.columns; column++)
            *tile.to++ = powf(bases[slot_index(sources[0], row, column)],
                              exponents[slot_index(sources[1], row, column)]);
}

static void activate_tile(const struct activation *activation, struct tile tile,
                          const struct chain_slot *const *sources)
{
    const float *from = sources[0]->data;
    if (tile.rows > 1 || sources[0]->column_stride == 0) {
        sweep(OPERATION_COPY, 1, tile, sources);
        from = tile.to;
    }
    ISA_NAME(activation_kernels).apply(activation, tile.to, from, tile.rows * tile.columns);
}

static bool rows_adjoin(const struct chain_slot *slot, size_t columns)
{
    return slot->row_stride == slot->column_stride * columns;
}

static void run_step(const struct chain_step *step, const struct chain_slot *slots, float *to,
                     size_t rows, size_t columns)
{
    const struct chain_slot *sources[] = {&slots[step->sources[0]], &slots[step->sources[1]],
                                          &slots[step->sources[2]]};
    struct tile tile = {to, rows, columns};
    if (rows > 1 && rows_adjoin(sources[0], columns) && rows_adjoin(sources[1], columns) &&
        rows_adjoin(sources[2], columns))
        tile = (struct tile){to, 1, rows * columns};

    switch (step->operation) {
    case OPERATION_ACTIVATE:
        return activate_tile(&step->activation, tile, sources);
    case OPERATION_POWER:
        return power(tile, sources);
    case OPERATION_NEGATE:
        return sweep(OPERATION_NEGATE, 1, tile, sources);
    case OPERATION_ABS:
        return sweep(OPERATION_ABS, 1, tile, sources);
    case OPERATION_SIGN:
        return sweep(OPERATION_SIGN, 1, tile, sources);
    case OPERATION_RECIPROCAL:
        return sweep(OPERATION_RECIPROCAL, 1, tile, sources);
    case OPERATION_SQRT:
        return sweep(OPERATION_SQRT, 1, tile, sources);
    case OPERATION_FLOOR:
        return sweep(OPERATION_FLOOR, 1, tile, sources);
    case OPERATION_CEIL:
        return sweep(OPERATION_CEIL, 1, tile, sources);
    case OPERATION_ROUND:
        return sweep(OPERATION_ROUND, 1, tile, sources);
    case OPERATION_IS_ZERO:
        return sweep(OPERATION_IS_ZERO, 1, tile, sources);
    case OPERATION_IS_NONZERO:
        return sweep(OPERATION_IS_NONZERO, 1, tile, sources);
    case OPERATION_IS_NAN:
        return sweep(OPERATION_IS_NAN, 1, tile, sources);
    case OPERATION_ADD:
        return sweep(OPERATION_ADD, 2, tile, sources);
    case OPERATION_SUBTRACT:
        return sweep(OPERATION_SUBTRACT, 2, tile, sources);
    case OPERATION_MULTIPLY:
        return sweep(OPERATION_MULTIPLY, 2, tile, sources);
    case OPERATION_DIVIDE:
        return sweep(OPERATION_DIVIDE, 2, tile, sources);
    case OPERATION_MIN:
        return sweep(OPERATION_MIN, 2, tile, sources);
    case OPERATION_MAX:
        return sweep(OPERATION_MAX, 2, tile, sources);
    case OPERATION_PRELU:
        return sweep(OPERATION_PRELU, 2, tile, sources);
    case OPERATION_EQUAL:
        return sweep(OPERATION_EQUAL, 2, tile, sources);
    case OPERATION_UNEQUAL:
        return sweep(OPERATION_UNEQUAL, 2, tile, sources);
    case OPERATION_LESS:
        return sweep(OPERATION_LESS, 2, tile, sources);
    case OPERATION_LESS_EQUAL:
        return sweep(OPERATION_LESS_EQUAL, 2, tile, sources);
    case OPERATION_WHERE:
        return sweep(OPERATION_WHERE, 3, tile, sources);
    case OPERATION_CLIP:
        return sweep(OPERATION_CLIP, 3, tile, sources);
    default:
        return sweep(OPERATION_COPY, 1, tile, sources);
    }
}

VEC_INLINE float element_as_float(ringside_type type, const void *data, size_t index)
{
    switch (type) {
    case RINGSIDE_BOOL:
        return (float)(((const uint8_t *)data)[index] != 0);
    case RINGSIDE_UINT8:
        return ((const uint8_t *)data)[index];
    case RINGSIDE_INT8:
        return ((const int8_t *)data)[index];
    case RINGSIDE_INT16:
        return ((const int16_t *)data)[index];
    case RINGSIDE_INT32:
        return (float)((const int32_t *)data)[index];
    default:
        return (float)((const int64_t *)data)[index];
    }
}

/* Compilers vectorise a loop of this fixed length, even at -O2. */
#define CONVERSION_BLOCK 32

VEC_INLINE void convert_rows(ringside_type type, float *restrict to, const void *restrict from,
                             size_t rows, size_t columns, size_t row_stride)
{
    for (size_t row = 0; row < rows; row++, to += columns) {
        size_t column = 0, first = row * row_stride;
        for (; column + CONVERSION_BLOCK <= columns; column += CONVERSION_BLOCK)
            for (size_t i = 0; i < CONVERSION_BLOCK; i++)
                to[column + i] = element_as_float(type, from, first + column + i);
        for (; column < columns; column++)
            to[column] = element_as_float(type, from, first + column);
    }
}

__attribute__((noinline)) static void convert(ringside_type type, float *restrict to,
                                              const void *restrict from, size_t rows,
                                              size_t columns, size_t row_stride)
{
    switch (type) {
    case RINGSIDE_BOOL:
        return convert_rows(RINGSIDE_BOOL, to, from, rows, columns, row_stride);
    case RINGSIDE_UINT8:
        return convert_rows(RINGSIDE_UINT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT8:
        return convert_rows(RINGSIDE_INT8, to, from, rows, columns, row_stride);
    case RINGSIDE_INT16:
        return convert_rows(RINGSIDE_INT16, to, from, rows, columns, row_stride);
    case RINGSIDE_INT32:
        return convert_rows(RINGSIDE_INT32, to, from, rows, columns, row_stride);
    default:
        return convert_rows(RINGSIDE_INT64, to, from, rows, columns, row_stride);
    }
}

/* What the slot repeats is converted once. */
static void convert_slot(ringside_type type, struct chain_slot *slot, float *to, size_t rows,
                         size_t columns)
{
    size_t distinct_columns = slot->column_stride ? columns : 1;
    convert(type, to, slot->data, slot->row_stride ? rows : 1, distinct_columns, slot->row_stride);
    slot->data = to;
    slot->row_stride = slot->row_stride ? distinct_columns : 0;
}

__attribute__((noinline)) static void store_truth(uint8_t *restrict to, const float *restrict from,
                                                  size_t count)
{
    size_t done = 0;
    for (; done + CONVERSION_BLOCK <= count; done += CONVERSION_BLOCK)
        for (size_t i = 0; i < CONVERSION_BLOCK; i++)
            to[done + i] = from[done + i] != 0;
    for (; done < count; done++)
        to[done] = from[done] != 0;
}

static void run(const struct chain *chain, struct chain_slot slots[CHAIN_SLOTS], void *to,
                size_t rows, size_t columns, float *scratch)
{
    size_t room = chain_temporary_floats(rows * columns), last = chain->step_count - 1;
    for (size_t i = 0; chain->converts && i < chain->input_count; i++, scratch += room)
        if (chain->input_types[i] != RINGSIDE_FLOAT32)
            convert_slot(chain->input_types[i], &slots[i], scratch, rows, columns);

    for (size_t i = 0; i < last; i++, scratch += room) {
        run_step(&chain->steps[i], slots, scratch, rows, columns);
        slots[CHAIN_INPUTS + i] = (struct chain_slot){scratch, columns, 1};
    }
    if (chain->output_type == RINGSIDE_FLOAT32)
        return run_step(&chain->steps[last], slots, to, rows, columns);
    run_step(&chain->steps[last], slots, scratch, rows, columns);
    store_truth(to, scratch, rows * columns);
}

const struct chain_kernels ISA_NAME(chain_kernels) = {.run = run};
