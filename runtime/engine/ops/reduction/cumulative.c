/* CumSum and CumProd. */
#include "engine/ops/reduction/reduction.h"

struct cumulative_params {
    struct lines lines;
    enum wide_kind kind;
    bool multiplies, excludes, reverses;
    scan_kernel *typed, *widened; /* for the elements as they are, if there is one, and as blocks */
};

/* Runs a forward scan of elements of `size` bytes in the plan's way and direction. */
static void scan_with(scan_kernel *kernel, const struct cumulative_params *plan,
                      struct column_scan scan, size_t size)
{
    scan.excludes = plan->excludes;
    if (plan->reverses) {
        size_t last = (scan.rows - 1) * (size_t)scan.step * size;
        scan.to = (char *)scan.to + last;
        scan.from = (const char *)scan.from + last;
        scan.step = -scan.step;
    }
    kernel(&scan);
}

/* The lines that start at `width` neighbouring elements. */
static void scan_lines(const struct op_call *call, size_t first, size_t width)
{
    const struct cumulative_params plan = *(const struct cumulative_params *)call->params;
    size_t length = plan.lines.length, rows_at_once = lines_in_block(&plan.lines);
    union wide totals[WIDE_BLOCK], block[WIDE_BLOCK];
    for (size_t i = 0; i < width; i++)
        totals[i] = plan.kind == WIDE_REAL ? (union wide){.real = plan.multiplies}
                                           : (union wide){.bits = plan.multiplies};
    if (plan.typed) {
        size_t size = ringside_type_size(call->inputs[0]->type);
        struct column_scan scan = {(char *)call->outputs[0]->data + first * size,
                                   (const char *)call->inputs[0]->data + first * size,
                                   length,
                                   width,
                                   (ptrdiff_t)plan.lines.inner,
                                   .totals = totals};
        return scan_with(plan.typed, &plan, scan, size);
    }
    for (size_t done = 0; done < length; done += rows_at_once) {
        size_t rows = length - done < rows_at_once ? length - done : rows_at_once;
        size_t start = first + (plan.reverses ? length - done - rows : done) * plan.lines.inner;
        wide_load(block, call->inputs[0], start, 1, rows * width);
        struct column_scan scan = {block, block, rows, width, (ptrdiff_t)width, .totals = totals};
        scan_with(plan.widened, &plan, scan, sizeof *block);
        wide_store(call->outputs[0], start, block, plan.kind, rows * width);
    }
}

static int cumulative_run(const struct op_call *call)
{
    struct lines lines = ((const struct cumulative_params *)call->params)->lines;
    for (size_t i = 0; i < lines.outer; i++)
        for (size_t column = 0; column < lines.inner; column += WIDE_BLOCK)
            scan_lines(call, i * lines.length * lines.inner + column,
                       wide_block(lines.inner - column));
    return 0;
}

static int cumulative_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0], *given = prepare->inputs[1];
    if (given->count != 1)
        return fail(prepare->error, -EINVAL, "its axis is %s instead of a scalar",
                    shape_text(&given->shape).text);
    int axis;
    int status = op_axis(tensor_index(given, 0), input->shape.rank, &axis, prepare->error);
    if (status < 0)
        return status;
    const struct line_kernels *kernels = ISA_TABLE(line_kernels);
    bool multiplies = node_is(prepare->node, "CumProd");
    enum wide_kind kind = wide_kind_of(input->type);
    *(struct cumulative_params *)prepare->params = (struct cumulative_params){
        .lines = lines_along(&input->shape, axis),
        .kind = kind,
        .multiplies = multiplies,
        .excludes = node_int(prepare->node, "exclusive", 0) != 0,
        .reverses = node_int(prepare->node, "reverse", 0) != 0,
        .typed = kernels->find_scan(multiplies, input->type),
        .widened =
            kernels->find_scan(multiplies, kind == WIDE_REAL ? RINGSIDE_FLOAT64 : RINGSIDE_INT64),
    };
    prepare->run = cumulative_run;
    prepare->in_place = 1u << 0;
    return op_output(prepare, 0, &input->shape);
}

const struct op cumulative_ops[] = {
    {.name = "CumSum",
     .since = 11,
     .version = 14,
     .attributes = "exclusive:i reverse:i",
     .inputs = "T I!",
     .outputs = "T",
     .types = TYPES_NUMBER,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(struct cumulative_params),
     .prepare = cumulative_prepare},
    {.name = "CumProd",
     .since = 26,
     .version = 26,
     .attributes = "exclusive:i reverse:i",
     .inputs = "T I!",
     .outputs = "T",
     .types = TYPES_NUMBER,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(struct cumulative_params),
     .prepare = cumulative_prepare},
    {0},
};
