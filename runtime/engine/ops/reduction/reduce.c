/* The Reduce operators. */
#include "engine/ops/reduction/reduction.h"

#include <math.h>

/* A contiguous line of this length is reduced alone; shorter ones go side by side. */
#define LONG_LINE 64

/* What is done to the result of an enum reduce_kind. */
enum finish { FINISH_NONE, FINISH_MEAN, FINISH_SQRT, FINISH_LOG, FINISH_LOG_SUM_EXP };

/* Kept and reduced axes alternate once neighbours are merged, so each has half of them at most. */
struct axis_set {
    size_t positions;
    int rank;
    struct reduce_axis axes[RINGSIDE_MAX_RANK / 2]; /* the innermost first */
};

struct reduce_params {
    struct reduce_matrix matrix; /* the innermost axis of each sort */
    enum finish finish;
    size_t reduced_count;
    struct axis_set kept, reduced; /* the other axes */
    fold_kernel *fold;
};

static size_t set_offset(const struct axis_set *set, size_t position)
{
    size_t offset = 0;
    for (int i = 0; i < set->rank; position /= set->axes[i++].count)
        offset += position % set->axes[i].count * set->axes[i].stride;
    return offset;
}

static int run_float32(const struct op_call *call)
{
    const struct reduce_params *plan = call->params;
    const float *from = call->inputs[0]->data;
    float *to = call->outputs[0]->data;
    for (size_t i = 0; i < plan->kept.positions; i++)
        for (size_t j = 0; j < plan->reduced.positions; j++)
            ISA_TABLE(reduce_kernels)
                ->run(&plan->matrix, to + i * plan->matrix.kept.count,
                      from + set_offset(&plan->kept, i) + set_offset(&plan->reduced, j), j > 0);

    size_t count = plan->finish == FINISH_NONE ? 0 : call->outputs[0]->count;
    float divisor = (float)plan->reduced_count;
    for (size_t i = 0; i < count; i++)
        to[i] = plan->finish == FINISH_MEAN   ? to[i] / divisor
                : plan->finish == FINISH_SQRT ? sqrtf(to[i])
                                              : logf(to[i]);
    return 0;
}

static int run_fold(const struct op_call *call)
{
    const struct reduce_params *plan = call->params;
    const struct tensor *output = call->outputs[0];
    plan->fold(output->data, call->inputs[0]->data, output->count, plan->reduced_count);
    if (plan->finish == FINISH_MEAN)
        wide_adjust(output->data, OPERATION_DIVIDE, (double)plan->reduced_count, output->count);
    return 0;
}

/* For rows that lie end to end. */
static fold_kernel *choose_fold(const struct reduce_params *plan, const struct tensor *input)
{
    bool can_finish = plan->finish == FINISH_NONE ||
                      (plan->finish == FINISH_MEAN && input->type == RINGSIDE_FLOAT64);
    if (!can_finish || !input->count || plan->matrix.reduced.stride != 1 || plan->reduced.rank)
        return NULL;
    return ISA_TABLE(line_kernels)->find_fold(plan->matrix.kind, input->type);
}

/* The result for no elements. */
static union wide identity(enum reduce_kind kind, enum wide_kind sort, ringside_type type)
{
    bool is_extreme = kind == REDUCE_MIN || kind == REDUCE_MAX, is_product = kind == REDUCE_PRODUCT;
    if (sort == WIDE_REAL)
        return (union wide){.real = !is_extreme          ? is_product
                                    : kind == REDUCE_MIN ? INFINITY
                                                         : -INFINITY};
    if (!is_extreme)
        return (union wide){.bits = is_product};
    bool is_signed = TYPE_BIT(type) & TYPES_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - 8 * ringside_type_size(type) + is_signed);
    return (union wide){.bits = kind == REDUCE_MIN ? highest : is_signed ? ~highest : 0};
}

/* `width` outputs that are reduced side by side. */
struct columns {
    size_t first, width;
    enum wide_kind sort;
    const union wide *shifts; /* if there are any, each element x counts as e^(x - shift) */
};

static void load_rows(const struct op_call *call, const struct columns *columns, size_t start,
                      size_t rows, union wide *block)
{
    const struct reduce_matrix *matrix = &((const struct reduce_params *)call->params)->matrix;
    const struct tensor *input = call->inputs[0];
    size_t width = columns->width;
    if (width == 1)
        wide_load(block, input, start, matrix->reduced.stride, rows);
    else if (matrix->kept.stride == 1 && matrix->reduced.stride == width)
        wide_load(block, input, start, 1, rows * width);
    else
        for (size_t row = 0; row < rows; row++)
            wide_load(block + row * width, input, start + row * matrix->reduced.stride,
                      matrix->kept.stride, width);
    if (columns->sort == WIDE_REAL)
        wide_make_real(block, wide_kind_of(input->type), rows * width);
}

static void make_terms(enum reduce_kind kind, const struct columns *columns, size_t rows,
                       union wide *block)
{
    size_t width = columns->width;
    if (kind == REDUCE_SUM_OF_MAGNITUDES)
        wide_combine(OPERATION_ABS, columns->sort, block, block, block, rows * width);
    if (kind == REDUCE_SUM_OF_SQUARES)
        wide_combine(OPERATION_MULTIPLY, columns->sort, block, block, block, rows * width);
    if (!columns->shifts)
        return;
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < width; i++)
            block[row * width + i].real -= columns->shifts[i].real;
    wide_exponentiate(block, rows * width);
}

static void reduce_columns(const struct op_call *call, enum reduce_kind kind,
                           const struct columns *columns, union wide *totals)
{
    const struct reduce_params *plan = call->params;
    struct reduce_axis line = plan->matrix.reduced;
    enum operation merge = kind == REDUCE_PRODUCT ? OPERATION_MULTIPLY
                           : kind == REDUCE_MIN   ? OPERATION_MIN
                           : kind == REDUCE_MAX   ? OPERATION_MAX
                                                  : OPERATION_ADD;
    size_t width = columns->width, rows_at_once = WIDE_BLOCK / width;
    union wide start = identity(kind, columns->sort, call->inputs[0]->type), block[WIDE_BLOCK];
    for (size_t i = 0; i < width; i++)
        totals[i] = start;
    for (size_t position = 0; plan->reduced_count && position < plan->reduced.positions;
         position++) {
        size_t first = columns->first + set_offset(&plan->reduced, position);
        for (size_t done = 0; done < line.count; done += rows_at_once) {
            size_t rows = line.count - done < rows_at_once ? line.count - done : rows_at_once;
            load_rows(call, columns, first + done * line.stride, rows, block);
            make_terms(kind, columns, rows, block);
            for (size_t half; (half = rows / 2); rows -= half)
                wide_combine(merge, columns->sort, block, block, block + (rows - half) * width,
                             half * width);
            wide_combine(merge, columns->sort, totals, totals, block, width);
        }
    }
}

static union wide finish_wide(const struct reduce_params *plan, enum wide_kind sort,
                              union wide result)
{
    if (plan->finish == FINISH_MEAN && sort == WIDE_REAL)
        result.real /= (double)plan->reduced_count;
    else if (plan->finish == FINISH_MEAN && plan->reduced_count && sort == WIDE_SIGNED)
        result.integer /= (int64_t)plan->reduced_count;
    else if (plan->finish == FINISH_MEAN && plan->reduced_count)
        result.bits /= plan->reduced_count;
    else if (plan->finish == FINISH_SQRT)
        result.real = sqrt(result.real);
    else if (plan->finish == FINISH_LOG)
        result.real = log(result.real);
    return result;
}

static void add_log_sums(const struct op_call *call, struct columns columns, union wide *maxima)
{
    union wide sums[WIDE_BLOCK];
    columns.shifts = maxima;
    reduce_columns(call, REDUCE_SUM, &columns, sums);
    for (size_t i = 0; i < columns.width; i++)
        if (isfinite(maxima[i].real))
            maxima[i].real += log(sums[i].real);
}

static int run_wide(const struct op_call *call)
{
    const struct reduce_params *plan = call->params;
    const struct tensor *output = call->outputs[0];
    struct reduce_axis kept = plan->matrix.kept, line = plan->matrix.reduced;
    enum wide_kind sort = plan->finish > FINISH_MEAN ? WIDE_REAL : wide_kind_of(output->type);
    size_t widest = line.stride == 1 && line.count >= LONG_LINE ? 1 : WIDE_BLOCK;
    union wide results[WIDE_BLOCK];
    for (size_t position = 0; position < plan->kept.positions; position++) {
        for (size_t done = 0; done < kept.count; done += widest) {
            struct columns columns = {
                .first = set_offset(&plan->kept, position) + done * kept.stride,
                .width = kept.count - done < widest ? kept.count - done : widest,
                .sort = sort,
            };
            reduce_columns(call, plan->matrix.kind, &columns, results);
            if (plan->finish == FINISH_LOG_SUM_EXP)
                add_log_sums(call, columns, results);
            for (size_t i = 0; plan->finish != FINISH_NONE && i < columns.width; i++)
                results[i] = finish_wide(plan, sort, results[i]);
            wide_store(output, position * kept.count + done, results, sort, columns.width);
        }
    }
    return 0;
}

/* Moves the innermost axis out of the set; `unit` stands in if it has none. */
static struct reduce_axis take_innermost(struct axis_set *set, struct reduce_axis unit)
{
    struct reduce_axis innermost = set->rank ? set->axes[0] : unit;
    set->positions = 1;
    for (int i = 1; i < set->rank; i++) {
        set->axes[i - 1] = set->axes[i];
        set->positions *= set->axes[i].count;
    }
    set->rank -= set->rank > 0;
    return innermost;
}

static void plan_axes(struct reduce_params *plan, const ringside_shape *shape, unsigned mask)
{
    int last = -1;
    size_t stride = 1;
    for (int i = shape->rank; i-- > 0; stride *= (size_t)shape->dims[i]) {
        int is_reduced = (int)(mask >> i & 1);
        struct axis_set *set = is_reduced ? &plan->reduced : &plan->kept;
        if (shape->dims[i] == 1)
            continue;
        if (is_reduced != last)
            set->axes[set->rank++] = (struct reduce_axis){1, stride};
        set->axes[set->rank - 1].count *= (size_t)shape->dims[i];
        last = is_reduced;
    }
    plan->matrix.kept = take_innermost(&plan->kept, (struct reduce_axis){1, 1});
    plan->matrix.reduced = take_innermost(&plan->reduced, (struct reduce_axis){1, 0});
    plan->reduced_count = plan->matrix.reduced.count * plan->reduced.positions;
}

int read_reduced_axes(const struct shape_query *query, unsigned *mask)
{
    struct axis_list axes;
    int rank = query_shape(query, 0)->rank;
    int status = query_list(query, "axes", 1, &axes);
    if (status < 0)
        return status;
    *mask = axes.count || node_int(query->node, "noop_with_empty_axes", 0) ? 0 : (1u << rank) - 1;
    for (size_t i = 0; i < axes.count; i++) {
        int axis;
        if ((status = op_axis(axes.values[i], rank, &axis, query->error)) < 0)
            return status;
        *mask |= 1u << axis;
    }
    return 0;
}

ringside_shape reduced_shape(const struct shape_query *query, unsigned mask)
{
    const ringside_shape *input = query_shape(query, 0);
    bool keeps = node_int(query->node, "keepdims", 1) != 0;
    ringside_shape shape = {0};
    for (int i = 0; i < input->rank; i++)
        if (keeps || !(mask >> i & 1))
            shape.dims[shape.rank++] = mask >> i & 1 ? 1 : input->dims[i];
    return shape;
}

static int reduce_shape(const struct shape_query *query, ringside_shape *output)
{
    unsigned mask;
    int status = read_reduced_axes(query, &mask);
    if (status == 0)
        *output = reduced_shape(query, mask);
    return status;
}

static int reduce_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, reduce_shape);
}

static int reduce_prepare(struct op_prepare *prepare)
{
    struct reduce_params *plan = prepare->params;
    const struct tensor *input = prepare->inputs[0];
    struct shape_query query = query_of(prepare);
    unsigned mask;
    int status = read_reduced_axes(&query, &mask);
    if (status < 0)
        return status;
    plan_axes(plan, &input->shape, mask);
    plan->matrix.kind = prepare->node->op->variant & UINT8_MAX;
    plan->finish = prepare->node->op->variant >> 8;
    bool is_tuned =
        input->type == RINGSIDE_FLOAT32 && input->count && plan->finish != FINISH_LOG_SUM_EXP;
    plan->fold = choose_fold(plan, input);
    prepare->run = is_tuned ? run_float32 : plan->fold ? run_fold : run_wide;
    ringside_shape shape = reduced_shape(&query, mask);
    return op_output(prepare, 0, &shape);
}

#define REDUCTION(operator, newest, allowed, kind, finish, ...)                                    \
    {                                                                                              \
        .name = (operator), .since = 1, .version = (newest),                                       \
        .attributes = "axes:i keepdims:i noop_with_empty_axes:i", .inputs = "T L?!",               \
        .outputs = "T", .types = (allowed), .variant = (kind) | (finish) << 8,                     \
        .params_size = sizeof(struct reduce_params), .infer = reduce_infer,                        \
        .prepare = reduce_prepare, __VA_ARGS__                                                     \
    }

const struct op reduce_ops[] = {
    REDUCTION("ReduceSum", 13, TYPES_NUMBER, REDUCE_SUM, FINISH_NONE),
    REDUCTION("ReduceMean", 18, TYPES_NUMBER, REDUCE_SUM, FINISH_MEAN),
    REDUCTION("ReduceLogSum", 28, TYPES_NUMBER, REDUCE_SUM, FINISH_LOG),
    REDUCTION("ReduceL1", 18, TYPES_NUMBER, REDUCE_SUM_OF_MAGNITUDES, FINISH_NONE),
    REDUCTION("ReduceSumSquare", 18, TYPES_NUMBER, REDUCE_SUM_OF_SQUARES, FINISH_NONE),
    REDUCTION("ReduceMeanSquare", 1, TYPES_FLOAT32, REDUCE_SUM_OF_SQUARES, FINISH_MEAN,
              .domain = DOMAIN_INTERNAL),
    REDUCTION("ReduceL2", 18, TYPES_NUMBER, REDUCE_SUM_OF_SQUARES, FINISH_SQRT),
    REDUCTION("ReduceProd", 18, TYPES_NUMBER, REDUCE_PRODUCT, FINISH_NONE),
    REDUCTION("ReduceMin", 20, TYPES_ALL, REDUCE_MIN, FINISH_NONE),
    REDUCTION("ReduceMax", 20, TYPES_ALL, REDUCE_MAX, FINISH_NONE),
    REDUCTION("ReduceLogSumExp", 28, TYPES_NUMBER, REDUCE_MAX, FINISH_LOG_SUM_EXP),
    {0},
};
