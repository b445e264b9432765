/* Trilu, ReverseSequence, CenterCropPad, Compress and NonZero. */
#include "engine/ops/elementwise/wide.h"
#include "engine/ops/movement/movement.h"

static size_t clamp_column(int64_t column, int64_t columns)
{
    return (size_t)(column < 0 ? 0 : column > columns ? columns : column);
}

static int triangle_run(const struct op_call *call)
{
    const struct tensor *output = call->outputs[0];
    bool keeps_upper = *(const bool *)call->params;
    int64_t rows = output->shape.dims[output->shape.rank - 2];
    int64_t columns = output->shape.dims[output->shape.rank - 1];
    int64_t diagonal = call->inputs[1] ? tensor_index(call->inputs[1], 0) : 0;
    diagonal = diagonal < -rows ? -rows : diagonal > columns ? columns : diagonal;
    size_t size = ringside_type_size(output->type);
    start_from_input(call);
    char *line = output->data;
    for (int64_t i = 0; i * columns < (int64_t)output->count; i++, line += columns * size) {
        size_t edge = clamp_column(i % rows + diagonal + !keeps_upper, columns);
        if (keeps_upper)
            memset(line, 0, edge * size);
        else
            memset(line + edge * size, 0, (columns - edge) * size);
    }
    return 0;
}

static int triangle_prepare(struct op_prepare *prepare)
{
    const ringside_shape *shape = &prepare->inputs[0]->shape;
    if (shape->rank < 2)
        return fail(prepare->error, -EINVAL, "its input is %s; it needs two axes or more",
                    shape_text(shape).text);
    if (prepare->inputs[1] && prepare->inputs[1]->count != 1)
        return fail(prepare->error, -EINVAL, "its k is %s instead of a scalar",
                    shape_text(&prepare->inputs[1]->shape).text);
    *(bool *)prepare->params = node_int(prepare->node, "upper", 1) != 0;
    prepare->run = triangle_run;
    prepare->in_place = 1u << 0;
    return op_output(prepare, 0, shape);
}

/* Strides count bytes. */
struct reverse_params {
    struct range_axis batch, time;
    size_t step_bytes;
};

static int reverse_run(const struct op_call *call)
{
    const struct reverse_params *plan = call->params;
    for (size_t i = 0; i < plan->batch.count; i++) {
        const char *from = (const char *)call->inputs[0]->data + i * plan->batch.stride;
        char *to = (char *)call->outputs[0]->data + i * plan->batch.stride;
        size_t length = (size_t)tensor_index(call->inputs[1], i);
        if (length > plan->time.count)
            return fail(call->error, -EDOM, "the sequence length %lld is not between 0 and %zu",
                        (long long)length, plan->time.count);
        for (size_t step = 0; step < plan->time.count; step++)
            copy_item(to + step * plan->time.stride,
                      from + (step < length ? length - 1 - step : step) * plan->time.stride,
                      plan->step_bytes);
    }
    return 0;
}

static int reverse_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0];
    int64_t batch = node_int(prepare->node, "batch_axis", 1);
    int64_t time = node_int(prepare->node, "time_axis", 0);
    if (batch < 0 || batch > 1 || time != 1 - batch)
        return fail(prepare->error, -EINVAL, "its batch and time axes must be 0 and 1, or 1 and 0");
    if (input->shape.rank < 2 || prepare->inputs[1]->count != (size_t)input->shape.dims[batch])
        return fail(prepare->error, -EINVAL, "%zu sequence lengths do not fit an input of %s",
                    prepare->inputs[1]->count, shape_text(&input->shape).text);
    struct reverse_params *plan = prepare->params;
    struct strided_range whole = range_of_shape(&input->shape);
    for (int i = 0; i < 2; i++)
        whole.axes[i].stride *= ringside_type_size(input->type);
    *plan = (struct reverse_params){whole.axes[batch], whole.axes[time], whole.axes[1].stride};
    prepare->run = reverse_run;
    return op_output(prepare, 0, &input->shape);
}

static int centre_run(const struct op_call *call)
{
    memset(call->outputs[0]->data, 0, tensor_bytes(call->outputs[0]));
    strided_copy_run(call->params, call->outputs[0]->data, call->inputs[0]->data);
    return 0;
}

static int centre_shape(const struct shape_query *query, ringside_shape *output)
{
    ringside_shape sizes;
    struct axis_list axes;
    unsigned named;
    *output = shape_of_rank(query_shape(query, 0)->rank);
    int status = query_sizes(query, "shape", 1, &sizes);
    if (status < 0 || (status = query_list(query, "axes", 2, &axes)) < 0 ||
        (status = normalize_axes(&axes, output->rank, &named, query->error)) < 0)
        return status;
    if (sizes.rank != (named ? (int)axes.count : output->rank))
        return fail(query->error, -EINVAL, "its shape %s needs one size for each of its axes",
                    shape_text(&sizes).text);
    *output = *query_shape(query, 0);
    for (int i = 0; i < sizes.rank; i++)
        output->dims[named ? axes.values[i] : i] = sizes.dims[i];
    return 0;
}

static int centre_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, centre_shape);
}

static int centre_prepare(struct op_prepare *prepare)
{
    int status = prepare_by(prepare, centre_shape);
    if (status < 0)
        return status;
    struct strided_range from = range_of_shape(&prepare->inputs[0]->shape);
    struct strided_range to = range_of_shape(&prepare->outputs[0]->shape);
    for (size_t i = 0; i < from.rank; i++) {
        bool crops = from.axes[i].count > to.axes[i].count;
        struct strided_range *larger = crops ? &from : &to;
        size_t count = (crops ? to : from).axes[i].count;
        larger->first += (larger->axes[i].count - count) / 2 * larger->axes[i].stride;
        larger->axes[i].count = count;
    }
    strided_copy_plan(prepare->params, &to, &from, ringside_type_size(prepare->inputs[0]->type));
    prepare->run = centre_run;
    return 0;
}

/* Lists the elements that are not zero in the block that starts at `first`, and gives their number.
 * Where they lie cannot be predicted, so there is no branch on them. */
static size_t list_nonzero(const struct tensor *tensor, size_t first, size_t end, size_t *places)
{
    union wide values[WIDE_BLOCK];
    size_t count = wide_block(end - first), found = 0;
    wide_load(values, tensor, first, 1, count);
    bool is_real = wide_kind_of(tensor->type) == WIDE_REAL;
    for (size_t i = 0; i < count; i++) {
        places[found] = first + i;
        found += is_real ? values[i].real != 0 : values[i].bits != 0;
    }
    return found;
}

static size_t count_nonzero(const struct tensor *tensor, size_t end)
{
    size_t count = 0, places[WIDE_BLOCK];
    for (size_t first = 0; first < end; first += WIDE_BLOCK)
        count += list_nonzero(tensor, first, end, places);
    return count;
}

/* For a run that finds another number than was counted: the client has changed the tensor. */
static int fail_changed(struct error *error)
{
    return fail(error, -EDOM, "its input changed during the run");
}

struct compress_params {
    size_t blocks, length, slice_bytes;
    size_t considered, kept;
};

static int compress_run(const struct op_call *call)
{
    const struct compress_params *plan = call->params;
    size_t bytes = plan->slice_bytes, done = 0, places[WIDE_BLOCK];
    for (size_t first = 0; first < plan->considered; first += WIDE_BLOCK) {
        size_t count = list_nonzero(call->inputs[1], first, plan->considered, places);
        if (count > plan->kept - done)
            return fail_changed(call->error);
        for (size_t block = 0; block < plan->blocks; block++)
            pick_items((char *)call->outputs[0]->data + (block * plan->kept + done) * bytes,
                       (const char *)call->inputs[0]->data + block * plan->length * bytes, places,
                       count, bytes);
        done += count;
    }
    return done == plan->kept ? 0 : fail_changed(call->error);
}

static int compress_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0], *condition = prepare->inputs[1];
    ringside_shape shape = input->shape;
    if (!node_attribute(prepare->node, "axis"))
        shape = (ringside_shape){1, {(int64_t)input->count}};
    int axis;
    int status = op_axis(node_int(prepare->node, "axis", 0), shape.rank, &axis, prepare->error);
    if (status < 0)
        return status;
    struct compress_params *plan = prepare->params;
    plan->blocks = shape_product(&shape, 0, axis);
    plan->length = (size_t)shape.dims[axis];
    plan->slice_bytes =
        shape_product(&shape, axis + 1, shape.rank) * ringside_type_size(input->type);
    plan->considered = condition->count < plan->length ? condition->count : plan->length;
    plan->kept = count_nonzero(condition, plan->considered);
    shape.dims[axis] = (int64_t)plan->kept;
    prepare->run = compress_run;
    return op_output(prepare, 0, &shape);
}

/* Takes the last axis off rising `places`, which then count through the axes before it. A division
 * is needed only where they pass the axis's end. */
static void peel_axis(size_t *places, size_t count, size_t length, int64_t *coordinates)
{
    size_t line = 0, start = 0;
    for (size_t i = 0; i < count; i++) {
        if (places[i] - start >= length) {
            line = places[i] / length;
            start = line * length;
        }
        coordinates[i] = (int64_t)(places[i] - start);
        places[i] = line;
    }
}

static int nonzero_run(const struct op_call *call)
{
    const struct tensor *input = call->inputs[0];
    size_t found = (size_t)call->outputs[0]->shape.dims[1], done = 0, places[WIDE_BLOCK];
    int64_t *coordinates = call->outputs[0]->data;
    for (size_t first = 0; first < input->count; first += WIDE_BLOCK) {
        size_t count = list_nonzero(input, first, input->count, places);
        if (count > found - done)
            return fail_changed(call->error);
        for (int axis = input->shape.rank; axis-- > 0;)
            peel_axis(places, count, (size_t)input->shape.dims[axis],
                      coordinates + axis * found + done);
        done += count;
    }
    return done == found ? 0 : fail_changed(call->error);
}

static int nonzero_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->shape = (ringside_shape){2, {node->inputs[0]->shape.rank, RINGSIDE_DYNAMIC}};
    return 0;
}

static int nonzero_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0];
    prepare->run = nonzero_run;
    int64_t found = (int64_t)count_nonzero(input, input->count);
    return op_output(prepare, 0, &(ringside_shape){2, {input->shape.rank, found}});
}

const struct op mask_ops[] = {
    {.name = "Trilu",
     .since = 14,
     .version = 14,
     .attributes = "upper:i",
     .inputs = "T L?",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(bool),
     .prepare = triangle_prepare},
    {.name = "ReverseSequence",
     .since = 10,
     .version = 28,
     .attributes = "batch_axis:i time_axis:i",
     .inputs = "T L",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(struct reverse_params),
     .prepare = reverse_prepare},
    {.name = "CenterCropPad",
     .since = 18,
     .version = 18,
     .attributes = "axes:i",
     .inputs = "T I!",
     .outputs = "T",
     .types = TYPES_ALL,
     .params_size = sizeof(struct strided_copy),
     .infer = centre_infer,
     .prepare = centre_prepare},
    {.name = "Compress",
     .since = 9,
     .version = 28,
     .attributes = "axis:i",
     .inputs = "T B!",
     .outputs = "T",
     .types = TYPES_ALL,
     .params_size = sizeof(struct compress_params),
     .prepare = compress_prepare},
    {.name = "NonZero",
     .since = 9,
     .version = 13,
     .inputs = "T!",
     .outputs = "L",
     .types = TYPES_ALL,
     .infer = nonzero_infer,
     .prepare = nonzero_prepare},
    {0},
};
