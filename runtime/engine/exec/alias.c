/* Decides how each node runs and where each tensor lies. */
#include "engine/exec/schedule.h"
#include "engine/graph/edit.h"
#include "engine/graph/passes/single_node.h"
#include "engine/ops/signature.h"

#include <string.h>

struct assigner {
    struct schedule *schedule;
    const struct constant_table *constants;
    bool share;
};

static uint32_t add_storage(struct schedule *schedule, struct storage storage)
{
    storage.first_member = NO_INDEX;
    schedule->storages[schedule->storage_count] = storage;
    return schedule->storage_count++;
}

static void add_tensor(struct schedule *schedule, const struct value *value, uint32_t storage,
                       size_t offset)
{
    uint32_t index = schedule->tensor_count++;
    schedule->tensors[index] =
        (struct scheduled_tensor){value, storage, schedule->storages[storage].first_member, offset};
    schedule->storages[storage].first_member = index;
    schedule->tensor_indices[value->id] = index;
}

static struct storage *add_owner(struct schedule *schedule, const struct value *value,
                                 enum storage_kind kind, size_t index)
{
    uint32_t storage = add_storage(schedule, (struct storage){.kind = kind,
                                                              .is_dynamic = !value_is_static(value),
                                                              .index = index,
                                                              .bytes = value_bytes(value),
                                                              .owner = value,
                                                              .node = value->producer});
    add_tensor(schedule, value, storage, 0);
    return &schedule->storages[storage];
}

static bool has_tensor(const struct schedule *schedule, const struct value *value)
{
    return schedule_tensor(schedule, value) != NO_INDEX;
}

static void add_constants(const struct assigner *assigner, const struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (!input || has_tensor(assigner->schedule, input))
            continue;
        size_t index = assigner->constants->indices[input->id];
        add_owner(assigner->schedule, input,
                  input->data || index == NO_CONSTANT ? STORAGE_FIXED : STORAGE_CONSTANT, index);
    }
}

/* Makes the node read a copy of that input, and gives the node that copies. */
static struct node *insert_copy(struct node *node, size_t index, struct error *error)
{
    struct value *original = node->inputs[index];
    struct value *copy = INSERT(node, "Copy", original);
    if (infer_inserted(node, error) < 0)
        return NULL;
    copy->name = original->name;
    node_set_input(node, index, copy);
    return copy->producer;
}

static enum step_kind choose_kind(const struct node *node, uint32_t *deciding)
{
    if (node->op->flags & OP_CONTROL)
        return STEP_CONTROL;
    if (node->is_static)
        return STEP_STATIC;
    for (size_t i = 0; i < node->input_count && i < 32; i++)
        if (node_input_decides_shapes(node, i) && !node->inputs[i]->data &&
            !node->inputs[i]->from_shapes)
            *deciding |= 1u << i;
    return *deciding ? STEP_VALUED : STEP_SHAPED;
}

static bool can_remember(const struct schedule *schedule, const struct node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        const struct value *output = node->outputs[i];
        if (!output->from_shapes || has_tensor(schedule, output) ||
            value_bytes(output) > REMEMBERED_BYTES)
            return false;
    }
    return true;
}

/* Model outputs have their places already. */
static bool can_share(const struct assigner *assigner, const struct node *node)
{
    const struct schedule *schedule = assigner->schedule;
    for (size_t i = 0; i < node->output_count; i++)
        if (has_tensor(schedule, node->outputs[i]))
            return false;
    const struct storage *source = schedule_storage(schedule, node->inputs[0]);
    if (source->kind == STORAGE_OUTPUT)
        return true;
    /* Each key would keep all of what it is a part of. */
    if (node_is(node, "Ahead") && source->kind == STORAGE_ARENA &&
        source->bytes > value_bytes(node->inputs[0]))
        return false;
    return assigner->share;
}

static void share_input(struct schedule *schedule, const struct node *node, const size_t *offsets)
{
    struct scheduled_tensor input = schedule->tensors[schedule_tensor(schedule, node->inputs[0])];
    for (size_t i = 0; i < node->output_count; i++)
        add_tensor(schedule, node->outputs[i], input.storage,
                   input.offset + (offsets ? offsets[i] : 0));
}

static void add_scratch(struct schedule *schedule, struct scheduled_node *step, size_t bytes)
{
    step->scratch = add_storage(schedule, (struct storage){.is_dynamic = step->kind != STEP_STATIC,
                                                           .is_ahead = step->node->is_ahead,
                                                           .bytes = bytes,
                                                           .node = step->node});
}

static int assign_static(const struct assigner *assigner, struct scheduled_node *step,
                         struct error *error)
{
    const struct node *node = step->node;
    struct single_node single;
    int status = single_node_prepare(&single, node, false, error);
    if (status < 0)
        return fail_within(error, status, "%s", node_text(node).text);
    if (!single.prepare.run && node_input(node, 0) && can_share(assigner, node) &&
        !outputs_are_empty(single.prepare.outputs, node->output_count)) {
        share_input(assigner->schedule, node, single.prepare.view_offsets);
        step->kind = STEP_NONE;
    } else if (can_remember(assigner->schedule, node)) {
        step->kind = STEP_REMEMBERED;
    } else {
        step->in_place = single.prepare.in_place;
        if (single.prepare.scratch_bytes)
            add_scratch(assigner->schedule, step, single.prepare.scratch_bytes);
    }
    single_node_free(&single);
    return 0;
}

static bool is_always_view(const struct node *node)
{
    return (node->op->flags & OP_VIEW) && node->output_count == 1 && !node->failure;
}

static void assign_dynamic(const struct assigner *assigner, struct scheduled_node *step)
{
    if (is_always_view(step->node) && can_share(assigner, step->node)) {
        share_input(assigner->schedule, step->node, NULL);
        step->shares_input = true;
    } else if (can_remember(assigner->schedule, step->node)) {
        step->kind = STEP_REMEMBERED;
    }
}

static int assign_graph(const struct assigner *assigner, struct graph *graph, struct error *error);

static int assign_node(const struct assigner *assigner, struct node *node, struct error *error)
{
    struct schedule *schedule = assigner->schedule;
    struct scheduled_node *step = &schedule->nodes[node->id];
    add_constants(assigner, node);
    step->node = node;
    step->scratch = NO_INDEX;
    step->kind = choose_kind(node, &step->deciding);
    int status = 0;
    if (step->kind == STEP_STATIC)
        status = assign_static(assigner, step, error);
    else if (step->kind != STEP_CONTROL)
        assign_dynamic(assigner, step);
    bool is_prepared_in_runs = step->kind > STEP_STATIC && step->kind != STEP_CONTROL;
    if (is_prepared_in_runs && !step->shares_input)
        add_scratch(schedule, step, 0);

    for (size_t i = 0; i < node->output_count; i++) {
        if (has_tensor(schedule, node->outputs[i]) || !node_writes_output(node, i))
            continue;
        enum storage_kind kind = node_is(node, "KeepRows") ? STORAGE_AHEAD : STORAGE_ARENA;
        struct storage *storage = add_owner(schedule, node->outputs[i], kind, 0);
        storage->is_ahead = step->node->is_ahead;
        if (step->kind == STEP_REMEMBERED) {
            storage->is_dynamic = true;
            storage->bytes = 0;
        }
    }
    FOR_EACH_SUBGRAPH (subgraph, node)
        if (status == 0)
            status = assign_graph(assigner, subgraph->graph, error);
    return status;
}

static int assign_copy(const struct assigner *assigner, struct node *node, size_t index,
                       struct error *error)
{
    struct node *copy = insert_copy(node, index, error);
    return copy ? assign_node(assigner, copy, error) : -ENOMEM;
}

/* A client can change an input between the preparation and the run. */
static int copy_deciding_inputs(const struct assigner *assigner, struct node *node,
                                struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < node->input_count && status == 0; i++)
        if (node_input_decides_shapes(node, i) && !node->inputs[i]->is_constant &&
            schedule_storage(assigner->schedule, node->inputs[i])->kind == STORAGE_INPUT)
            status = assign_copy(assigner, node, i, error);
    return status;
}

/* A loop moves its body's outputs to the body's inputs one by one, so they must not overlap. */
static int copy_returned_inputs(const struct assigner *assigner, struct graph *graph,
                                struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < graph->result->input_count && status == 0; i++) {
        const struct storage *storage =
            schedule_storage(assigner->schedule, graph->result->inputs[i]);
        if (storage->owner->kind == VALUE_INPUT && storage->owner->graph == graph)
            status = assign_copy(assigner, graph->result, i, error);
    }
    return status;
}

static int assign_graph(const struct assigner *assigner, struct graph *graph, struct error *error)
{
    for (size_t i = 0; i < graph->input_count; i++)
        add_owner(assigner->schedule, graph->inputs[i],
                  graph->parent ? STORAGE_ARENA : STORAGE_INPUT, i)
            ->node = graph->owner;
    int status = 0;
    for (struct node *node = graph->first; node && status == 0; node = node->next) {
        if (node_is_folded(node))
            continue;
        status = copy_deciding_inputs(assigner, node, error);
        if (status == 0)
            status = assign_node(assigner, node, error);
    }
    if (status < 0 || !graph->parent)
        return status;
    add_constants(assigner, graph->result);
    return copy_returned_inputs(assigner, graph, error);
}

/* Nothing reads an output back, so only a value that has no other use can be written there. */
static bool can_be_output(const struct value *value)
{
    return value->producer && !value->is_constant && value->use_count == 1 &&
           !value->producer->is_ahead;
}

static bool is_whole_view(const struct node *node)
{
    const struct value *input = node_input(node, 0);
    if (!input || value_is_static(input) != value_is_static(node->outputs[0]))
        return false;
    if (!node->is_static)
        return is_always_view(node);
    if (node->output_count != 1 || value_bytes(input) == 0 ||
        value_bytes(input) != value_bytes(node->outputs[0]))
        return false;
    /* It was prepared before, so only memory can be lacking. */
    struct single_node single;
    if (single_node_prepare(&single, node, false, NULL) < 0) {
        node->graph->model->out_of_memory = true;
        return false;
    }
    bool is_view = !single.prepare.run;
    single_node_free(&single);
    return is_view;
}

static int place_outputs(const struct assigner *assigner, struct node *result, struct error *error)
{
    for (size_t i = 0; i < result->input_count; i++) {
        if (!can_be_output(result->inputs[i]) && !insert_copy(result, i, error))
            return -ENOMEM;
        const struct value *value = result->inputs[i];
        while (assigner->share && is_whole_view(value->producer) &&
               can_be_output(value->producer->inputs[0]))
            value = value->producer->inputs[0];
        add_owner(assigner->schedule, value, STORAGE_OUTPUT, i);
    }
    return 0;
}

static void mark_ahead(const struct graph *graph)
{
    for (struct node *node = graph->last; node; node = node->previous) {
        if (!node->is_ahead && !node_is(node, "Ahead"))
            continue;
        node->is_ahead = true;
        for (size_t i = 0; i < node->input_count; i++)
            if (node_reads_input(node, i) && node->inputs[i]->producer)
                node->inputs[i]->producer->is_ahead = true;
    }
}

/* Upper bounds on what a schedule holds. */
struct census {
    size_t nodes;
    size_t tensors;
    size_t copies;
    size_t blocks;
};

static int count_node(struct node *node, void *context, struct error *error)
{
    (void)error;
    struct census *census = context;
    census->nodes++;
    census->tensors += node->output_count;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        census->tensors += input && !input->producer;
        census->copies += input && !input->is_constant && node_input_decides_shapes(node, i);
    }
    FOR_EACH_SUBGRAPH (subgraph, node) {
        census->blocks++;
        census->tensors += subgraph->graph->input_count + subgraph->graph->result->input_count;
        census->copies += subgraph->graph->result->input_count;
    }
    return 0;
}

static int allocate_schedule(struct model *model, struct schedule *schedule, struct error *error)
{
    size_t output_count = model->graph->result->input_count;
    struct census census = {.tensors = model->graph->input_count + output_count,
                            .copies = output_count,
                            .blocks = BLOCK_FIRST_NESTED};
    graph_walk(model->graph, count_node, &census, error);
    size_t steps = census.nodes + census.copies;
    size_t tensors = census.tensors + census.copies;
    size_t values = model->value_count + census.copies;
    if (steps + tensors >= NO_INDEX / 2)
        return fail(error, -EINVAL, "the graph is too large, with %zu nodes", census.nodes);
    *schedule = (struct schedule){
        .model = model,
        .nodes = model_allocate(model, model->node_count + census.copies, sizeof *schedule->nodes),
        .tensor_indices = model_allocate(model, values, sizeof *schedule->tensor_indices),
        .steps = model_allocate(model, steps, sizeof *schedule->steps),
        .tensors = model_allocate(model, tensors, sizeof *schedule->tensors),
        .storages = model_allocate(model, tensors + steps, sizeof *schedule->storages),
        .blocks = model_allocate(model, census.blocks, sizeof *schedule->blocks),
    };
    if (model->out_of_memory)
        return fail_memory(error);
    memset(schedule->tensor_indices, 0xff, values * sizeof *schedule->tensor_indices);
    return 0;
}

int schedule_assign_storage(struct model *model, const struct constant_table *constants, bool share,
                            struct schedule *schedule, struct error *error)
{
    int status = allocate_schedule(model, schedule, error);
    if (status < 0)
        return status;
    struct assigner assigner = {schedule, constants, share};
    mark_ahead(model->graph);
    status = place_outputs(&assigner, model->graph->result, error);
    if (status == 0)
        status = assign_graph(&assigner, model->graph, error);
    return status < 0 ? status : model_status(model, error);
}
