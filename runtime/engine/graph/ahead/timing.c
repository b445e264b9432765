#include "engine/graph/ahead/timing.h"

#include "engine/graph/edit.h"
#include "engine/ops/cost.h"
#include "engine/ops/op.h"

#include <stdlib.h>
#include <string.h>

double node_cost(const struct node *node)
{
    bool is_free = node_is_folded(node) || (node->op->flags & (OP_VIEW | OP_PINNED));
    return is_free ? 0 : node_arithmetic(node);
}

bool node_is_costly(const struct node *node)
{
    double elements = (double)value_elements(node_output(node, 0));
    return elements > 0 && node_cost(node) >= WORTHWHILE_COST * elements;
}

enum timing timing_of(const struct timings *timings, const struct value *value)
{
    if (value->is_constant)
        return KNOWN;
    return value->id < timings->count ? timings->by_value[value->id] : AT_TICK;
}

bool runs_ahead(const struct timings *timings, const struct node *node)
{
    return node->output_count && !node_is_folded(node) &&
           timing_of(timings, node->outputs[0]) == AHEAD;
}

static enum timing time_node(const struct timings *timings, const struct node *node)
{
    if (node_is(node, "Ahead") || node_is(node, "PastRow"))
        return AHEAD;
    if (!node->is_static)
        return AT_TICK;
    enum timing timing = node_is_costly(node) ? AHEAD : KNOWN;
    for (size_t i = 0; i < node->input_count; i++) {
        enum timing input = node->inputs[i] ? timing_of(timings, node->inputs[i]) : KNOWN;
        if (input == AT_TICK)
            return AT_TICK;
        timing = input > timing ? input : timing;
    }
    return timing;
}

static int make_room(struct timings *timings, const struct model *model, struct error *error)
{
    if (timings->count > model->value_count)
        return 0;
    size_t count = 2 * model->value_count + 1;
    unsigned char *larger = realloc(timings->by_value, count);
    if (!larger)
        return fail_memory(error);
    memset(larger + timings->count, AT_TICK, count - timings->count);
    *timings = (struct timings){larger, count};
    return 0;
}

int timings_update(struct timings *timings, const struct node *first, const struct node *last,
                   struct error *error)
{
    int status = first ? make_room(timings, first->graph->model, error) : 0;
    for (const struct node *node = first; status == 0 && node && node != last->next;
         node = node->next) {
        enum timing timing = time_node(timings, node);
        for (size_t i = 0; i < node->output_count; i++)
            timings->by_value[node->outputs[i]->id] = (unsigned char)timing;
    }
    return status;
}

int timings_find(struct timings *timings, const struct model *model,
                 const struct known_input *inputs, size_t count, struct error *error)
{
    int status = make_room(timings, model, error);
    if (status < 0)
        return status;
    for (size_t i = 0; i < count; i++)
        if (inputs[i].time_axis == NO_TIME_AXIS)
            timings->by_value[inputs[i].value->id] = KNOWN;
    return timings_update(timings, model->graph->first, model->graph->last, error);
}
