#include "engine/kernels/pointwise/chain.h"

#include "engine/kernels/pointwise/convert.h"
#include "engine/kernels/pointwise/formulas.h"

#include <math.h>

struct chain_tile {
    float *to;
    size_t rows, columns;
};

/* One source's part of a row. */
struct source_line {
    const float *data;
    bool repeats;
    vec held; /* its one value, if so */
};

VEC_INLINE struct source_line line_of(const struct chain_slot *slot, size_t row, bool repeats)
{
    const float *data = (const float *)slot->data + row * slot->row_stride;
    return (struct source_line){data, repeats, vec_splat(*data)};
}

VEC_INLINE vec line_at(struct source_line line, size_t column, size_t lanes)
{
    if (line.repeats)
        return line.held;
    return lanes == VEC_WIDTH ? vec_load(line.data + column)
                              : vec_load_first(line.data + column, lanes);
}

VEC_INLINE struct operands operands_at(int arity, struct source_line a, struct source_line b,
                                       struct source_line c, size_t column, size_t lanes)
{
    vec first = line_at(a, column, lanes);
    return (struct operands){first, arity > 1 ? line_at(b, column, lanes) : first,
                             arity > 2 ? line_at(c, column, lanes) : first};
}

/* `repeated` has a bit for each source that has one value for a whole row. */
VEC_INLINE void sweep_rows(formula *compute, int arity, unsigned repeated, struct chain_tile tile,
                           const struct chain_slot *const *sources)
{
    size_t last = tile.columns - VEC_WIDTH;
    bool is_unrolled = VEC_WIDTH > 1 && __builtin_constant_p(repeated);
    /* Copies, which the stores cannot alias. */
    const struct chain_slot of_a = *sources[0], of_b = *sources[arity > 1],
                            of_c = *sources[arity > 2 ? 2 : 0];
    for (size_t row = 0; row < tile.rows; row++, tile.to += tile.columns) {
        struct source_line a = line_of(&of_a, row, repeated & 1);
        struct source_line b = arity > 1 ? line_of(&of_b, row, repeated & 2) : a;
        struct source_line c = arity > 2 ? line_of(&of_c, row, repeated & 4) : a;
        if (VEC_WIDTH > 1 && tile.columns < VEC_WIDTH) {
            vec_store_first(tile.to, compute(operands_at(arity, a, b, c, 0, tile.columns)),
                            tile.columns);
            continue;
        }
        /* The last vector overlaps the one before it, which a masked store would make the next
         * row's loads wait for. It is computed first, since the row can be updated in place. */
        vec end = compute(operands_at(arity, a, b, c, last, VEC_WIDTH));
        size_t column = 0;
        for (; is_unrolled && column + 3 * VEC_WIDTH < last; column += 4 * VEC_WIDTH) {
            UNROLLED
            for (size_t i = 0; i < 4 * VEC_WIDTH; i += VEC_WIDTH)
                vec_store(tile.to + column + i,
                          compute(operands_at(arity, a, b, c, column + i, VEC_WIDTH)));
        }
        for (; column < last; column += VEC_WIDTH)
            vec_store(tile.to + column, compute(operands_at(arity, a, b, c, column, VEC_WIDTH)));
        vec_store(tile.to + last, end);
    }
}

VEC_INLINE unsigned repeated_sources(int arity, const struct chain_slot *const *sources)
{
    return (sources[0]->column_stride == 0) | (arity > 1 && sources[1]->column_stride == 0) << 1 |
           (arity > 2 && sources[2]->column_stride == 0) << 2;
}

VEC_INLINE void sweep(formula *compute, int arity, struct chain_tile tile,
                      const struct chain_slot *const *sources)
{
    sweep_rows(compute, arity, repeated_sources(arity, sources), tile, sources);
}

/* The commonest operations, in their two commonest layouts, get loops with no branch inside. */
VEC_INLINE void sweep_tuned(formula *compute, struct chain_tile tile,
                            const struct chain_slot *const *sources)
{
    unsigned repeated = repeated_sources(2, sources);
    if (repeated == 0)
        sweep_rows(compute, 2, 0, tile, sources);
    else if (repeated == 2)
        sweep_rows(compute, 2, 2, tile, sources);
    else
        sweep_rows(compute, 2, repeated, tile, sources);
}

/* Bounds, scales and zero points are nearly always one value for a whole row. */
VEC_INLINE void sweep_scaled(formula *compute, struct chain_tile tile,
                             const struct chain_slot *const *sources)
{
    if (repeated_sources(3, sources) == (2 | 4))
        sweep_rows(compute, 3, 2 | 4, tile, sources);
    else
        sweep(compute, 3, tile, sources);
}

static size_t slot_index(const struct chain_slot *slot, size_t row, size_t column)
{
    return row * slot->row_stride + column * slot->column_stride;
}

static void power(struct chain_tile tile, const struct chain_slot *const *sources)
{
    const float *bases = sources[0]->data, *exponents = sources[1]->data;
    bool is_scalar = slot_index(sources[1], tile.rows - 1, tile.columns - 1) == 0;
    float exponent = is_scalar ? *exponents : NAN;
    if (exponent == 2)
        return sweep_tuned(multiply, tile, (const struct chain_slot *[]){sources[0], sources[0]});
    if (exponent == 3)
        return sweep(cube, 1, tile, sources);
    if (exponent == 0.5f)
        return sweep(power_half, 1, tile, sources);
    for (size_t row = 0; row < tile.rows; row++)
        for (size_t column = 0; column < tile.columns; column++)
            *tile.to++ = powf(bases[slot_index(sources[0], row, column)],
                              exponents[slot_index(sources[1], row, column)]);
}

static void activate_tile(const struct activation *activation, struct chain_tile tile,
                          const struct chain_slot *const *sources)
{
    const float *from = sources[0]->data;
    if (tile.rows > 1 || sources[0]->column_stride == 0) {
        sweep(same, 1, tile, sources);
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
    struct chain_tile tile = {to, rows, columns};
    if (rows > 1 && rows_adjoin(sources[0], columns) && rows_adjoin(sources[1], columns) &&
        rows_adjoin(sources[2], columns))
        tile = (struct chain_tile){to, 1, rows * columns};

    switch (step->operation) {
    case OPERATION_ACTIVATE:
        return activate_tile(&step->activation, tile, sources);
    case OPERATION_POWER:
        return power(tile, sources);
    case OPERATION_NEGATE:
        return sweep(negate, 1, tile, sources);
    case OPERATION_ABS:
        return sweep(magnitude, 1, tile, sources);
    case OPERATION_SIGN:
        return sweep(sign, 1, tile, sources);
    case OPERATION_RECIPROCAL:
        return sweep(reciprocal, 1, tile, sources);
    case OPERATION_SQRT:
        return sweep(root, 1, tile, sources);
    case OPERATION_FLOOR:
        return sweep(round_down, 1, tile, sources);
    case OPERATION_CEIL:
        return sweep(round_up, 1, tile, sources);
    case OPERATION_ROUND:
        return sweep(round_even, 1, tile, sources);
    case OPERATION_SIN:
        return sweep(sine, 1, tile, sources);
    case OPERATION_COS:
        return sweep(cosine, 1, tile, sources);
    case OPERATION_IS_ZERO:
        return sweep(is_zero, 1, tile, sources);
    case OPERATION_IS_NONZERO:
        return sweep(is_nonzero, 1, tile, sources);
    case OPERATION_IS_NAN:
        return sweep(is_nan, 1, tile, sources);
    case OPERATION_ADD:
        return sweep_tuned(add, tile, sources);
    case OPERATION_SUBTRACT:
        return sweep_tuned(subtract, tile, sources);
    case OPERATION_MULTIPLY:
        return sweep_tuned(multiply, tile, sources);
    case OPERATION_DIVIDE:
        return sweep(divide, 2, tile, sources);
    case OPERATION_MIN:
        return sweep(min, 2, tile, sources);
    case OPERATION_MAX:
        return sweep(greatest, 2, tile, sources);
    case OPERATION_PRELU:
        return sweep_tuned(prelu, tile, sources);
    case OPERATION_EQUAL:
        return sweep(is_equal, 2, tile, sources);
    case OPERATION_UNEQUAL:
        return sweep(is_unequal, 2, tile, sources);
    case OPERATION_LESS:
        return sweep(is_less, 2, tile, sources);
    case OPERATION_LESS_EQUAL:
        return sweep(is_less_equal, 2, tile, sources);
    case OPERATION_WHERE:
        return sweep(where, 3, tile, sources);
    case OPERATION_CLIP:
        return sweep_scaled(clip, tile, sources);
    case OPERATION_QUANTIZE_SIGNED:
        return sweep_scaled(quantize_signed, tile, sources);
    case OPERATION_QUANTIZE_UNSIGNED:
        return sweep_scaled(quantize_unsigned, tile, sources);
    case OPERATION_DEQUANTIZE:
        return sweep_scaled(dequantize, tile, sources);
    default:
        return sweep(same, 1, tile, sources);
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

/* A cast to or from float32 needs no pass but its own, unless it is in place. */
static bool cast_directly(const struct chain *chain, struct chain_slot from, void *to, size_t count)
{
    if (chain->step_count > 1 || chain->steps[0].operation != OPERATION_COPY ||
        !from.column_stride || from.data == to)
        return false;
    if (chain->output_type == RINGSIDE_FLOAT32)
        ISA_NAME(load_floats)(chain->input_types[0], to, from.data, 1, count, 0);
    else if (chain->input_types[0] == RINGSIDE_FLOAT32)
        ISA_NAME(store_floats)(chain->output_type, to, from.data, count);
    else
        return false;
    return true;
}

static void run(const struct chain *chain, struct chain_slot slots[CHAIN_SLOTS], void *to,
                size_t rows, size_t columns, float *scratch)
{
    if (chain->converts && rows == 1 && cast_directly(chain, slots[0], to, columns))
        return;
    size_t room = chain_temporary_floats(rows * columns), last = chain->step_count - 1;
    for (size_t i = 0; chain->converts && i < chain->input_count; i++) {
        if (chain->input_types[i] != RINGSIDE_FLOAT32) {
            convert_slot(chain->input_types[i], &slots[i], scratch, rows, columns);
            scratch += room;
        }
    }

    for (size_t i = 0; i < last; i++, scratch += room) {
        if (chain->steps[i].operation == OPERATION_COPY) { /* a cast, which is done by now */
            slots[CHAIN_INPUTS + i] = slots[chain->steps[i].sources[0]];
            continue;
        }
        run_step(&chain->steps[i], slots, scratch, rows, columns);
        slots[CHAIN_INPUTS + i] = (struct chain_slot){scratch, columns, 1};
    }
    if (chain->output_type == RINGSIDE_FLOAT32)
        return run_step(&chain->steps[last], slots, to, rows, columns);
    run_step(&chain->steps[last], slots, scratch, rows, columns);
    ISA_NAME(store_floats)(chain->output_type, to, scratch, rows * columns);
}

const struct chain_kernels ISA_NAME(chain_kernels) = {.run = run};
