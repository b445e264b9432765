/* Fuses element-wise nodes into chains. Nodes are offered producers first, so each one takes in the
 * chains that end in its inputs. */
#include "engine/ops/elementwise/elementwise.h"

struct fusion {
    struct value *inputs[CHAIN_INPUTS];
    size_t input_count;
    struct chain_step steps[CHAIN_STEPS];
    size_t step_count;
    const struct node *members[CHAIN_STEPS]; /* each brings at least one step */
    size_t member_count;
};

/* The slot of a value among the inputs, which it joins if need be; -1 if they are full. */
static int input_slot(struct fusion *fusion, struct value *value)
{
    for (size_t i = 0; i < fusion->input_count; i++)
        if (fusion->inputs[i] == value)
            return (int)i;
    if (fusion->input_count == CHAIN_INPUTS)
        return -1;
    fusion->inputs[fusion->input_count] = value;
    return (int)fusion->input_count++;
}

/* Appends steps whose input slots stand for `inputs`. The last step so far gives `computed`, which
 * can be NULL. False if they do not fit. */
static bool append(struct fusion *fusion, const struct chain_step *steps, size_t count,
                   struct value *const *inputs, const struct value *computed)
{
    size_t first = fusion->step_count;
    if (first + count > CHAIN_STEPS)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct chain_step step = steps[i];
        for (size_t j = 0; j < STEP_SOURCES; j++) {
            int slot = step.sources[j];
            if (slot >= CHAIN_INPUTS)
                slot += (int)first;
            else if (inputs[slot] == computed)
                slot = CHAIN_INPUTS + (int)first - 1;
            else if ((slot = input_slot(fusion, inputs[slot])) < 0)
                return false;
            step.sources[j] = (uint8_t)slot;
        }
        fusion->steps[fusion->step_count++] = step;
    }
    return true;
}

/* False if the node cannot be in a chain. */
static bool start(struct fusion *fusion, const struct node *node)
{
    *fusion = (struct fusion){.members = {node}, .member_count = 1};
    if (node_is(node, "Chain")) {
        size_t size;
        const struct chain_step *steps = node_bytes(node, "steps", &size);
        return append(fusion, steps, size / sizeof *steps, node->inputs, NULL);
    }
    if (!elementwise_can_chain(node))
        return false;
    struct chain_step step = elementwise_step(node);
    return append(fusion, &step, 1, node->inputs, NULL);
}

static bool is_used_only_within(const struct fusion *fusion, const struct value *value)
{
    for (const struct use *use = value->uses; use; use = use->next) {
        size_t i = 0;
        while (i < fusion->member_count && fusion->members[i] != use->node)
            i++;
        if (i == fusion->member_count)
            return false;
    }
    return true;
}

static bool has_known_dimension(const ringside_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] >= 0)
            return true;
    return false;
}

/* Doing that again for an element costs little more than loading it. */
static bool only_converts(const struct node *node)
{
    struct fusion fusion;
    if (!start(&fusion, node))
        return false;
    for (size_t i = 0; i < fusion.step_count; i++)
        if (fusion.steps[i].operation != OPERATION_COPY &&
            fusion.steps[i].operation != OPERATION_DEQUANTIZE)
            return false;
    return true;
}

/* A value that is broadcast to the result would be computed over and over. */
static bool is_as_large(const struct fusion *fusion, const struct value *value,
                        const struct value *result)
{
    if (value_is_static(value) && value_is_static(result))
        return value_elements(value) == value_elements(result);
    if (has_known_dimension(&value->shape) || has_known_dimension(&result->shape))
        return shape_equal(&value->shape, &result->shape);
    if (only_converts(value->producer))
        return true;
    for (size_t i = 0; i < fusion->input_count; i++)
        if (fusion->inputs[i] != value && !fusion->inputs[i]->is_constant)
            return false;
    return true;
}

/* Steps pass float32 to each other, which stands for no other type but bool. */
static bool can_be_temporary(const struct value *value, const struct node *user)
{
    return !value->is_constant && value->producer && !value->producer->failure &&
           value->graph == user->graph && TYPE_BIT(value->type) & (TYPES_FLOAT32 | TYPES_BOOL);
}

static bool take_in(struct fusion *fusion, const struct value *input, const struct node *last)
{
    struct fusion both;
    if (!can_be_temporary(input, last) || !is_as_large(fusion, input, last->outputs[0]) ||
        !is_used_only_within(fusion, input) || !start(&both, input->producer) ||
        !append(&both, fusion->steps, fusion->step_count, fusion->inputs, input))
        return false;
    for (size_t i = 0; i < fusion->member_count; i++)
        both.members[both.member_count++] = fusion->members[i];
    *fusion = both;
    return true;
}

int rewrite_chain(struct node *node, struct error *error)
{
    (void)error;
    struct fusion fusion;
    if (!start(&fusion, node))
        return 0;
    /* Taking one in can leave another, already passed, with no user outside. */
    for (size_t i = 0; i < fusion.input_count;)
        i = take_in(&fusion, fusion.inputs[i], node) ? 0 : i + 1;
    if (fusion.member_count == 1)
        return 0;

    struct node *chain = graph_insert(node, "Chain", fusion.inputs, fusion.input_count, 1);
    node_set_bytes(chain, "steps", fusion.steps, fusion.step_count * sizeof *fusion.steps);
    node_set_int(chain, "to", node->outputs[0]->type);
    value_replace(node->outputs[0], node_output(chain, 0));
    return 0;
}
