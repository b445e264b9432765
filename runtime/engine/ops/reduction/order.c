/* ArgMax, ArgMin and TopK. Elements of any type become keys, of which the greatest is the best. */
#include "engine/ops/dense/elements.h"
#include "engine/ops/movement/movement.h"
#include "engine/ops/reduction/reduction.h"

#include <math.h>

#define TOP_BIT (UINT64_C(1) << 63)

struct order_params {
    struct lines lines;
    uint64_t flip;    /* all ones where the least element is the best */
    uint64_t nan_key; /* NaN wins ArgMax and ArgMin, and is the greatest number to TopK */
    bool last_wins;   /* among equals */
    size_t kept;      /* by TopK */
};

struct top_params {
    struct order_params order;
    struct strided_copy to_rows; /* of a block whose lines are columns */
    size_t rows;                 /* in the scratch */
};

static uint64_t key_of_real(const struct order_params *plan, union wide value)
{
    uint64_t negative = -(value.bits >> 63); /* a branch on the sign would be unpredictable */
    uint64_t key = ((value.bits ^ negative) - negative) | (TOP_BIT & ~negative);
    return isnan(value.real) ? plan->nan_key : key ^ plan->flip;
}

/* The key of NaN gives NaN. */
static double real_of_key(const struct order_params *plan, uint64_t key)
{
    key ^= plan->flip;
    return (union wide){.bits = key & TOP_BIT ? key ^ TOP_BIT : -key}.real;
}

static uint64_t key_of(const struct order_params *plan, enum wide_kind kind, union wide value)
{
    if (kind == WIDE_REAL)
        return key_of_real(plan, value);
    return value.bits ^ plan->flip ^ (kind == WIDE_SIGNED ? TOP_BIT : 0);
}

/* The lines that start at `width` neighbouring elements. */
static void find_best(const struct order_params *plan, const struct tensor *input, int64_t *to,
                      size_t first, size_t width)
{
    struct lines lines = plan->lines;
    enum wide_kind kind = wide_kind_of(input->type);
    union wide values[WIDE_BLOCK];
    uint64_t best[WIDE_BLOCK], winners[WIDE_BLOCK];
    bool last_wins = plan->last_wins;
    memset(best, 0, width * sizeof *best);
    memset(winners, 0, width * sizeof *winners);
    size_t rows_at_once = lines_in_block(&lines);
    for (size_t row = 0; row < lines.length; row += rows_at_once) {
        size_t rows = lines.length - row < rows_at_once ? lines.length - row : rows_at_once;
        wide_load(values, input, first + row * lines.inner, 1, rows * width);
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < width; j++) {
                uint64_t key = key_of(plan, kind, values[i * width + j]);
                uint64_t wins = -(uint64_t)(last_wins ? key >= best[j] : key > best[j]);
                best[j] ^= (best[j] ^ key) & wins;
                winners[j] ^= (winners[j] ^ (row + i)) & wins;
            }
        }
    }
    memcpy(to, winners, width * sizeof *to);
}

/* Of one block of `length` by `inner` elements. */
static void find_best_in_block(const struct order_params *plan, const struct tensor *input,
                               int64_t *to, size_t first)
{
    struct lines lines = plan->lines;
    const struct reduce_kernels *kernels = ISA_TABLE(reduce_kernels);
    struct reduce_matrix matrix = {
        plan->flip ? REDUCE_MIN : REDUCE_MAX, {lines.inner, 1}, {lines.length, lines.inner}};
    bool is_float32 = input->type == RINGSIDE_FLOAT32;
    if (is_float32 && lines.inner == 1 && !plan->last_wins)
        *to = (int64_t)kernels->find_extreme(matrix.kind, (const float *)input->data + first,
                                             lines.length);
    else if (is_float32 && lines.inner > 1 && lines.length <= INT32_MAX)
        kernels->find_column_extremes(&matrix, to, (const float *)input->data + first,
                                      plan->last_wins);
    else
        for (size_t column = 0; column < lines.inner; column += WIDE_BLOCK)
            find_best(plan, input, to + column, first + column, wide_block(lines.inner - column));
}

static void find_all_best(const struct order_params *given, const struct tensor *input, int64_t *to)
{
    const struct order_params plan = *given;
    for (size_t i = 0; i < plan.lines.outer; i++)
        find_best_in_block(&plan, input, to + i * plan.lines.inner,
                           i * plan.lines.length * plan.lines.inner);
}

void find_first_largest(const struct tensor *input, struct lines lines, int64_t *to)
{
    find_all_best(&(struct order_params){.lines = lines, .nan_key = UINT64_MAX}, input, to);
}

static int best_run(const struct op_call *call)
{
    find_all_best(call->params, call->inputs[0], call->outputs[0]->data);
    return 0;
}

static int read_axis(const struct shape_query *query, int *axis)
{
    int64_t fallback = node_is(query->node, "TopK") ? -1 : 0;
    return op_axis(node_int(query->node, "axis", fallback), query_shape(query, 0)->rank, axis,
                   query->error);
}

static int best_shape(const struct shape_query *query, ringside_shape *output)
{
    int axis;
    int status = read_axis(query, &axis);
    if (status == 0)
        *output = reduced_shape(query, 1u << axis);
    return status;
}

static int best_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, best_shape);
}

static int best_prepare(struct op_prepare *prepare)
{
    struct order_params *plan = prepare->params;
    const struct tensor *input = prepare->inputs[0];
    struct shape_query query = query_of(prepare);
    int axis;
    int status = read_axis(&query, &axis);
    if (status < 0)
        return status;
    *plan = (struct order_params){
        .lines = lines_along(&input->shape, axis),
        .flip = node_is(prepare->node, "ArgMin") ? UINT64_MAX : 0,
        .nan_key = UINT64_MAX,
        .last_wins = node_int(prepare->node, "select_last_index", 0) != 0,
    };
    if (!plan->lines.length && plan->lines.outer && plan->lines.inner)
        return fail(prepare->error, -EINVAL, "axis %d of %s has no element to choose", axis,
                    shape_text(&input->shape).text);
    prepare->run = best_run;
    return prepare_by(prepare, best_shape);
}

/* A key above the complement of an index, so that the first of equals is the greater. */
typedef unsigned __int128 top_candidate;

static top_candidate candidate_of(uint64_t key, size_t index)
{
    return (top_candidate)key << 64 | ~(uint64_t)index;
}

static size_t candidate_index(top_candidate candidate)
{
    return ~(uint64_t)candidate;
}

/* Puts `item` at or below `at` in a heap that has the worst on top. */
static void sift_down(top_candidate *heap, size_t count, size_t at, top_candidate item)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count)
            child += heap[child + 1] < heap[child];
        if (heap[child] >= item)
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

/* The first index from `i` on whose value could be better than `worst`, or `count`. Most are not,
 * and need no key. */
static size_t skip_worse(const struct order_params *plan, enum wide_kind kind,
                         const union wide *values, size_t i, size_t count, uint64_t worst)
{
    if (kind != WIDE_REAL) {
        while (i < count && key_of(plan, kind, values[i]) <= worst)
            i++;
        return i;
    }
    double bound = real_of_key(plan, worst);
    if (plan->flip)
        while (i < count && values[i].real >= bound)
            i++;
    else
        while (i < count && values[i].real <= bound)
            i++;
    return i;
}

/* Leaves the best of a line in `heap`, the very best first. */
static void select_top(const struct order_params *given, top_candidate *heap,
                       const struct tensor *rows, size_t first)
{
    const struct order_params plan = *given;
    enum wide_kind kind = wide_kind_of(rows->type);
    size_t kept = plan.kept;
    union wide values[WIDE_BLOCK];
    for (size_t done = 0; done < plan.lines.length; done += WIDE_BLOCK) {
        size_t count = wide_block(plan.lines.length - done), i = 0;
        wide_load(values, rows, first + done, 1, count);
        for (; i < count && done + i < kept; i++) /* the heap is built from its leaves up */
            sift_down(heap, kept, kept - 1 - (done + i),
                      candidate_of(key_of(&plan, kind, values[i]), done + i));
        while (i < count &&
               (i = skip_worse(&plan, kind, values, i, count, (uint64_t)(heap[0] >> 64))) < count) {
            top_candidate item = candidate_of(key_of(&plan, kind, values[i]), done + i);
            if (item > heap[0])
                sift_down(heap, kept, 0, item);
            i++;
        }
    }
    while (--kept > 0) {
        top_candidate worst = heap[0];
        sift_down(heap, kept, 0, heap[kept]);
        heap[kept] = worst;
    }
}

static int top_run(const struct op_call *call)
{
    const struct top_params *plan = call->params;
    struct lines lines = plan->order.lines;
    top_candidate *heap = call->scratch;
    size_t size = ringside_type_size(call->inputs[0]->type), kept = plan->order.kept;
    char *values = call->outputs[0]->data;
    int64_t *indices = call->outputs[1]->data;
    struct tensor rows = *call->inputs[0];
    for (size_t block = 0; block < lines.outer; block++) {
        rows.data = (char *)call->inputs[0]->data + block * lines.length * lines.inner * size;
        if (lines.inner > 1) {
            strided_copy_run(&plan->to_rows, scratch_at(call, plan->rows), rows.data);
            rows.data = scratch_at(call, plan->rows);
        }
        for (size_t line = 0, first = 0; line < lines.inner; line++, first += lines.length) {
            select_top(&plan->order, heap, &rows, first);
            for (size_t i = 0; i < kept; i++) {
                size_t at = (block * kept + i) * lines.inner + line;
                size_t index = candidate_index(heap[i]);
                copy_item(values + at * size, (char *)rows.data + (first + index) * size, size);
                indices[at] = (int64_t)index;
            }
        }
    }
    return 0;
}

static int top_shape(const struct shape_query *query, ringside_shape *output)
{
    int axis;
    int status = read_axis(query, &axis);
    if (status < 0)
        return status;
    *output = *query_shape(query, 0);
    int64_t length = output->dims[axis];
    output->dims[axis] = RINGSIDE_DYNAMIC;
    ringside_shape k;
    if ((status = query_sizes(query, "k", 1, &k)) < 0)
        return status;
    if (k.rank != 1 || (length >= 0 && k.dims[0] > length))
        return fail(query->error, -EINVAL, "its k is %s; it must be one number up to %lld",
                    shape_text(&k).text, (long long)length);
    output->dims[axis] = k.dims[0];
    return 0;
}

static int top_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, top_shape);
}

static int top_prepare(struct op_prepare *prepare)
{
    struct top_params *top = prepare->params;
    struct order_params *plan = &top->order;
    struct shape_query query = query_of(prepare);
    int axis;
    int status = read_axis(&query, &axis);
    if (status < 0 || (status = prepare_by(prepare, top_shape)) < 0 ||
        (status = op_output(prepare, 1, &prepare->outputs[0]->shape)) < 0)
        return status;
    plan->lines = lines_along(&prepare->inputs[0]->shape, axis);
    plan->flip = node_int(prepare->node, "largest", 1) ? 0 : UINT64_MAX;
    plan->nan_key = ~plan->flip;
    plan->kept = (size_t)prepare->outputs[0]->shape.dims[axis];
    prepare->run = top_run;
    size_t offset;
    status = op_scratch(prepare, plan->kept, sizeof(top_candidate), &offset);
    if (status < 0 || plan->lines.inner <= 1)
        return status;
    size_t length = plan->lines.length, inner = plan->lines.inner;
    size_t size = ringside_type_size(prepare->inputs[0]->type);
    struct strided_range columns = {.rank = 2, .axes = {{inner, 1}, {length, inner}}};
    struct strided_range rows = range_packed(&columns);
    strided_copy_plan(&top->to_rows, &rows, &columns, size);
    return op_scratch(prepare, plan->lines.outer ? length * inner : 0, size, &top->rows);
}

const struct op order_ops[] = {
    {.name = "ArgMax",
     .since = 1,
     .version = 13,
     .attributes = "axis:i keepdims:i select_last_index:i",
     .inputs = "T",
     .outputs = "L",
     .types = TYPES_NUMBER,
     .params_size = sizeof(struct order_params),
     .infer = best_infer,
     .prepare = best_prepare},
    {.name = "ArgMin",
     .since = 1,
     .version = 13,
     .attributes = "axis:i keepdims:i select_last_index:i",
     .inputs = "T",
     .outputs = "L",
     .types = TYPES_NUMBER,
     .params_size = sizeof(struct order_params),
     .infer = best_infer,
     .prepare = best_prepare},
    {.name = "TopK",
     .since = 1,
     .version = 24,
     .attributes = "axis:i k:i largest:i sorted:i",
     .inputs = "T L?!",
     .outputs = "T L",
     .types = TYPES_NUMBER,
     .params_size = sizeof(struct top_params),
     .infer = top_infer,
     .prepare = top_prepare},
    {0},
};
