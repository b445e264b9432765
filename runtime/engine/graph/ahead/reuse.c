/* A position that is computed from a fixed stretch of a window's rows has, one request later, the
 * same value one place further back. So the work ahead computes only the last such position of each
 * value, and a KeepRows node remembers the others.
 *
 * After a swap or a reset they are rebuilt by running those same nodes for one row after another.
 * A key's bits therefore never depend on how long it has been running. */
#include "engine/graph/ahead/window.h"
#include "engine/graph/edit.h"
#include "engine/ops/cost.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* It has to save this share of the work ahead, and this many operations for each element that a key
 * keeps. Rebuilding can take this many times as long as the nodes that it replaces. */
#define MIN_SAVED_SHARE 0.25
#define MIN_SAVED_PER_ELEMENT 64
#define MAX_REBUILD_RATIO 4

/* The positions of a value that move with the window. It has none if the span is empty. */
struct moving {
    int axis;
    struct axis_span span;
    struct value *window; /* if the value is that window's past rows */
};

struct reuser {
    const struct timings *timings;
    struct moving *by_value;
    size_t count;
};

static struct moving moving_of(const struct reuser *reuser, const struct value *value)
{
    return value->id < reuser->count ? reuser->by_value[value->id] : (struct moving){0};
}

static bool moves(const struct reuser *reuser, const struct node *node)
{
    return node->output_count && span_length(moving_of(reuser, node->outputs[0]).span) > 0;
}

/* The positions of the output that read only moving ones of that input. */
static struct axis_span moving_readers(const struct reach *reach, struct moving input)
{
    if (reach->axis != input.axis || reach->stride != reach->unit || span_length(input.span) <= 0)
        return (struct axis_span){0};
    int64_t first = reach->first / reach->unit, extent = reach->extent / reach->unit;
    return (struct axis_span){input.span.start - first, input.span.end - first - extent + 1};
}

static struct moving follow_cut(const struct reuser *reuser, const struct node_cut *cut)
{
    struct axis_span span = span_of_axis(cut->node->outputs[0], cut->axis);
    for (size_t i = 0; i < cut->node->input_count; i++) {
        const struct value *input = cut->node->inputs[i];
        if (!input || (input->is_constant && cut->inputs[i].axis == NO_AXIS))
            continue;
        struct axis_span own = moving_readers(&cut->inputs[i], moving_of(reuser, input));
        span.start = own.start > span.start ? own.start : span.start;
        span.end = own.end < span.end ? own.end : span.end;
    }
    return (struct moving){cut->axis, span, NULL};
}

static struct moving find_moving(const struct reuser *reuser, struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        struct moving input =
            node->inputs[i] ? moving_of(reuser, node->inputs[i]) : (struct moving){0};
        struct node_cut cut;
        if (span_length(input.span) > 0 && cut_find_for_input(node, i, input.axis, &cut) &&
            cut.kind != CUT_CAUSAL && cut.kind != CUT_RECURRENT)
            return follow_cut(reuser, &cut);
    }
    return (struct moving){0};
}

/* model_split_windows() has left them as an Ahead of a Slice. A history of frames has none. */
static void find_past_rows(struct reuser *reuser, const struct known_input *window)
{
    int axis = window->time_axis;
    if (axis == NO_TIME_AXIS || window->newest_count != 1 ||
        window->newest->start != window->value->shape.dims[axis] - 1)
        return;
    struct axis_span past = {0, window->newest->start};
    for (const struct use *use = window->value->uses; use; use = use->next) {
        const struct node *user =
            node_is(use->node, "Slice") ? value_sole_user(use->node->outputs[0]) : NULL;
        if (user && node_is(user, "Ahead"))
            reuser->by_value[user->outputs[0]->id] = (struct moving){axis, past, window->value};
    }
}

/* Whether work ahead reads its older positions, so that a key has to keep them all. */
static bool is_kept_whole(const struct reuser *reuser, const struct value *value)
{
    for (const struct use *use = value->uses; use; use = use->next)
        if (runs_ahead(reuser->timings, use->node) &&
            (!moves(reuser, use->node) || moving_of(reuser, use->node->outputs[0]).span.start >
                                              moving_of(reuser, value).span.start))
            return true;
    return false;
}

/* What computing a single position would take. Each reads all the weights. */
static double row_effort(const struct node *node, double length)
{
    double fixed = STEP_EFFORT;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->is_constant)
            fixed += MOVE_EFFORT * cost_elements(node->inputs[i]);
    return fixed + fmax(node_effort(node) - fixed, 0) / length;
}

static bool is_worthwhile(const struct reuser *reuser, const struct graph *graph)
{
    double total = 0, replaced = 0, saved = 0, rebuilding = 0, kept = 0;
    for (const struct node *node = graph->first; node; node = node->next) {
        if (!runs_ahead(reuser->timings, node))
            continue;
        bool is_free = node_cost(node) == 0 || node_is(node, "Slice");
        total += is_free ? 0 : node_effort(node);
        if (!moves(reuser, node))
            continue;
        const struct value *value = node->outputs[0];
        struct moving moving = moving_of(reuser, value);
        double rows = (double)span_length(moving.span),
               length = (double)value->shape.dims[moving.axis];
        if (is_kept_whole(reuser, value)) {
            kept += cost_elements(value);
            rebuilding += rows * MOVE_EFFORT * cost_elements(value);
        }
        if (is_free)
            continue;
        replaced += node_effort(node) * rows / length;
        saved += node_effort(node) * rows / length - row_effort(node, length);
        rebuilding += rows * row_effort(node, length);
    }
    return saved > MIN_SAVED_SHARE * total && saved > MIN_SAVED_PER_ELEMENT * kept &&
           rebuilding <= MAX_REBUILD_RATIO * replaced;
}

static struct value *insert_keeper(struct node *place, struct value *row, int axis, int64_t rows,
                                   int64_t passes)
{
    struct value *kept = INSERT(place, "KeepRows", row);
    node_set_int(value_producer(kept), "axis", axis);
    node_set_int(value_producer(kept), "rows", rows);
    node_set_int(value_producer(kept), "passes", passes);
    return kept;
}

/* Until merge_keepers(), each span has a KeepRows of its own, which ends `delay` rows ago. */
static struct value *insert_span_keeper(struct node *place, struct value *row, int axis,
                                        int64_t rows, int64_t passes, int64_t delay)
{
    struct value *kept = insert_keeper(place, row, axis, rows, passes);
    node_set_int(value_producer(kept), "delay", delay);
    return kept;
}

static bool is_span_keeper(const struct node *node)
{
    return node_is(node, "KeepRows") && node_attribute(node, "delay");
}

static int64_t oldest_kept(const struct node *keeper)
{
    return node_int(keeper, "delay", 0) + node_int(keeper, "rows", 0);
}

bool is_kept_along(const struct value *value, int axis)
{
    return is_span_keeper(value->producer) && node_int(value->producer, "axis", 0) == axis;
}

struct value *insert_kept_span(struct node *place, const struct value *kept, int axis,
                               struct axis_span span)
{
    const struct node *keeper = kept->producer;
    return insert_span_keeper(place, keeper->inputs[0], axis, span_length(span),
                              node_int(keeper, "passes", 0), oldest_kept(keeper) - span.end);
}

static bool only_takes_rows(const struct node_cut *cut)
{
    return cut->kind == CUT_SLICE && value_elements(node_input(cut->node, 1)) == 1;
}

static struct value *insert_moving(struct node *node, struct moving moving)
{
    int64_t rows = span_length(moving.span);
    if (moving.window) {
        struct value *row = INSERT(node, "PastRow", moving.window);
        node_set_int(value_producer(row), "axis", moving.axis);
        return insert_span_keeper(node, row, moving.axis, rows, rows, 0);
    }
    struct node_cut cut;
    struct axis_span all = span_of_axis(node->outputs[0], moving.axis);
    if (!cut_find(node, moving.axis, &cut))
        return NULL;
    if (only_takes_rows(&cut))
        return insert_part(&cut, all);
    struct value *parts[3];
    size_t count = 0;
    if (moving.span.start > 0)
        parts[count++] = insert_part(&cut, (struct axis_span){0, moving.span.start});
    struct value *row = insert_part(&cut, (struct axis_span){moving.span.end - 1, moving.span.end});
    parts[count++] = insert_span_keeper(node, row, moving.axis, rows, rows, 0);
    if (moving.span.end < all.end)
        parts[count++] = insert_part(&cut, (struct axis_span){moving.span.end, all.end});
    return insert_concat(node, parts, count, moving.axis);
}

static int replace_moving(struct node *node, void *context, struct error *error)
{
    const struct reuser *reuser = context;
    if (node->graph->parent || !moves(reuser, node))
        return 0;
    value_replace(node->outputs[0], insert_moving(node, moving_of(reuser, node->outputs[0])));
    return infer_inserted(node, error);
}

/* Gives a row one KeepRows, of which its spans are Slices; or none, if only it is read. */
static int merge_keepers(struct node *first, void *context, struct error *error)
{
    (void)context;
    if (!is_span_keeper(first) || !first->outputs[0]->use_count)
        return 0;
    struct value *row = first->inputs[0];
    int axis = (int)node_int(first, "axis", 0);
    int64_t rows = 0, passes = 0;
    const struct use *uses = row->uses;
    for (const struct use *use = uses; use; use = use->next) {
        if (is_span_keeper(use->node) && use->node->outputs[0]->use_count) {
            rows = MAX(rows, oldest_kept(use->node));
            passes = MAX(passes, node_int(use->node, "passes", 0));
        }
    }
    struct value *kept = rows > 1 ? insert_keeper(first, row, axis, rows, passes) : row;
    for (const struct use *use = uses; use; use = use->next) {
        const struct node *each = use->node;
        if (!is_span_keeper(each) || !each->outputs[0]->use_count)
            continue;
        struct axis_span span = {rows - oldest_kept(each), rows - node_int(each, "delay", 0)};
        bool is_newest = span.start == rows - 1;
        value_replace(each->outputs[0],
                      is_newest ? row
                      : span_length(span) == rows
                          ? kept
                          : insert_slice(first, kept, axis, span.start, span.end));
    }
    return infer_inserted(first, error);
}

int model_reuse_rows(struct model *model, const struct timings *timings,
                     const struct known_input *inputs, size_t count, struct error *error)
{
    struct reuser reuser = {timings, calloc(model->value_count, sizeof *reuser.by_value),
                            model->value_count};
    if (!reuser.by_value)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        find_past_rows(&reuser, &inputs[i]);
    for (struct node *node = model->graph->first; node; node = node->next)
        if (runs_ahead(timings, node) && !moves(&reuser, node))
            reuser.by_value[node->outputs[0]->id] = find_moving(&reuser, node);
    int status = 0;
    if (is_worthwhile(&reuser, model->graph)) {
        status = graph_walk(model->graph, replace_moving, &reuser, error);
        model_prune(model);
        if (status == 0)
            status = graph_walk(model->graph, merge_keepers, NULL, error);
        model_prune(model);
    }
    free(reuser.by_value);
    return status;
}
