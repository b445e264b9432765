/* A window picks elements of a dense tensor by a stride for each of its own axes. Slices,
 * transpositions, broadcasts and tilings are all windows, so they share one copy. */
#pragma once

#include "engine/kernels/pointwise/move.h"
#include "shm/tensor.h"

/* Tile has two axes for each of its input's. */
#define WINDOW_RANK (2 * RINGSIDE_MAX_RANK)

/* Strides count elements, and a negative one wraps round. */
struct window {
    size_t first;
    size_t rank;
    struct window_axis {
        size_t count, stride;
    } axes[WINDOW_RANK]; /* the outermost first */
};

/* All of a tensor, with an axis for each of its own. */
struct window window_of_shape(const ringside_shape *shape);

/* The same counts, over a tensor that holds just those elements. */
struct window window_packed(const struct window *like);

/* The same elements in the same order, with as few axes as can be. */
struct window window_simplified(const struct window *window);

/* Whether the elements lie side by side from `first` on. */
bool window_is_contiguous(const struct window *window);

/* What `outer` picks from the elements that `inner` picks, if that is a window; neither is empty.
 */
bool window_compose(const struct window *inner, const struct window *outer, struct window *result);

/* The window that picks just these elements, if one is found with at most `rank_limit` axes. */
bool window_from_offsets(const size_t *offsets, size_t count, size_t rank_limit,
                         struct window *window);

struct window_copy {
    move_kernel *kernel; /* NULL if there is nothing to copy */
    size_t bytes;
    size_t to_offset, from_offset;
    size_t rank;
    struct move_axis axes[WINDOW_RANK]; /* the innermost first */
};

/* Both windows have the same counts. */
void window_plan_copy(struct window_copy *copy, const struct window *to, const struct window *from,
                      size_t element_size);

void window_copy(const struct window_copy *copy, void *to, const void *from);

/* Copies `rows` runs of `bytes`. */
static inline void copy_rows(void *to, size_t to_stride, const void *from, size_t from_stride,
                             size_t bytes, size_t rows)
{
    struct move_axis axes[] = {{rows, (ptrdiff_t)to_stride, (ptrdiff_t)from_stride}, {.count = 1}};
    ISA_TABLE(move_kernels)->copy(to, from, bytes, axes);
}
