/* Softmax, LogSoftmax, Hardmax and LpNormalization: each maps the lines along one axis. */
#include "engine/kernels/normalize/softmax.h"
#include "engine/ops/dense/elements.h"
#include "engine/ops/normalization/family.h"
#include "engine/ops/reduction/reduction.h"

#include <math.h>

enum function { SOFTMAX, LOG_SOFTMAX, HARDMAX, L1_NORM, L2_NORM };

/* From here on, a float32 total of magnitudes or squares has lost nothing to underflow. */
#define LEAST_SAFE_TOTAL 0x1p-60f

struct axis_function {
    enum function function;
    struct lines lines;
};

/* The largest element's own weight, which is 1, would swallow the others. */
static double log_of_total(const union wide *shifted, size_t length)
{
    size_t largest = 0;
    while (largest < length && shifted[largest].real != 0)
        largest++;
    union wide weights[WIDE_BLOCK];
    double others = 0;
    for (size_t done = 0; done < length; done += WIDE_BLOCK) {
        size_t count = wide_block(length - done);
        wide_exponentiate(memcpy(weights, shifted + done, count * sizeof *weights), count);
        if (largest - done < count)
            weights[largest - done].real = 0;
        others += wide_fold(REDUCE_SUM, weights, count);
    }
    return log1p(others);
}

static void softmax_line(union wide *line, size_t length, bool logarithm)
{
    wide_adjust(line, OPERATION_SUBTRACT, wide_fold(REDUCE_MAX, line, length), length);
    if (logarithm)
        return wide_adjust(line, OPERATION_SUBTRACT, log_of_total(line, length), length);
    wide_exponentiate(line, length);
    wide_adjust(line, OPERATION_DIVIDE, wide_fold(REDUCE_SUM, line, length), length);
}

static void norm_line(union wide *line, size_t length, bool squares)
{
    union wide terms[WIDE_BLOCK];
    double total = 0;
    for (size_t done = 0; done < length; done += WIDE_BLOCK) {
        size_t count = wide_block(length - done);
        wide_combine(squares ? OPERATION_MULTIPLY : OPERATION_ABS, WIDE_REAL, terms, line + done,
                     line + done, count);
        total += wide_fold(REDUCE_SUM, terms, count);
    }
    if (total == 0)
        memset(line, 0, length * sizeof *line);
    else
        wide_adjust(line, OPERATION_DIVIDE, squares ? sqrt(total) : total, length);
}

/* The lines of one block, each in float64 in the scratch. */
static void map_wide_lines(const struct op_call *call, size_t block)
{
    const struct axis_function *plan = call->params;
    size_t length = plan->lines.length, inner = plan->lines.inner, first = block * length * inner;
    union wide *line = call->scratch;
    for (size_t at = first; at < first + inner; at++) {
        wide_load(line, call->inputs[0], at, inner, length);
        if (plan->function >= L1_NORM)
            norm_line(line, length, plan->function == L2_NORM);
        else
            softmax_line(line, length, plan->function == LOG_SOFTMAX);
        wide_store_every(call->outputs[0], at, inner, line, WIDE_REAL, length);
    }
}

/* Fails, before it writes anything, where float32 would not do for the totals. */
static bool norm_float32_block(const struct op_call *call, size_t block)
{
    static const struct chain division = {
        .input_count = 2,
        .step_count = 1,
        .output_type = RINGSIDE_FLOAT32,
        .steps = {{.operation = OPERATION_DIVIDE, .sources = {0, 1}}}};
    const struct axis_function *plan = call->params;
    size_t length = plan->lines.length, inner = plan->lines.inner, first = block * length * inner;
    const float *from = (const float *)call->inputs[0]->data + first;
    float *norms = call->scratch;
    bool squares = plan->function == L2_NORM;
    struct reduce_matrix matrix = {
        squares ? REDUCE_SUM_OF_SQUARES : REDUCE_SUM_OF_MAGNITUDES, {inner, 1}, {length, inner}};
    ISA_TABLE(reduce_kernels)->run(&matrix, norms, from, false);
    for (size_t i = 0; i < inner; i++) {
        if (!(norms[i] >= LEAST_SAFE_TOTAL && norms[i] < INFINITY))
            return false;
        norms[i] = squares ? sqrtf(norms[i]) : norms[i];
    }
    struct chain_slot slots[CHAIN_SLOTS];
    slots[0] = (struct chain_slot){from, inner, 1};
    slots[1] = (struct chain_slot){norms, 0, inner > 1};
    ISA_TABLE(chain_kernels)
        ->run(&division, slots, (float *)call->outputs[0]->data + first, length, inner, NULL);
    return true;
}

static int lines_run(const struct op_call *call)
{
    const struct axis_function *plan = call->params;
    bool is_float32 = call->inputs[0]->type == RINGSIDE_FLOAT32;
    for (size_t block = 0; block < plan->lines.outer; block++)
        if (!is_float32 || !norm_float32_block(call, block))
            map_wide_lines(call, block);
    return 0;
}

static int hardmax_run(const struct op_call *call)
{
    struct lines lines = ((const struct axis_function *)call->params)->lines;
    const int64_t *winners = call->scratch;
    find_first_largest(call->inputs[0], lines, call->scratch);
    memset(call->outputs[0]->data, 0, tensor_bytes(call->outputs[0]));
    for (size_t block = 0; block < lines.outer; block++)
        for (size_t i = 0; i < lines.inner; i++)
            element_set(call->outputs[0],
                        (block * lines.length + (size_t)*winners++) * lines.inner + i, 1);
    return 0;
}

static int softmax_float32_run(const struct op_call *call)
{
    const struct axis_function *plan = call->params;
    const struct lines *lines = &plan->lines;
    const struct softmax_kernels *kernels = ISA_TABLE(softmax_kernels);
    const float *from = call->inputs[0]->data;
    float *to = call->outputs[0]->data;
    bool logarithm = plan->function == LOG_SOFTMAX;
    if (lines->inner == 1) {
        kernels->along_rows(to, from, lines->outer, lines->length, logarithm);
        return 0;
    }
    for (size_t at = 0; at < call->inputs[0]->count; at += lines->length * lines->inner)
        kernels->along_columns(to + at, from + at, lines->length, lines->inner, logarithm);
    return 0;
}

static int lines_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    const struct tensor *input = prepare->inputs[0];
    enum function function = node->op->variant;
    if (function == L2_NORM && node_int(node, "p", 2) == 1)
        function = L1_NORM;

    /* Before opset 13, a line was everything from the axis on. */
    bool flattens = function <= HARDMAX && node->opset < 13;
    int axis, rank = input->shape.rank;
    int status = op_axis(node_int(node, "axis", flattens ? 1 : -1), rank, &axis, prepare->error);
    if (status < 0)
        return status;
    int end = flattens ? rank : axis + 1;
    struct lines lines = {shape_product(&input->shape, 0, axis),
                          shape_product(&input->shape, axis, end),
                          shape_product(&input->shape, end, rank)};
    *(struct axis_function *)prepare->params = (struct axis_function){function, lines};
    size_t words = 0; /* of scratch */
    if (function == HARDMAX) {
        prepare->run = hardmax_run;
        words = lines.outer * lines.inner;
    } else if (input->type == RINGSIDE_FLOAT32 && function <= LOG_SOFTMAX) {
        prepare->run = softmax_float32_run;
    } else {
        prepare->run = lines_run;
        words = lines.length > lines.inner ? lines.length : lines.inner;
    }
    prepare->in_place = 1u << 0;
    status = op_scratch(prepare, input->count ? words : 0, sizeof(union wide), &(size_t){0});
    return status < 0 ? status : op_output(prepare, 0, &input->shape);
}

static int lp_norm_infer(struct node *node, struct error *error)
{
    int64_t p = node_int(node, "p", 2);
    return p == 1 || p == 2 ? 0
                            : fail(error, -EINVAL, "p is %lld; it must be 1 or 2", (long long)p);
}

/* What `value` reduces along one axis, which it keeps, if its producer is of that type. */
static struct value *reduced_along(const struct value *value, const char *type, int *axis)
{
    const struct node *node = value_producer(value);
    unsigned axes;
    if (!node_is(node, type) || !node_int(node, "keepdims", 1) || node->inputs[0]->shape.rank < 1 ||
        read_reduced_axes(&(struct shape_query){.node = node}, &axes) < 0 ||
        __builtin_popcount(axes) != 1)
        return NULL;
    *axis = __builtin_ctz(axes);
    return node->inputs[0];
}

static struct value *operand_of(const struct value *value, const char *type, size_t index)
{
    return node_is(value_producer(value), type) ? value->producer->inputs[index] : NULL;
}

/* d - log(sum(exp(d))), where d = x - max(x). As it stands, it rounds the logarithm of a
 * probability near 1 to 0. */
int recognize_log_softmax(struct node *node, struct error *error)
{
    (void)error;
    struct value *shifted = node->inputs[0], *x = operand_of(shifted, "Sub", 0);
    int sum_axis = -1, max_axis = -1;
    struct value *terms =
        reduced_along(operand_of(node->inputs[1], "Log", 0), "ReduceSum", &sum_axis);
    if (!x || operand_of(terms, "Exp", 0) != shifted ||
        reduced_along(operand_of(shifted, "Sub", 1), "ReduceMax", &max_axis) != x ||
        sum_axis != max_axis)
        return 0;
    struct value *result = INSERT(node, "LogSoftmax", x);
    node_set_int(value_producer(result), "axis", sum_axis);
    value_replace(node->outputs[0], result);
    return 0;
}

#define LINES_OP(op_name, newest, function, op_infer, ...)                                         \
    {                                                                                              \
        .name = (op_name), .since = 1, .version = (newest), .inputs = "T", .outputs = "T",         \
        .types = TYPES_FLOAT, .flags = OP_KEEPS_SHAPE, .variant = (function),                      \
        .params_size = sizeof(struct axis_function), .infer = (op_infer),                          \
        .prepare = lines_prepare, __VA_ARGS__                                                      \
    }

const struct op along_axis_ops[] = {
    LINES_OP("Hardmax", 13, HARDMAX, NULL, .attributes = "axis:i"),
    LINES_OP("LogSoftmax", 13, LOG_SOFTMAX, NULL, .attributes = "axis:i"),
    LINES_OP("LpNormalization", 22, L2_NORM, lp_norm_infer, .attributes = "axis:i p:i"),
    LINES_OP("Softmax", 13, SOFTMAX, NULL, .attributes = "axis:i"),
    {0},
};
