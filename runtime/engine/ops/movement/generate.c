/* Operators that make a tensor from a few numbers: ConstantOfShape, Range, EyeLike and OneHot. */
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/movement/movement.h"

#include <math.h>

static void fill(const struct tensor *output, const void *element)
{
    size_t size = ringside_type_size(output->type);
    struct move_axis axes[] = {{output->count, (ptrdiff_t)size, 0}, {.count = 1}};
    const struct move_kernels *kernels = ISA_TABLE(move_kernels);
    (size == sizeof(float) ? kernels->repeat : kernels->copy)(output->data, element, size, axes);
}

static int constant_shape(const struct shape_query *query, ringside_shape *output)
{
    return query_sizes(query, "shape", 0, output);
}

static int constant_infer(struct node *node, struct error *error)
{
    const struct tensor *value = node_tensor(node, "value");
    if (value && value->count != 1)
        return fail(error, -EINVAL, "its value has %zu elements instead of one", value->count);
    node->outputs[0]->type = value ? value->type : RINGSIDE_FLOAT32;
    return infer_by(node, constant_shape);
}

static int constant_run(const struct op_call *call)
{
    fill(call->outputs[0], call->params);
    return 0;
}

static int constant_prepare(struct op_prepare *prepare)
{
    const struct tensor *value = node_tensor(prepare->node, "value");
    if (value)
        memcpy(prepare->params, value->data, tensor_bytes(value));
    prepare->run = constant_run;
    return prepare_by(prepare, constant_shape);
}

struct range_params {
    union wide start, delta;
};

static void count_up(union wide *to, uint64_t start, uint64_t delta, size_t count)
{
    uint64_t __attribute__((vector_size(16))) pair = {start, start + delta};
    size_t i = 0;
    for (; i + 4 <= count; i += 4, pair += 4 * delta) {
        __typeof__(pair) next = pair + 2 * delta;
        memcpy(to + i, &pair, sizeof pair);
        memcpy(to + i + 2, &next, sizeof next);
    }
    for (; i < count; i++)
        to[i].bits = start + i * delta;
}

static int range_run(const struct op_call *call)
{
    const struct range_params range = *(const struct range_params *)call->params;
    const struct tensor *output = call->outputs[0];
    enum wide_kind kind = wide_kind_of(output->type);
    size_t total = output->count;
    union wide block[WIDE_BLOCK];
    for (size_t first = 0; first < total; first += WIDE_BLOCK) {
        size_t count = wide_block(total - first);
        union wide *to =
            is_already_wide(output->type, kind) ? (union wide *)output->data + first : block;
        if (kind == WIDE_REAL)
            for (size_t i = 0; i < count; i++)
                to[i].real = range.start.real + (double)(int64_t)(first + i) * range.delta.real;
        else
            count_up(to, range.start.bits + first * range.delta.bits, range.delta.bits, count);
        if (to == block)
            wide_store(output, first, block, kind, count);
    }
    return 0;
}

/* Saturates, for op_output() to refuse. */
static int64_t range_length(const struct range_params *range, union wide limit, ringside_type type)
{
    if (wide_kind_of(type) == WIDE_REAL) {
        double distance = limit.real - range->start.real;
        distance = type == RINGSIDE_FLOAT64 ? distance : (float)distance;
        union wide steps = {.real = fmax(ceil(distance / range->delta.real), 0)};
        return wide_to_integer(steps, WIDE_REAL);
    }
    bool rises = range->delta.integer > 0;
    union wide low = rises ? range->start : limit, high = rises ? limit : range->start;
    if (low.integer >= high.integer)
        return 0;
    uint64_t pace = rises ? range->delta.bits : -range->delta.bits;
    return wide_to_integer((union wide){.bits = (high.bits - low.bits - 1) / pace + 1},
                           WIDE_UNSIGNED);
}

static int range_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->shape = shape_of_rank(1);
    return 0;
}

static int require_scalar(const struct op_prepare *prepare, size_t index, const char *name)
{
    if (prepare->inputs[index]->count != 1)
        return fail(prepare->error, -EINVAL, "its %s is %s instead of a scalar", name,
                    shape_text(&prepare->inputs[index]->shape).text);
    return 0;
}

static int range_prepare(struct op_prepare *prepare)
{
    static const char *const names[] = {"start", "limit", "delta"};
    union wide values[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int status = require_scalar(prepare, i, names[i]);
        if (status < 0)
            return status;
        values[i] = wide_element(prepare->inputs[i], 0);
    }
    struct range_params *range = prepare->params;
    *range = (struct range_params){values[0], values[2]};
    ringside_type type = prepare->inputs[0]->type;
    if (wide_kind_of(type) == WIDE_REAL ? range->delta.real == 0 : range->delta.bits == 0)
        return fail(prepare->error, -EDOM, "its delta is 0");
    prepare->run = range_run;
    return op_output(prepare, 0, &(ringside_shape){1, {range_length(range, values[1], type)}});
}

static int eye_infer(struct node *node, struct error *error)
{
    return elementwise_read_type(node, "dtype", node->inputs[0]->type, &node->outputs[0]->type,
                                 error);
}

static int eye_run(const struct op_call *call)
{
    const struct tensor *output = call->outputs[0];
    size_t diagonal = *(const size_t *)call->params, columns = (size_t)output->shape.dims[1];
    memset(output->data, 0, tensor_bytes(output));
    for (size_t row = 0; row < (size_t)output->shape.dims[0]; row++)
        if (row + diagonal < columns) /* a negative column wraps round to a large one */
            wide_store(output, row * columns + row + diagonal, &(union wide){.integer = 1},
                       WIDE_SIGNED, 1);
    return 0;
}

static int eye_prepare(struct op_prepare *prepare)
{
    const ringside_shape *shape = &prepare->inputs[0]->shape;
    if (shape->rank != 2)
        return fail(prepare->error, -EINVAL, "its input is %s instead of a matrix",
                    shape_text(shape).text);
    *(size_t *)prepare->params = (size_t)node_int(prepare->node, "k", 0);
    prepare->run = eye_run;
    return op_output(prepare, 0, shape);
}

struct one_hot_params {
    size_t depth, inner;
    bool counts_from_end; /* for a negative index */
};

static int one_hot_axis(const struct shape_query *query, int *axis)
{
    int rank = query_shape(query, 0)->rank + 1;
    if (rank > RINGSIDE_MAX_RANK)
        return fail(query->error, -ENOTSUP, "its output would have rank %d; the limit is %d", rank,
                    RINGSIDE_MAX_RANK);
    return op_axis(node_int(query->node, "axis", -1), rank, axis, query->error);
}

static int one_hot_shape(const struct shape_query *query, ringside_shape *output)
{
    const ringside_shape *indices = query_shape(query, 0);
    int axis;
    int status = one_hot_axis(query, &axis);
    if (status < 0)
        return status;
    *output = shape_of_rank(indices->rank + 1);
    for (int i = 0; i < indices->rank; i++)
        output->dims[i + (i >= axis)] = indices->dims[i];
    if (!query->inputs)
        return -EAGAIN;
    output->dims[axis] = wide_integer(query->inputs[1], 0);
    return 0;
}

static int one_hot_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, one_hot_shape);
}

static int one_hot_run(const struct op_call *call)
{
    const struct one_hot_params *plan = call->params;
    const struct tensor *output = call->outputs[0];
    const char *values = call->inputs[2]->data;
    size_t size = ringside_type_size(output->type);
    fill(output, values);
    for (size_t i = 0; i < call->inputs[0]->count; i++) {
        int64_t index = wide_integer(call->inputs[0], i);
        size_t hot = (size_t)index + (index < 0 && plan->counts_from_end ? plan->depth : 0);
        size_t at = (i / plan->inner * plan->depth + hot) * plan->inner + i % plan->inner;
        if (hot < plan->depth)
            copy_item((char *)output->data + at * size, values + size, size);
    }
    return 0;
}

static int one_hot_prepare(struct op_prepare *prepare)
{
    if (prepare->inputs[2]->count != 2)
        return fail(prepare->error, -EINVAL, "its values are %s instead of [2]",
                    shape_text(&prepare->inputs[2]->shape).text);
    struct shape_query query = query_of(prepare);
    int axis;
    int status = require_scalar(prepare, 1, "depth");
    if (status < 0 || (status = one_hot_axis(&query, &axis)) < 0 ||
        (status = prepare_by(prepare, one_hot_shape)) < 0)
        return status;
    const ringside_shape *shape = &prepare->outputs[0]->shape;
    *(struct one_hot_params *)prepare->params = (struct one_hot_params){
        .depth = (size_t)shape->dims[axis],
        .inner = shape_product(shape, axis + 1, shape->rank),
        .counts_from_end = prepare->node->opset >= 11,
    };
    prepare->run = one_hot_run;
    return 0;
}

const struct op generate_ops[] = {
    {.name = "ConstantOfShape",
     .since = 9,
     .version = 25,
     .attributes = "value:t",
     .inputs = "L!",
     .outputs = "A",
     .types = TYPES_ALL,
     .params_size = sizeof(uint64_t),
     .infer = constant_infer,
     .prepare = constant_prepare},
    {.name = "Range",
     .since = 11,
     .version = 27,
     .attributes = "stash_type:i",
     .inputs = "T! T! T!",
     .outputs = "T",
     .types = TYPES_FLOAT | TYPES_SIGNED,
     .params_size = sizeof(struct range_params),
     .infer = range_infer,
     .prepare = range_prepare},
    {.name = "EyeLike",
     .since = 9,
     .version = 22,
     .attributes = "dtype:i k:i",
     .inputs = "T_",
     .outputs = "A",
     .types = TYPES_ALL,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(size_t),
     .infer = eye_infer,
     .prepare = eye_prepare},
    {.name = "OneHot",
     .since = 9,
     .version = 28,
     .attributes = "axis:i",
     .inputs = "A A! T",
     .outputs = "T",
     .types = TYPES_ALL,
     .params_size = sizeof(struct one_hot_params),
     .infer = one_hot_infer,
     .prepare = one_hot_prepare},
    {0},
};
