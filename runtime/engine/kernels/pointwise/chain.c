#include "engine/kernels/pointwise/chain.h"

#include "engine/kernels/pointwise/convert.h"
#include "engine/kernels/pointwise/sine.h"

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
    case OPERATION_SIN:
        return vec_sine(a, 0);
    case OPERATION_COS:
        return vec_sine(a, 1);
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
    size_t last = tile.columns - VEC_WIDTH;
    for (size_t row = 0; row < tile.rows; row++, tile.to += tile.columns) {
        const float *rows[STEP_SOURCES];
        vec held[STEP_SOURCES];
        UNROLLED
        for (int i = 0; i < arity; i++) {
            rows[i] = (const float *)sources[i]->data + row * sources[i]->row_stride;
            held[i] = vec_splat(*rows[i]);
        }
        if (tile.columns < VEC_WIDTH) {
            vec_store_first(tile.to,
                            evaluate_at(operation, arity, repeated, rows, held, 0, tile.columns),
                            tile.columns);
            continue;
        }
        /* The last vector overlaps the one before it, which a masked store would make the next
         * row's loads wait for. It is computed first, since the row can be updated in place. */
        vec end = evaluate_at(operation, arity, repeated, rows, held, last, VEC_WIDTH);
        for (size_t column = 0; column < last; column += VEC_WIDTH)
            vec_store(tile.to + column,
                      evaluate_at(operation, arity, repeated, rows, held, column, VEC_WIDTH));
        vec_store(tile.to + last, end);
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
    case OPERATION_SIN:
        return sweep_rows(OPERATION_SIN, 1, !sources[0]->column_stride, tile, sources);
    case OPERATION_COS:
        return sweep_rows(OPERATION_COS, 1, !sources[0]->column_stride, tile, sources);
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

/* What the slot repeats is converted once. */
static void convert_slot(ringside_type type, struct chain_slot *slot, float *to, size_t rows,
                         size_t columns)
{
    size_t distinct_columns = slot->column_stride ? columns : 1;
    ISA_NAME(load_floats)
    (type, to, slot->data, slot->row_stride ? rows : 1, distinct_columns, slot->row_stride);
    slot->data = to;
    slot->row_stride = slot->row_stride ? distinct_columns : 0;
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
    ISA_NAME(store_floats)(chain->output_type, to, scratch, rows * columns);
}

const struct chain_kernels ISA_NAME(chain_kernels) = {.run = run};
