/* Scatter, ScatterElements, ScatterND and TensorScatter. All can update their input in place. */
#include "engine/ops/elementwise/evaluate.h"
#include "engine/ops/movement/indexing.h"

/* Wide enough that no sum overflows. */
struct total {
    union {
        long double real;
        __int128 integer;
    };
    size_t count;
};

struct scatter_params {
    enum operation reduction; /* OPERATION_COPY replaces */
    bool averages;            /* then the scratch has a struct total for each element */
    size_t element_size;
    size_t tuples, depth, slice; /* of ScatterND */
    struct element_indexing elements;
};

static int read_reduction(const struct node *node, enum operation *reduction, struct error *error)
{
    static const struct {
        const char *name;
        enum operation operation;
    } reductions[] = {
        {"none", OPERATION_COPY}, {"add", OPERATION_ADD}, {"mul", OPERATION_MULTIPLY},
        {"min", OPERATION_MIN},   {"max", OPERATION_MAX}, {"mean", OPERATION_ADD},
    };
    const char *name = node_string(node, "reduction", "none");
    for (size_t i = 0; i < COUNT_OF(reductions); i++) {
        *reduction = reductions[i].operation;
        if (strcmp(name, reductions[i].name) == 0)
            return 0;
    }
    return fail(error, -EINVAL,
                "its reduction is \"%.40s\"; it must be none, add, mul, min, max or mean", name);
}

static bool averages(const struct node *node)
{
    return strcmp(node_string(node, "reduction", "none"), "mean") == 0;
}

static int scatter_infer(struct node *node, struct error *error)
{
    if (averages(node) && node->inputs[0]->type == RINGSIDE_BOOL)
        return fail(error, -EINVAL, "booleans have no mean");
    enum operation reduction;
    return read_reduction(node, &reduction, error);
}

static void reduce_into(enum operation reduction, const struct tensor *output, size_t to,
                        const struct tensor *updates, size_t from, size_t count)
{
    struct wide_formula formula = wide_binary(reduction, wide_kind_of(output->type));
    union wide old[WIDE_BLOCK], new[WIDE_BLOCK];
    for (size_t done = 0; done < count; done += WIDE_BLOCK) {
        size_t block = wide_block(count - done);
        wide_load(old, output, to + done, 1, block);
        wide_load(new, updates, from + done, 1, block);
        wide_evaluate(&formula, old, (const union wide *[]){old, new, old}, block);
        wide_store(output, to + done, old, formula.kind, block);
    }
}

static void add_to_total(struct total *total, const struct tensor *tensor, size_t index)
{
    union wide term;
    wide_load(&term, tensor, index, 1, 1);
    enum wide_kind kind = wide_kind_of(tensor->type);
    if (kind == WIDE_REAL)
        total->real = total->count ? total->real + term.real : term.real;
    else
        total->integer += kind == WIDE_SIGNED ? (__int128)term.integer : (__int128)term.bits;
    total->count++;
}

static void start_updates(const struct op_call *call)
{
    start_from_input(call);
    if (((const struct scatter_params *)call->params)->averages)
        memset(call->scratch, 0, call->outputs[0]->count * sizeof(struct total));
}

/* A mean takes in the element's own value too. One of integers is rounded down. */
static void finish_updates(const struct op_call *call)
{
    const struct scatter_params *plan = call->params;
    const struct tensor *output = call->outputs[0];
    enum wide_kind kind = wide_kind_of(output->type);
    for (size_t i = 0; plan->averages && i < output->count; i++) {
        struct total *total = (struct total *)call->scratch + i;
        if (total->count == 0)
            continue;
        add_to_total(total, output, i);
        union wide mean;
        if (kind == WIDE_REAL)
            mean.real = (double)(total->real / (long double)total->count);
        else
            mean.bits =
                (uint64_t)(total->integer / total->count - (total->integer % total->count < 0));
        wide_store(output, i, &mean, kind, 1);
    }
}

static inline void update(const struct op_call *call, size_t to, size_t from, size_t count)
{
    const struct scatter_params *plan = call->params;
    const struct tensor *output = call->outputs[0], *updates = call->inputs[2];
    size_t size = plan->element_size;
    if (plan->averages)
        for (size_t i = 0; i < count; i++)
            add_to_total((struct total *)call->scratch + to + i, updates, from + i);
    else if (plan->reduction == OPERATION_COPY)
        copy_item((char *)output->data + to * size, (const char *)updates->data + from * size,
                  count * size);
    else if (plan->reduction == OPERATION_ADD && output->type == RINGSIDE_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)output->data)[to + i] += ((const float *)updates->data)[from + i];
    else
        reduce_into(plan->reduction, output, to, updates, from, count);
}

static int plan_in_place(struct op_prepare *prepare, op_run *run)
{
    prepare->run = run;
    prepare->in_place = 1u << 0;
    return op_output(prepare, 0, &prepare->inputs[0]->shape);
}

static int plan_updates(struct op_prepare *prepare, const ringside_shape *expected, op_run *run)
{
    struct scatter_params *plan = prepare->params;
    const ringside_shape *updates = &prepare->inputs[2]->shape;
    if (!shape_equal(updates, expected))
        return fail(prepare->error, -EINVAL, "its updates are %s, but its indices need %s",
                    shape_text(updates).text, shape_text(expected).text);
    plan->element_size = ringside_type_size(prepare->inputs[0]->type);
    int status = read_reduction(prepare->node, &plan->reduction, prepare->error);
    plan->averages = averages(prepare->node);
    size_t offset;
    if (status == 0 && plan->averages)
        status = op_scratch(prepare, prepare->inputs[0]->count, sizeof(struct total), &offset);
    return status < 0 ? status : plan_in_place(prepare, run);
}

static int elements_run(const struct op_call *call)
{
    const struct element_indexing *plan = &((const struct scatter_params *)call->params)->elements;
    const struct tensor *indices = call->inputs[1];
    start_updates(call);
    size_t offsets[WIDE_BLOCK];
    for (size_t done = 0; done < indices->count; done += WIDE_BLOCK) {
        size_t count = wide_block(indices->count - done);
        int status = locate_elements(plan, indices, done, count, offsets, call->error);
        if (status < 0)
            return status;
        for (size_t i = 0; i < count; i++)
            update(call, offsets[i], done + i, 1);
    }
    finish_updates(call);
    return 0;
}

static int elements_prepare(struct op_prepare *prepare)
{
    struct scatter_params *plan = prepare->params;
    int status = plan_element_indexing(prepare, &plan->elements);
    return status < 0 ? status : plan_updates(prepare, &prepare->inputs[1]->shape, elements_run);
}

static int tuples_run(const struct op_call *call)
{
    const struct scatter_params *plan = call->params;
    start_updates(call);
    for (size_t i = 0; i < plan->tuples; i++) {
        size_t offset;
        int status = locate_tuple(call->inputs[1], i * plan->depth, call->inputs[0]->shape.dims,
                                  plan->depth, &offset, call->error);
        if (status < 0)
            return status;
        update(call, offset * plan->slice, i * plan->slice, plan->slice);
    }
    finish_updates(call);
    return 0;
}

static int tuples_prepare(struct op_prepare *prepare)
{
    struct scatter_params *plan = prepare->params;
    const ringside_shape *data = &prepare->inputs[0]->shape, *indices = &prepare->inputs[1]->shape;
    struct shape_query query = query_of(prepare);
    ringside_shape slices;
    int status = tuple_slices_shape(&query, 0, &slices);
    if (status < 0)
        return status;
    plan->tuples = shape_product(indices, 0, indices->rank - 1);
    plan->depth = (size_t)indices->dims[indices->rank - 1];
    plan->slice = shape_product(data, (int)plan->depth, data->rank);
    return plan_updates(prepare, &slices, tuples_run);
}

static int range_run(const struct op_call *call)
{
    start_from_input(call);
    strided_copy_run(call->params, call->outputs[0]->data, call->inputs[1]->data);
    return 0;
}

static int range_prepare(struct op_prepare *prepare)
{
    const struct selection *selection = node_bytes(prepare->node, "window", NULL);
    struct strided_range packed = range_packed(&selection->range);
    strided_copy_plan(prepare->params, &selection->range, &packed,
                      ringside_type_size(prepare->inputs[0]->type));
    return plan_in_place(prepare, range_run);
}

/* The cache is [batch, heads, capacity, entry], and the update has `length` for `capacity`. */
struct cache_params {
    size_t batch, heads, capacity, length, entry_bytes;
    bool is_circular;
};

static int cache_run(const struct op_call *call)
{
    const struct cache_params *plan = call->params;
    size_t cache_bytes = plan->capacity * plan->entry_bytes;
    size_t update_bytes = plan->length * plan->entry_bytes;
    int64_t capacity = (int64_t)plan->capacity;
    start_from_input(call);
    for (size_t i = 0; plan->length && i < plan->batch; i++) {
        int64_t start = call->inputs[2] ? tensor_index(call->inputs[2], i) : 0;
        if (plan->is_circular)
            start = (start % capacity + capacity) % capacity;
        else if (start < 0 || (size_t)start > plan->capacity - plan->length)
            return fail(call->error, -EDOM, "%zu entries at index %lld do not fit a cache of %zu",
                        plan->length, (long long)start, plan->capacity);
        char *to = (char *)call->outputs[0]->data + i * plan->heads * cache_bytes;
        const char *from = (const char *)call->inputs[1]->data + i * plan->heads * update_bytes;
        size_t skipped = (size_t)start * plan->entry_bytes, room = cache_bytes - skipped;
        size_t head = update_bytes < room ? update_bytes : room;
        copy_rows(to + skipped, cache_bytes, from, update_bytes, head, plan->heads);
        copy_rows(to, cache_bytes, from + head, update_bytes, update_bytes - head, plan->heads);
    }
    return 0;
}

static int cache_prepare(struct op_prepare *prepare)
{
    const ringside_shape *cache = &prepare->inputs[0]->shape, *update = &prepare->inputs[1]->shape;
    const struct tensor *starts = prepare->inputs[2];
    const char *mode = node_string(prepare->node, "mode", "linear");
    if (strcmp(mode, "linear") != 0 && strcmp(mode, "circular") != 0)
        return fail(prepare->error, -EINVAL, "its mode is \"%.40s\"; it must be linear or circular",
                    mode);
    int axis;
    int status = op_axis(node_int(prepare->node, "axis", -2), cache->rank, &axis, prepare->error);
    if (status < 0)
        return status;
    bool fits = axis > 0 && update->rank == cache->rank;
    for (int i = 0; fits && i < cache->rank; i++)
        fits = i == axis ? update->dims[i] <= cache->dims[i] : update->dims[i] == cache->dims[i];
    if (!fits)
        return fail(prepare->error, -EINVAL,
                    "an update of %s does not fit axis %d of a cache of %s",
                    shape_text(update).text, axis, shape_text(cache).text);
    if (starts && starts->count != (size_t)cache->dims[0])
        return fail(prepare->error, -EINVAL, "it has %zu write indices for a cache of %s",
                    starts->count, shape_text(cache).text);
    *(struct cache_params *)prepare->params = (struct cache_params){
        .batch = (size_t)cache->dims[0],
        .heads = shape_product(cache, 1, axis),
        .capacity = (size_t)cache->dims[axis],
        .length = (size_t)update->dims[axis],
        .entry_bytes = shape_product(cache, axis + 1, cache->rank) *
                       ringside_type_size(prepare->inputs[0]->type),
        .is_circular = strcmp(mode, "circular") == 0,
    };
    return plan_in_place(prepare, cache_run);
}

#define SCATTER(operator, opset, newest, takes, params, ...)                                       \
    {                                                                                              \
        .name = (operator), .since = (opset), .version = (newest), .inputs = (takes),              \
        .outputs = "T", .types = TYPES_ALL, .flags = OP_KEEPS_SHAPE,                               \
        .params_size = sizeof(params), __VA_ARGS__                                                 \
    }

const struct op scatter_ops[] = {
    SCATTER("Scatter", 9, 11, "T I T", struct scatter_params, .prepare = elements_prepare,
            .attributes = "axis:i"),
    SCATTER("ScatterElements", 11, 29, "T I T", struct scatter_params, .infer = scatter_infer,
            .prepare = elements_prepare, .attributes = "axis:i reduction:s"),
    SCATTER("ScatterND", 11, 29, "T I T", struct scatter_params, .infer = scatter_infer,
            .prepare = tuples_prepare, .attributes = "reduction:s"),
    SCATTER("TensorScatter", 24, 24, "T T L?", struct cache_params, .prepare = cache_prepare,
            .attributes = "axis:i mode:s"),
    SCATTER("WindowUpdate", 1, 1, "T T", struct strided_copy, .domain = DOMAIN_INTERNAL,
            .prepare = range_prepare),
    {0},
};
