#include "engine/ops/movement/strided_copy.h"

/* A shorter innermost loop costs more than it copies. */
#define SHORTEST_INNER_LOOP 8

struct strided_range range_packed(const struct strided_range *like)
{
    struct strided_range range = {.rank = like->rank};
    size_t stride = 1;
    for (size_t i = like->rank; i-- > 0; stride *= like->axes[i].count)
        range.axes[i] = (struct range_axis){like->axes[i].count, stride};
    return range;
}

struct strided_range range_of_shape(const ringside_shape *shape)
{
    struct strided_range counts = {.rank = (size_t)shape->rank};
    for (int i = 0; i < shape->rank; i++)
        counts.axes[i].count = (size_t)shape->dims[i];
    return range_packed(&counts);
}

struct strided_range range_simplified(const struct strided_range *range)
{
    struct strided_range simple = {.first = range->first};
    for (size_t i = 0; i < range->rank; i++) {
        struct range_axis axis = range->axes[i];
        if (axis.count == 1)
            continue;
        if (simple.rank && simple.axes[simple.rank - 1].stride == axis.count * axis.stride)
            axis.count *= simple.axes[--simple.rank].count;
        simple.axes[simple.rank++] = axis;
    }
    return simple;
}

bool range_is_contiguous(const struct strided_range *range)
{
    struct strided_range simple = range_simplified(range);
    return simple.rank == 0 || (simple.rank == 1 && simple.axes[0].stride == 1);
}

/* A position among the inner range's elements is a number with a digit for each of its axes. The
 * composition is a range as long as no digit carries. */
struct digits {
    struct strided_range inner, packed;
    size_t highest[RANGE_MAX_RANK];
};

/* Takes the innermost part of `outer` that moves one digit only, and leaves the rest. */
static bool take_part(struct digits *digits, struct range_axis *outer, struct range_axis *part)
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

static void reverse_axes(struct strided_range *range)
{
    for (size_t i = 0; i < range->rank / 2; i++) {
        struct range_axis axis = range->axes[i];
        range->axes[i] = range->axes[range->rank - 1 - i];
        range->axes[range->rank - 1 - i] = axis;
    }
}

bool range_compose(const struct strided_range *inner, const struct strided_range *outer,
                   struct strided_range *result)
{
    struct digits digits = {.inner = range_simplified(inner)};
    digits.packed = range_packed(&digits.inner);
    struct strided_range both = {.first = inner->first}, simple = range_simplified(outer);
    for (size_t i = 0; i < digits.inner.rank; i++) {
        digits.highest[i] =
            outer->first / digits.packed.axes[i].stride % digits.packed.axes[i].count;
        both.first += digits.highest[i] * digits.inner.axes[i].stride;
    }
    for (size_t i = simple.rank; i-- > 0;)
        while (simple.axes[i].count > 1)
            if (both.rank == RANGE_MAX_RANK ||
                !take_part(&digits, &simple.axes[i], &both.axes[both.rank++]))
                return false;
    reverse_axes(&both);
    *result = range_simplified(&both);
    return true;
}

bool range_from_offsets(const size_t *offsets, size_t count, size_t rank_limit,
                        struct strided_range *range)
{
    *range = (struct strided_range){.first = offsets[0]};
    /* The first `span` offsets are a range; each round finds how often they repeat, shifted. */
    for (size_t span = 1; span < count;) {
        size_t stride = offsets[span] - offsets[0], end = span;
        while (end < count && offsets[end] == offsets[end - span] + stride)
            end++;
        size_t repeats = end / span;
        if (range->rank == rank_limit || repeats < 2 || count % (span * repeats))
            return false;
        range->axes[range->rank++] = (struct range_axis){repeats, stride};
        span *= repeats;
    }
    reverse_axes(range);
    return true;
}

static void swap_axes(struct move_axis *a, struct move_axis *b)
{
    struct move_axis held = *a;
    *a = *b;
    *b = held;
}

static move_kernel *choose_kernel(struct strided_copy *copy, size_t element_size)
{
    const struct move_kernels *kernels = ISA_TABLE(move_kernels);
    struct move_axis *axes = copy->axes;
    const ptrdiff_t word = sizeof(float);
    if (element_size == sizeof(float) && copy->bytes == element_size && axes[0].to == word) {
        if (axes[0].from == 0)
            return kernels->repeat;
        /* A plain copy takes every other word in vectors too. */
        for (size_t i = 1; i < copy->rank && axes[0].from != 2 * word; i++) {
            if (axes[i].from == word) {
                swap_axes(&axes[1], &axes[i]);
                return kernels->transpose;
            }
        }
    }
    if (copy->bytes == 1 && axes[0].to == 1 && axes[0].count >= BYTE_BLOCK) {
        for (size_t i = 1; i < copy->rank; i++) {
            if (axes[i].from == 1 && axes[i].count >= BYTE_BLOCK) {
                swap_axes(&axes[1], &axes[i]);
                return kernels->transpose_bytes;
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

void strided_copy_plan(struct strided_copy *copy, const struct strided_range *to,
                       const struct strided_range *from, size_t element_size)
{
    *copy = (struct strided_copy){.bytes = element_size,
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

static void copy_outer(const struct strided_copy *copy, size_t rank, char *to, const char *from)
{
    const struct move_axis *axis = &copy->axes[rank - 1];
    for (ptrdiff_t i = 0; i < (ptrdiff_t)axis->count; i++) {
        if (rank == 3)
            copy->kernel(to + i * axis->to, from + i * axis->from, copy->bytes, copy->axes);
        else
            copy_outer(copy, rank - 1, to + i * axis->to, from + i * axis->from);
    }
}

void strided_copy_run(const struct strided_copy *copy, void *to, const void *from)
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
