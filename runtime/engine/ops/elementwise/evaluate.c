#include "engine/ops/elementwise/evaluate.h"

#include "engine/ops/elementwise/walk.h"

bool wide_evaluate(const struct wide_formula *formula, union wide *to,
                   const union wide *const operands[STEP_SOURCES], size_t count)
{
    return ISA_TABLE(wide_arithmetic)->evaluate(&formula->step, formula->kind, to, operands, count);
}

struct wide_formula wide_binary(enum operation operation, enum wide_kind kind)
{
    return (struct wide_formula){wide_evaluate, kind, {.operation = operation, .sources = {0, 1}}};
}

/* Gives the input's part of a tile: where it lies, if that will do, and else in `block`. */
static const union wide *load_tile(union wide *block, const struct tensor *input, size_t index,
                                   enum wide_kind kind, const struct walk *walk,
                                   const struct walk_tile *tile)
{
    size_t first = tile->input_first[index], stride = walk->axes[0].strides[index];
    if (is_already_wide(input->type, kind) && tile->rows == 1 && stride == 1)
        return (const union wide *)input->data + first;
    for (size_t row = 0; row < tile->rows; row++)
        wide_load(block + row * tile->columns, input, first + row * walk->axes[1].strides[index],
                  stride, tile->columns);
    if (kind == WIDE_REAL)
        wide_make_real(block, wide_kind_of(input->type), tile->rows * tile->columns);
    return block;
}

int wide_apply(const struct wide_formula *formula, const struct tensor *const *inputs,
               const struct tensor *output, struct error *error)
{
    union wide blocks[STEP_SOURCES][WIDE_BLOCK];
    size_t places[STEP_SOURCES]; /* of the operands, among those used */
    const struct tensor *used[STEP_SOURCES];
    const uint8_t *sources = formula->step.sources;
    size_t used_count = 0;
    for (size_t i = 0; i < STEP_SOURCES; i++) {
        bool is_new = i == 0 || sources[i] != sources[0];
        places[i] = is_new ? used_count : 0;
        if (is_new)
            used[used_count++] = inputs[sources[i]];
    }

    struct walk walk;
    walk_plan(&walk, &output->shape, used, used_count, WIDE_BLOCK);
    for (size_t index = 0; index < walk.tile_count; index++) {
        struct walk_tile tile;
        walk_find_tile(&walk, index, &tile);
        size_t count = tile.rows * tile.columns;
        const union wide *loaded[STEP_SOURCES], *operands[STEP_SOURCES];
        for (size_t i = 0; i < used_count; i++)
            loaded[i] = load_tile(blocks[i], used[i], i, formula->kind, &walk, &tile);
        for (size_t i = 0; i < STEP_SOURCES; i++)
            operands[i] = loaded[places[i]];
        bool is_direct = is_already_wide(output->type, formula->kind);
        union wide *to = is_direct ? (union wide *)output->data + tile.output_first : blocks[0];
        if (!formula->function(formula, to, operands, count))
            return fail(error, -EDOM, "an integer was divided by zero");
        if (!is_direct)
            wide_store(output, tile.output_first, to, formula->kind, count);
    }
    return 0;
}
