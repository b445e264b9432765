/* LabelEncoder and OneHotEncoder, on numbers. */
#include "base/half.h"
#include "engine/ops/element.h"
#include "engine/ops/elementwise/wide.h"
#include "engine/ops/ml/ml.h"
#include "engine/ops/movement/movement.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TYPES_KEY (TYPES_FEATURE | TYPE_BIT(RINGSIDE_INT16))

struct encoder_entry {
    uint64_t hash; /* which no two keys share */
    size_t position;
};

struct label_encoder {
    const struct encoder_entry *entries; /* by hash, and then by position */
    size_t count;

    /* Where the entries start for each value of a hash's top bits, and then their count. */
    const size_t *buckets;
    int bucket_shift;

    const char *values;  /* a LabelEncoder's, with the default after the last */
    bool allows_unknown; /* a OneHotEncoder's */
};

/* Floats are told apart by their bits, since a worker takes denormals for zero. All NaNs are one
 * key, and so are both zeros. */
static int64_t float_bits_key(uint64_t bits, uint64_t sign, uint64_t infinity)
{
    uint64_t magnitude = bits & (sign - 1);
    return (int64_t)(magnitude > infinity ? infinity + 1 : magnitude ? bits : 0);
}

static inline int64_t key_at(const struct tensor *tensor, size_t index)
{
    uint64_t bits;
    switch (tensor->type) {
    case RINGSIDE_FLOAT32:
        bits = float_to_bits(((const float *)tensor->data)[index]);
        return float_bits_key(bits, 1u << 31, 0xffu << 23);
    case RINGSIDE_FLOAT64:
        memcpy(&bits, (const double *)tensor->data + index, sizeof bits);
        return float_bits_key(bits, 1ull << 63, 0x7ffull << 52);
    case RINGSIDE_INT16:
        return ((const int16_t *)tensor->data)[index];
    default:
        return tensor_index(tensor, index);
    }
}

static uint64_t hash_of(int64_t key)
{
    return (uint64_t)key * 0x9e3779b97f4a7c15;
}

static int compare_entries(const void *first, const void *second)
{
    const struct encoder_entry *a = first, *b = second;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static struct label_encoder *create_encoder(struct model *model, const struct tensor *keys)
{
    struct label_encoder *encoder = model_allocate(model, 1, sizeof *encoder);
    struct encoder_entry *entries = model_allocate(model, keys->count + 1, sizeof *entries);
    int bits = 1;
    while ((size_t)1 << bits < 2 * keys->count)
        bits++;
    size_t *buckets = model_allocate(model, ((size_t)1 << bits) + 1, sizeof *buckets);
    if (!encoder || !entries || !buckets)
        return NULL;
    for (size_t i = 0; i < keys->count; i++)
        entries[i] = (struct encoder_entry){hash_of(key_at(keys, i)), i};
    qsort(entries, keys->count, sizeof *entries, compare_entries);
    *encoder = (struct label_encoder){
        .entries = entries, .count = keys->count, .buckets = buckets, .bucket_shift = 64 - bits};
    for (size_t i = 0; i < keys->count; i++)
        buckets[(entries[i].hash >> encoder->bucket_shift) + 1]++;
    for (size_t i = 0; i < (size_t)1 << bits; i++)
        buckets[i + 1] += buckets[i];
    return encoder;
}

/* The last position that has the key, or the count if none has. */
static inline size_t find_key(const struct label_encoder *encoder, int64_t key)
{
    uint64_t hash = hash_of(key);
    const size_t *bucket = &encoder->buckets[hash >> encoder->bucket_shift];
    const struct encoder_entry *entry = encoder->entries + bucket[0];
    for (size_t left = bucket[1] - bucket[0]; left > 1; left -= left / 2)
        entry += entry[left / 2].hash <= hash ? left / 2 : 0;
    return entry->hash == hash ? entry->position : encoder->count;
}

/* Whichever of the three attributes the node has; of no type if it has none. */
static struct tensor typed_list(const struct node *node, const char *tensor, const char *ints,
                                const char *floats)
{
    if (node_tensor(node, tensor))
        return *node_tensor(node, tensor);
    struct tensor list = {.type = RINGSIDE_INT64};
    list.data = (void *)node_ints(node, ints, &list.count);
    if (!list.count)
        list = number_list(node, floats);
    return list.count ? list : (struct tensor){0};
}

static struct tensor label_keys(const struct node *node)
{
    return typed_list(node, "keys_tensor", "keys_int64s", "keys_floats");
}

static struct tensor label_values(const struct node *node)
{
    return typed_list(node, "values_tensor", "values_int64s", "values_floats");
}

static int refuse_strings(const struct node *node, const char *name, struct error *error)
{
    size_t count;
    node_strings(node, name, &count);
    return count ? fail(error, -ENOTSUP, "it has %s, and only numbers are supported", name) : 0;
}

static int label_infer(struct node *node, struct error *error)
{
    if (refuse_strings(node, "keys_strings", error) ||
        refuse_strings(node, "values_strings", error))
        return -ENOTSUP;
    struct tensor keys = label_keys(node), values = label_values(node);
    if (!values.type || keys.count != values.count)
        return fail(error, -EINVAL, "it has %zu keys and %zu values", keys.count, values.count);
    if (keys.type != node->inputs[0]->type)
        return fail(error, -EINVAL, "its keys are not %s, as its input is",
                    ringside_type_name(node->inputs[0]->type));
    const struct tensor *fallback = node_tensor(node, "default_tensor");
    if (fallback && (fallback->count != 1 || fallback->type != values.type))
        return fail(error, -EINVAL, "default_tensor is not one %s",
                    ringside_type_name(values.type));
    node->outputs[0]->type = values.type;
    return 0;
}

static void write_default(const struct node *node, const struct tensor *slot)
{
    const struct tensor *given = node_tensor(node, "default_tensor");
    if (given)
        memcpy(slot->data, given->data, tensor_bytes(given));
    else if (slot->type == RINGSIDE_INT64)
        *(int64_t *)slot->data = node_int(node, "default_int64", -1);
    else if (type_is_floating(slot->type))
        element_set(slot, 0, node_float(node, "default_float", -0.0f));
    else
        element_set(slot, 0, (double)node_int(node, "default_int64", -1));
}

static int label_setup(const struct node *node, const void **state, struct error *error)
{
    struct tensor keys = label_keys(node), values = label_values(node);
    struct label_encoder *encoder = create_encoder(node->graph->model, &keys);
    char *table =
        model_allocate(node->graph->model, values.count + 1, ringside_type_size(values.type));
    if (!encoder || !table)
        return fail_memory(error);
    if (values.count)
        memcpy(table, values.data, tensor_bytes(&values));
    write_default(node, &(struct tensor){table + tensor_bytes(&values), 1, values.type, {0}});
    encoder->values = table;
    *state = encoder;
    return 0;
}

static int label_run(const struct op_call *call)
{
    const struct label_encoder *encoder = *(const struct label_encoder *const *)call->params;
    const struct tensor *input = call->inputs[0], *output = call->outputs[0];
    size_t size = ringside_type_size(output->type), places[WIDE_BLOCK];
    for (size_t first = 0; first < input->count; first += WIDE_BLOCK) {
        size_t count = wide_block(input->count - first);
        for (size_t i = 0; i < count; i++)
            places[i] = find_key(encoder, key_at(input, first + i));
        pick_items((char *)output->data + first * size, encoder->values, places, count, size);
    }
    return 0;
}

static int label_prepare(struct op_prepare *prepare)
{
    *(const void **)prepare->params = prepare->state;
    prepare->run = label_run;
    return op_output(prepare, 0, &prepare->inputs[0]->shape);
}

static int one_hot_shape(const ringside_shape *input, size_t categories, ringside_shape *output,
                         struct error *error)
{
    if (input->rank == RINGSIDE_MAX_RANK)
        return fail(error, -ENOTSUP, "its output would have over %d dimensions", RINGSIDE_MAX_RANK);
    *output = *input;
    if (output->rank != RINGSIDE_DYNAMIC)
        output->dims[output->rank++] = (int64_t)categories;
    return 0;
}

static int one_hot_infer(struct node *node, struct error *error)
{
    if (refuse_strings(node, "cats_strings", error))
        return -ENOTSUP;
    size_t count;
    node_ints(node, "cats_int64s", &count);
    if (!count)
        return fail(error, -EINVAL, "it has no cats_int64s");
    return one_hot_shape(&node->inputs[0]->shape, count, &node->outputs[0]->shape, error);
}

static int one_hot_setup(const struct node *node, const void **state, struct error *error)
{
    struct tensor categories = {.type = RINGSIDE_INT64};
    categories.data = (void *)node_ints(node, "cats_int64s", &categories.count);
    struct label_encoder *encoder = create_encoder(node->graph->model, &categories);
    if (!encoder)
        return fail_memory(error);
    encoder->allows_unknown = node_int(node, "zeros", 1) != 0;
    *state = encoder;
    return 0;
}

/* A float counts as its whole part. */
static inline size_t find_category(const struct label_encoder *encoder, const struct tensor *input,
                                   size_t index)
{
    if (!(TYPE_BIT(input->type) & TYPES_FLOAT))
        return find_key(encoder, tensor_index(input, index));
    double value = element_get(input, index);
    return fabs(value) < 0x1p63 ? find_key(encoder, (int64_t)value) : encoder->count;
}

static int one_hot_run(const struct op_call *call)
{
    const struct label_encoder *encoder = *(const struct label_encoder *const *)call->params;
    const struct tensor *input = call->inputs[0];
    float *output = memset(call->outputs[0]->data, 0, tensor_bytes(call->outputs[0]));
    for (size_t i = 0; i < input->count; i++) {
        size_t position = find_category(encoder, input, i);
        if (position < encoder->count)
            output[i * encoder->count + position] = 1;
        else if (!encoder->allows_unknown)
            return fail(call->error, -EDOM, "%.17g is not among its categories",
                        element_get(input, i));
    }
    return 0;
}

static int one_hot_prepare(struct op_prepare *prepare)
{
    const struct label_encoder *encoder = prepare->state;
    *(const void **)prepare->params = encoder;
    prepare->run = one_hot_run;
    ringside_shape shape;
    int status = one_hot_shape(&prepare->inputs[0]->shape, encoder->count, &shape, prepare->error);
    return status < 0 ? status : op_output(prepare, 0, &shape);
}

const struct op encoder_ops[] = {
    {.name = "LabelEncoder",
     .domain = DOMAIN_ML,
     .since = 2,
     .version = 4,
     .attributes = "default_float:f default_int64:i default_string:s default_tensor:t "
                   "keys_floats:f keys_int64s:i keys_strings:s keys_tensor:t values_floats:f "
                   "values_int64s:i values_strings:s values_tensor:t",
     .inputs = "T",
     .outputs = "A",
     .types = TYPES_KEY,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(const void *),
     .infer = label_infer,
     .setup = label_setup,
     .prepare = label_prepare},
    {.name = "OneHotEncoder",
     .domain = DOMAIN_ML,
     .since = 1,
     .version = 1,
     .attributes = "cats_int64s:i cats_strings:s zeros:i",
     .inputs = "T",
     .outputs = "F",
     .types = TYPES_FEATURE,
     .params_size = sizeof(const void *),
     .infer = one_hot_infer,
     .setup = one_hot_setup,
     .prepare = one_hot_prepare},
    {0},
};
