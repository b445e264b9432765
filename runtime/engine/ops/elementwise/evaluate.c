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

static void load_tile(union wide *to, const struct tensor *input, size_t index,
                      const struct walk *walk, const struct walk_tile *tile)
{
    for (size_t row = 0; row < tile->rows; row++)
        wide_load(to + row * tile->columns, input,
                  tile->input_first[index] + row * walk->axes[1].strides[index],
                  walk->axes[0].strides[index], tile->columns);
}

int wide_apply(const struct wide_formula *formula, const struct tensor *const *inputs,
               const struct tensor *output, struct error *error)
{
    union wide blocks[STEP_SOURCES][WIDE_BLOCK];
    const union wide *operands[STEP_SOURCES];
    const struct tensor *used[STEP_SOURCES];
    const uint8_t *sources = formula->step.sources;
    size_t used_count = 0;
    for (size_t i = 0; i < STEP_SOURCES; i++) {
        bool is_new = i == 0 || sources[i] != sources[0];
        operands[i] = blocks[is_new ? used_count : 0];
        if (is_new)
            used[used_count++] = inputs[sources[i]];
    }

    struct walk walk;
    walk_plan(&walk, &output->shape, used, used_count, WIDE_BLOCK);
    for (size_t index = 0; index < walk.tile_count; index++) {
        struct walk_tile tile;
        walk_find_tile(&walk, index, &tile);
        size_t count = tile.rows * tile.columns;
        for (size_t i = 0; i < used_count; i++) {
            load_tile(blocks[i], used[i], i, &walk, &tile);
            if (formula->kind == WIDE_REAL)
                wide_make_real(blocks[i], wide_kind_of(used[i]->type), count);
        }
        if (!formula->function(formula, blocks[0], operands, count))
            return fail(error, -EDOM, "an integer was divided by zero");
        wide_store(output, tile.output_first, blocks[0], formula->kind, count);
    }
    return 0;
}
