#include "engine/graph/ahead/ahead.h"

#include "engine/graph/ahead/recurrent.h"
#include "engine/graph/ahead/sums.h"
#include "engine/graph/ahead/tiles.h"
#include "engine/graph/ahead/window.h"
#include "engine/graph/edit.h"
#include "engine/graph/passes/infer.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/op.h"

#include <math.h>
#include <stdlib.h>

/* Gives an input whose one dynamic dimension has to be `size` a static shape. */
static void pin_dimension(struct node *node, size_t index, int axis, int64_t size)
{
    ringside_shape shape = node->inputs[index]->shape;
    if (axis >= shape.rank || shape.dims[axis] >= 0 || size <= 0)
        return;
    shape.dims[axis] = size;
    size_t count;
    if (shape_elements(&shape, &count) && count > 0)
        node_set_input(node, index, insert_reshape(node, node->inputs[index], &shape));
}

/* A state fixes the batch of what it is combined with, though the file leaves it open. */
static int pin_batch(struct node *node, void *context, struct error *error)
{
    (void)context;
    if (node->graph->parent)
        return 0;
    const struct value *hidden = node_input(node, RECURRENT_FIRST_STATE);
    if (node_is_recurrent(node) && hidden && value_is_static(hidden) && hidden->shape.rank == 3) {
        int axis = !recurrent_time_axis(node);
        pin_dimension(node, 0, axis, hidden->shape.dims[axis]);
    }
    const struct value *joined = node_is(node, "Concat") ? node->outputs[0] : NULL;
    for (size_t i = 0; joined && value_is_static(joined) && i < node->input_count; i++)
        pin_dimension(node, i, 0, joined->shape.dims[0]);
    node_touch(node);
    return infer_inserted(node, error);
}

static void hand_over(const struct timings *timings, struct value *value)
{
    struct node *place = value->producer->next ? value->producer->next : value->graph->result;
    struct value *handed = NULL;
    for (struct use *use = value->uses, *next; use; use = next) {
        next = use->next;
        if (runs_ahead(timings, use->node))
            continue;
        handed = handed ? handed : INSERT(place, "Ahead", value);
        if (handed)
            node_set_input(use->node, use->index, handed);
    }
}

/* Of all nodes; or with `timings`, of those that are left for the tick. */
static double graph_cost(const struct graph *graph, const struct timings *timings)
{
    double cost = 0;
    for (const struct node *node = graph->first; node; node = node->next)
        cost += timings && runs_ahead(timings, node) ? 0 : node_cost(node);
    return cost;
}

/* Takes the single recurrent steps apart that the cuts have left. */
static int simplify(struct model *model, const struct timings *timings, struct error *error)
{
    (void)timings;
    return model_rewrite(model, STAGE_SIMPLIFY, error);
}

static int follow_windows(struct model *model, const struct known_input *inputs, size_t count,
                          struct error *error)
{
    bool has_window = false;
    for (size_t i = 0; i < count; i++)
        has_window |= inputs[i].time_axis != NO_TIME_AXIS;
    if (!has_window)
        return 0;
    size_t node_count = model->node_count;
    int status = model_unroll_loops(model, error);
    if (status == 0 && model->node_count > node_count)
        status = model_rewrite(model, STAGE_SIMPLIFY, error);
    if (status == 0)
        status = model_trim(model, error);
    return status < 0 ? status : model_split_windows(model, inputs, count, error);
}

int model_work_ahead(struct model *model, const struct known_input *inputs, size_t count,
                     double *tick_share, struct error *error)
{
    static int (*const steps[])(struct model *, const struct timings *, struct error *) = {
        model_cut_tiles, simplify, model_split_sums, model_cut_tiles};
    struct timings timings = {0};
    int status = graph_walk(model->graph, pin_batch, NULL, error);
    if (status == 0)
        status = follow_windows(model, inputs, count, error);
    if (status == 0)
        status = timings_find(&timings, model, inputs, count, error);
    double total = status == 0 ? graph_cost(model->graph, NULL) : 0;
    if (status == 0)
        status = model_reuse_rows(model, &timings, inputs, count, error);
    for (size_t i = 0; i <= COUNT_OF(steps) && status == 0; i++) {
        status = timings_find(&timings, model, inputs, count, error);
        if (status == 0 && i < COUNT_OF(steps))
            status = steps[i](model, &timings, error);
    }
    if (status == 0) {
        *tick_share = total > 0 ? fmin(graph_cost(model->graph, &timings) / total, 1) : 1;
        for (const struct node *node = model->graph->first; node; node = node->next) {
            bool is_handed_over = runs_ahead(&timings, node) && !node_is(node, "Ahead");
            for (size_t i = 0; is_handed_over && i < node->output_count; i++)
                hand_over(&timings, node->outputs[i]);
        }
        status = model_infer_changed(model, error);
    }
    free(timings.by_value);
    return status;
}
