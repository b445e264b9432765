#include "engine/ops/movement/window.h"

/* A shorter innermost loop costs more than it copies. */
#define SHORTEST_INNER_LOOP 8

struct window window_packed(const struct window *like)
{
    struct window window = {.rank = like->rank};
    size_t stride = 1;
    for (size_t i = like->rank; i-- > 0; stride *= like->axes[i].count)
        window.axes[i] = (struct window_axis){like->axes[i].count, stride};
    return window;
}

struct window window_of_shape(const ringside_shape *shape)
{
    struct window counts = {.rank = (size_t)shape->rank};
    for (int i = 0; i < shape->rank; i++)
        counts.axes[i].count = (size_t)shape->dims[i];
    return window_packed(&counts);
}

struct window window_simplified(const struct window *window)
{
    struct window simple = {.first = window->first};
    for (size_t i = 0; i < window->rank; i++) {
        struct window_axis axis = window->axes[i];
        if (axis.count == 1)
            continue;
        if (simple.rank && simple.axes[simple.rank - 1].stride == axis.count * axis.stride)
            axis.count *= simple.axes[--simple.rank].count;
        simple.axes[simple.rank++] = axis;
    }
    return simple;
}

bool window_is_contiguous(const struct window *window)
{
    struct window simple = window_simplified(window);
    return simple.rank == 0 || (simple.rank == 1 && simple.axes[0].stride == 1);
}

/* A position among the inner window's elements is a number with a digit for each of its axes. The
 * composition is a window as long as no digit carries. */
struct digits {
    struct window inner, packed;
    size_t highest[WINDOW_RANK];
};

/* Takes the innermost part of `outer` that moves one digit only, and leaves the rest. */
static bool take_part(struct digits *digits, struct window_axis *outer, struct window_axis *part)
{
    *part = *outer;
    size_t at = 0;
    while (at < digits->packed.rank && digits->packed.axes[at].stride > outer->stride)
        at++;
    if (outer->stride != 0) {
        if (at == digits->packed.rank || outer->stride % digits->packed.axes[at].stride)
            return false;
        size_t step = outer->stride / digits->packed.axes[at].stride;
        size_t base = digits->packed.axes[at].count;
        if (step >= base)
            return false;
        if ((outer->count - 1) * step >= base)
            part->count = base / step;
        digits->highest[at] += (part->count - 1) * step;
        if (part->count < 2 || outer->count % part->count || digits->highest[at] >= base)
            return false;
        part->stride = step * digits->inner.axes[at].stride;
    }
    outer->count /= part->count;
    outer->stride *= part->count;
    return true;
}

static void reverse_axes(struct window *window)
{
    for (size_t i = 0; i < window->rank / 2; i++) {
        struct window_axis axis = window->axes[i];
        window->axes[i] = window->axes[window->rank - 1 - i];
        window->axes[window->rank - 1 - i] = axis;
    }
}

bool window_compose(const struct window *inner, const struct window *outer, struct window *result)
{
    struct digits digits = {.inner = window_simplified(inner)};
    digits.packed = window_packed(&digits.inner);
    struct window both = {.first = inner->first}, simple = window_simplified(outer);
    for (size_t i = 0; i < digits.inner.rank; i++) {
        digits.highest[i] =
            outer->first / digits.packed.axes[i].stride % digits.packed.axes[i].count;
        both.first += digits.highest[i] * digits.inner.axes[i].stride;
    }
    for (size_t i = simple.rank; i-- > 0;)
        while (simple.axes[i].count > 1)
            if (both.rank == WINDOW_RANK ||
                !take_part(&digits, &simple.axes[i], &both.axes[both.rank++]))
                return false;
    reverse_axes(&both);
    *result = window_simplified(&both);
    return true;
}

bool window_from_offsets(const size_t *offsets, size_t count, size_t rank_limit,
                         struct window *window)
{
    *window = (struct window){.first = offsets[0]};
    /* The first `span` offsets are a window; each round finds how often they repeat, shifted. */
    for (size_t span = 1; span < count;) {
        size_t stride = offsets[span] - offsets[0], end = span;
        while (end < count && offsets[end] == offsets[end - span] + stride)
            end++;
        size_t repeats = end / span;
        if (window->rank == rank_limit || repeats < 2 || count % (span * repeats))
            return false;
        window->axes[window->rank++] = (struct window_axis){repeats, stride};
        span *= repeats;
    }
    reverse_axes(window);
    return true;
}

static void swap_axes(struct move_axis *a, struct move_axis *b)
{
    struct move_axis held = *a;
    *a = *b;
    *b = held;
}

static move_kernel *choose_kernel(struct window_copy *copy, size_t element_size)
{
    const struct move_kernels *kernels = ISA_TABLE(move_kernels);
    struct move_axis *axes = copy->axes;
    const ptrdiff_t word = sizeof(float);
    if (element_size == word && copy->bytes == word && axes[0].to == word) {
        if (axes[0].from == 0)
            return kernels->repeat;
        for (size_t i = 1; i < copy->rank; i++) {
            if (axes[i].from == word) {
                swap_axes(&axes[1], &axes[i]);
                return kernels->transpose;
            }
        }
    }
    if (axes[0].count < SHORTEST_INNER_LOOP && axes[0].count < axes[1].count)
        swap_axes(&axes[0], &axes[1]);
    return kernels->copy;
}

static bool continues(const struct move_axis *outer, const struct move_axis *inner)
{
    ptrdiff_t count = (ptrdiff_t)inner->count;
    return outer->to == inner->to * count && outer->from == inner->from * count;
}

void window_plan_copy(struct window_copy *copy, const struct window *to, const struct window *from,
                      size_t element_size)
{
    *copy = (struct window_copy){.bytes = element_size,
                                 .to_offset = to->first * element_size,
                                 .from_offset = from->first * element_size};
    for (size_t i = from->rank; i-- > 0;) {
        struct move_axis axis = {from->axes[i].count,
                                 (ptrdiff_t)(to->axes[i].stride * element_size),
                                 (ptrdiff_t)(from->axes[i].stride * element_size)};
        if (axis.count == 0)
            return;
        if (axis.count == 1)
            continue;
        if (!copy->rank && axis.to == axis.from && axis.to == (ptrdiff_t)copy->bytes)
            copy->bytes *= axis.count;
        else if (copy->rank && continues(&axis, &copy->axes[copy->rank - 1]))
            copy->axes[copy->rank - 1].count *= axis.count;
        else
            copy->axes[copy->rank++] = axis;
    }
    while (copy->rank < 2)
        copy->axes[copy->rank++] = (struct move_axis){.count = 1};
    copy->kernel = choose_kernel(copy, element_size);
}

static void copy_outer(const struct window_copy *copy, size_t rank, char *to, const char *from)
{
    const struct move_axis *axis = &copy->axes[rank - 1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)axis->count; i++) {
        if (rank == 3)
            copy->kernel(to + i * axis->to, from + i * axis->from, copy->bytes, copy->axes);
        else
            copy_outer(copy, rank - 1, to + i * axis->to, from + i * axis->from);
    }
}

void window_copy(const struct window_copy *copy, void *to, const void *from)
{
    if (!copy->kernel)
        return;
    char *target = (char *)to + copy->to_offset;
    const char *source = (const char *)from + copy->from_offset;
    if (copy->rank == 2)
        copy->kernel(target, source, copy->bytes, copy->axes);
    else
        copy_outer(copy, copy->rank, target, source);
}
