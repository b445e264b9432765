#include "engine/ops/elementwise/walk.h"

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t pieces(size_t total, size_t piece)
{
    return (total + piece - 1) / piece;
}

static bool continues(const struct walk_axis *outer, const struct walk_axis *inner, size_t inputs)
{
    for (size_t i = 0; i < inputs; i++)
        if (outer->strides[i] != inner->strides[i] * inner->count)
            return false;
    return true;
}

static void find_axes(struct walk *walk, const ringside_shape *shape,
                      const struct tensor *const *inputs)
{
    size_t crossed[CHAIN_INPUTS];
    for (size_t i = 0; i < walk->input_count; i++)
        crossed[i] = 1;
    for (int back = 1; back <= shape->rank; back++) {
        struct walk_axis axis = {.count = (size_t)shape->dims[shape->rank - back]};
        if (axis.count == 1)
            continue;
        for (size_t i = 0; i < walk->input_count; i++) {
            const ringside_shape *input = &inputs[i]->shape;
            if (back <= input->rank && input->dims[input->rank - back] != 1) {
                axis.strides[i] = crossed[i];
                crossed[i] *= axis.count;
            }
        }
        if (walk->rank && continues(&axis, &walk->axes[walk->rank - 1], walk->input_count))
            walk->axes[walk->rank - 1].count *= axis.count;
        else
            walk->axes[walk->rank++] = axis;
    }
    while (walk->rank < 2)
        walk->axes[walk->rank++] = (struct walk_axis){.count = 1};
}

void walk_plan(struct walk *walk, const ringside_shape *shape, const struct tensor *const *inputs,
               size_t input_count, size_t tile_elements)
{
    walk->input_count = input_count;
    walk->rank = 0;
    find_axes(walk, shape, inputs);

    size_t columns = walk->axes[0].count, rows = walk->axes[1].count;
    walk->tile_count = walk->tile_rows = walk->tile_columns = 0;
    if (!columns || !rows)
        return;
    walk->tile_columns = smaller(columns, tile_elements);
    walk->tile_rows = smaller(rows, tile_elements / walk->tile_columns);
    walk->tile_count = pieces(columns, walk->tile_columns) * pieces(rows, walk->tile_rows);
    for (int i = 2; i < walk->rank; i++)
        walk->tile_count *= walk->axes[i].count;
}

void walk_find_tile(const struct walk *walk, size_t index, struct walk_tile *tile)
{
    *tile = (struct walk_tile){0};
    size_t output_stride = 1;
    for (int at = 0; at < walk->rank; at++) {
        const struct walk_axis *axis = &walk->axes[at];
        size_t extent = at == 0 ? walk->tile_columns : at == 1 ? walk->tile_rows : 1;
        size_t first = 0;
        if (extent < axis->count) {
            size_t tiles = pieces(axis->count, extent);
            first = index % tiles * extent;
            index /= tiles;
        }
        if (at == 0)
            tile->columns = smaller(extent, axis->count - first);
        if (at == 1)
            tile->rows = smaller(extent, axis->count - first);
        for (size_t i = 0; i < walk->input_count; i++)
            tile->input_first[i] += first * axis->strides[i];
        tile->output_first += first * output_stride;
        output_stride *= axis->count;
    }
}
