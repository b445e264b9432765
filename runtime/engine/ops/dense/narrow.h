/* Weights in 16 or 8 bits: those that a file holds so, and others if the option weight-type asks
 * for it. `weights` is a constant float32 matrix: [depth, columns], or `transposed`. */
#pragma once

#include "engine/graph/rewrite.h"
#include "engine/kernels/matrix/matrix.h"

/* For products of so many rows. MATRIX_PACKED if the weights stay in float32. */
enum matrix_layout narrow_layout(struct value *weights, bool transposed, size_t rows);

/* Packs them in a layout other than that, which narrow_layout() gave. */
struct value *insert_narrow_pack(struct node *place, struct value *weights, bool transposed,
                                 enum matrix_layout layout);
