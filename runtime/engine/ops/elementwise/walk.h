/* Visits a dense output tile by tile, together with the inputs that broadcast to it. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/kernels/pointwise/chain.h"

struct walk_axis {
    size_t count;
    size_t strides[CHAIN_INPUTS]; /* of each input, in elements */
};

/* Axes that every input crosses in the same way are merged. There are at least two, the innermost
 * first: the columns and the rows of a tile. */
struct walk {
    size_t input_count;
    size_t tile_count;
    size_t tile_rows, tile_columns; /* at most; a tile has whole rows, or is part of one */
    int rank;
    struct walk_axis axes[RINGSIDE_MAX_RANK];
};

struct walk_tile {
    size_t rows, columns;
    size_t output_first;
    size_t input_first[CHAIN_INPUTS];
};

/* All inputs broadcast to `shape`, and there are at most CHAIN_INPUTS. */
void walk_plan(struct walk *walk, const ringside_shape *shape, const struct tensor *const *inputs,
               size_t input_count, size_t tile_elements);

void walk_find_tile(const struct walk *walk, size_t index, struct walk_tile *tile);
