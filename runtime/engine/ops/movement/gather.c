/* Gather, GatherElements and GatherND. */
#include "engine/ops/movement/indexing.h"

/* The data is `blocks` blocks of `length` slices. */
struct gather_params {
    size_t blocks, length, slice_bytes;
    size_t picks;          /* from each block */
    int batch_rank, depth; /* of GatherND */
};

static int gather_axis(const struct shape_query *query, int *axis)
{
    return op_axis(node_int(query->node, "axis", 0), query_shape(query, 0)->rank, axis,
                   query->error);
}

static int gather_shape(const struct shape_query *query, ringside_shape *output)
{
    const ringside_shape *data = query_shape(query, 0), *indices = query_shape(query, 1);
    int axis;
    int status = gather_axis(query, &axis);
    if (status < 0)
        return status;
    *output = *data;
    output->rank = axis;
    status = append_dims(output, indices, 0, indices->rank, query->error);
    return status < 0 ? status : append_dims(output, data, axis + 1, data->rank, query->error);
}

static int gather_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, gather_shape);
}

static int gather_run(const struct op_call *call)
{
    const struct gather_params plan = *(const struct gather_params *)call->params;
    const struct tensor *indices = call->inputs[1];
    const char *from = call->inputs[0]->data;
    char *to = call->outputs[0]->data;
    size_t places[WIDE_BLOCK];
    for (size_t done = 0; done < plan.picks; done += WIDE_BLOCK) {
        size_t count = wide_block(plan.picks - done);
        for (size_t i = 0; i < count; i++) {
            int status =
                wrap_index(tensor_index(indices, done + i), plan.length, &places[i], call->error);
            if (status < 0)
                return status;
        }
        for (size_t block = 0; block < plan.blocks; block++)
            pick_items(to + (block * plan.picks + done) * plan.slice_bytes,
                       from + block * plan.length * plan.slice_bytes, places, count,
                       plan.slice_bytes);
    }
    return 0;
}

/* The axes from `first` to before `end` are the indexed ones. */
static void plan_slices(struct gather_params *plan, const struct tensor *data, int first, int end)
{
    plan->blocks = shape_product(&data->shape, 0, first);
    plan->length = shape_product(&data->shape, first, end);
    plan->slice_bytes =
        shape_product(&data->shape, end, data->shape.rank) * ringside_type_size(data->type);
}

static int gather_prepare(struct op_prepare *prepare)
{
    struct gather_params *plan = prepare->params;
    struct shape_query query = query_of(prepare);
    int axis;
    int status = gather_axis(&query, &axis);
    if (status < 0)
        return status;
    plan_slices(plan, prepare->inputs[0], axis, axis + 1);
    plan->picks = prepare->inputs[1]->count;
    prepare->run = gather_run;
    return prepare_by(prepare, gather_shape);
}

static int elements_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->shape = node->inputs[1]->shape;
    return 0;
}

static int elements_run(const struct op_call *call)
{
    const struct tensor *indices = call->inputs[1];
    size_t size = ringside_type_size(call->inputs[0]->type), offsets[WIDE_BLOCK];
    for (size_t done = 0; done < indices->count; done += WIDE_BLOCK) {
        size_t count = wide_block(indices->count - done);
        int status = locate_elements(call->params, indices, done, count, offsets, call->error);
        if (status < 0)
            return status;
        pick_items((char *)call->outputs[0]->data + done * size, call->inputs[0]->data, offsets,
                   count, size);
    }
    return 0;
}

static int elements_prepare(struct op_prepare *prepare)
{
    prepare->run = elements_run;
    int status = plan_element_indexing(prepare, prepare->params);
    return status < 0 ? status : op_output(prepare, 0, &prepare->inputs[1]->shape);
}

static int tuples_shape(const struct shape_query *query, ringside_shape *output)
{
    return tuple_slices_shape(query, node_int(query->node, "batch_dims", 0), output);
}

static int tuples_infer(struct node *node, struct error *error)
{
    (void)error;
    return infer_by(node, tuples_shape);
}

static int tuples_run(const struct op_call *call)
{
    const struct gather_params *plan = call->params;
    const int64_t *dims = call->inputs[0]->shape.dims + plan->batch_rank;
    const char *from = call->inputs[0]->data;
    char *to = call->outputs[0]->data;
    for (size_t i = 0; i < plan->blocks * plan->picks; i++, to += plan->slice_bytes) {
        size_t offset, block = i / plan->picks;
        int status =
            locate_tuple(call->inputs[1], i * plan->depth, dims, plan->depth, &offset, call->error);
        if (status < 0)
            return status;
        copy_item(to, from + (block * plan->length + offset) * plan->slice_bytes,
                  plan->slice_bytes);
    }
    return 0;
}

static int tuples_prepare(struct op_prepare *prepare)
{
    struct gather_params *plan = prepare->params;
    const ringside_shape *indices = &prepare->inputs[1]->shape;
    int status = prepare_by(prepare, tuples_shape);
    if (status < 0)
        return status;
    plan->batch_rank = (int)node_int(prepare->node, "batch_dims", 0);
    plan->depth = (int)indices->dims[indices->rank - 1];
    plan->picks = shape_product(indices, plan->batch_rank, indices->rank - 1);
    plan_slices(plan, prepare->inputs[0], plan->batch_rank, plan->batch_rank + plan->depth);
    prepare->run = tuples_run;
    return 0;
}

const struct op gather_ops[] = {
    {.name = "Gather",
     .since = 1,
     .version = 13,
     .attributes = "axis:i",
     .inputs = "T I",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_READS_PART,
     .params_size = sizeof(struct gather_params),
     .infer = gather_infer,
     .prepare = gather_prepare},
    {.name = "GatherElements",
     .since = 11,
     .version = 13,
     .attributes = "axis:i",
     .inputs = "T I",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_READS_PART,
     .params_size = sizeof(struct element_indexing),
     .infer = elements_infer,
     .prepare = elements_prepare},
    {.name = "GatherND",
     .since = 11,
     .version = 29,
     .attributes = "batch_dims:i",
     .inputs = "T I",
     .outputs = "T",
     .types = TYPES_ALL,
     .flags = OP_READS_PART,
     .params_size = sizeof(struct gather_params),
     .infer = tuples_infer,
     .prepare = tuples_prepare},
    {0},
};
