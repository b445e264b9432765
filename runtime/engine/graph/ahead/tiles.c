#include "engine/graph/ahead/tiles.h"

#include "engine/graph/ahead/recurrent.h"
#include "engine/graph/edit.h"
#include "engine/ops/cost.h"
#include "engine/ops/recurrent/sequence.h"

#include <math.h>

/* A node is left whole up to this many times a tile's effort. */
#define TOLERANCE 2

/* Beyond about this many, tiles grow instead, so that loading stays quick. */
#define MAX_TILES 4096

/* What the kernels need to fill their registers. */
#define MIN_ROWS 8
#define NARROW_BAND 16
#define WIDE_BAND 64

#define TILES_MARK "tiles"

struct tiler {
    const struct timings *timings;
    double effort;    /* of a tile */
    size_t max_nodes; /* in the model, beyond which no cheap node follows tiles */
};

static int tile(const struct tiler *tiler, struct node *node, int first_choice,
                struct value **result, struct error *error);

static bool is_convolution(const struct node *node)
{
    return node_is(node, "Conv") || node_is(node, "ConvTranspose") || node_is(node, "IntegerConv");
}

/* The weights are cut last, because the tick may share them. */
static int chosen_axis(const struct node *node, int choice)
{
    int rank = node->outputs[0]->shape.rank;
    return !is_convolution(node) || choice == 0 ? choice : choice + 1 < rank ? choice + 1 : 1;
}

static int64_t tile_length(const struct tiler *tiler, const struct node_cut *cut, int choice)
{
    const struct node *node = cut->node;
    int64_t length = node->outputs[0]->shape.dims[cut->axis];
    double effort = cut->kind == CUT_RECURRENT ? node_arithmetic(node) : node_effort(node);
    int64_t wanted = (int64_t)ceil((double)length / ceil(effort / tiler->effort));
    int later_choices = node->outputs[0]->shape.rank - 1 - choice;
    if (cut->kind == CUT_RECURRENT || later_choices > 1)
        return wanted;
    if (later_choices == 1)
        return wanted > MIN_ROWS || node_is(node, "Attention") ? wanted : MIN_ROWS;
    int64_t band = 2 * wanted >= WIDE_BAND + NARROW_BAND ? WIDE_BAND : NARROW_BAND;
    return wanted > band ? wanted / band * band : band;
}

static bool is_tiled(const struct value *value)
{
    return joined_axis(value) != NO_AXIS && node_bytes(value->producer, TILES_MARK, NULL);
}

static int join(const struct tiler *tiler, const struct node_cut *cut,
                const struct axis_span *spans, size_t count, int next_choice, struct value **result,
                struct error *error)
{
    struct node *node = cut->node;
    if (cut->kind == CUT_RECURRENT) {
        *result = recurrent_chain(node, spans, count);
    } else {
        struct value **tiles = model_allocate(node->graph->model, count, sizeof *tiles);
        for (size_t i = 0; tiles && i < count; i++) {
            tiles[i] = insert_part(cut, spans[i]);
            int status = infer_inserted(node, error);
            if (status == 0)
                status = tile(tiler, tiles[i]->producer, next_choice, &tiles[i], error);
            if (status < 0)
                return status;
        }
        *result = tiles ? insert_concat(node, tiles, count, cut->axis) : NULL;
    }
    node_set_bytes(value_producer(*result), TILES_MARK, "", 1);
    return infer_inserted(node, error);
}

static int cut_evenly(const struct tiler *tiler, const struct node_cut *cut, int64_t size,
                      int choice, struct value **result, struct error *error)
{
    int64_t length = cut->node->outputs[0]->shape.dims[cut->axis];
    size_t count = (size_t)((length + size - 1) / size);
    struct axis_span *spans = model_allocate(cut->node->graph->model, count, sizeof *spans);
    if (!spans)
        return fail_memory(error);
    for (int64_t i = 0; i < (int64_t)count; i++)
        spans[i] = (struct axis_span){i * size, (i + 1) * size < length ? (i + 1) * size : length};
    return join(tiler, cut, spans, count, choice + 1, result, error);
}

/* A cheap node works on the tiles of its input, so that it can still be fused with them. */
static int follow_tiles(const struct tiler *tiler, const struct node_cut *cut,
                        const struct node *concat, struct value **result, struct error *error)
{
    struct axis_span *spans =
        model_allocate(concat->graph->model, concat->input_count, sizeof *spans);
    if (!spans)
        return fail_memory(error);
    int axis = joined_axis(concat->outputs[0]);
    int64_t start = 0;
    for (size_t i = 0; i < concat->input_count; start = spans[i++].end)
        spans[i] = (struct axis_span){start, start + concat->inputs[i]->shape.dims[axis]};
    return join(tiler, cut, spans, concat->input_count, 0, result, error);
}

/* Gives what stands for the node's output, which can be that itself. */
static int tile(const struct tiler *tiler, struct node *node, int first_choice,
                struct value **result, struct error *error)
{
    struct node_cut cut;
    *result = node->outputs[0];
    bool can_follow = !node_is_costly(node) && node->graph->model->node_count < tiler->max_nodes;
    for (size_t i = 0; can_follow && i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (!is_tiled(input) || !cut_find_for_input(node, i, joined_axis(input), &cut))
            continue;
        if (cut.kind == CUT_PLAIN && !node_is(node, "Slice"))
            return follow_tiles(tiler, &cut, input->producer, result, error);
        if (cut.kind == CUT_SLICE) {
            *result = insert_part(&cut, span_of_axis(*result, cut.axis));
            return infer_inserted(node, error);
        }
    }
    /* Joining the tiles of a mere copy would take as long as it does. */
    bool is_copy = node_is(node, "Concat") || node_is(node, "Slice") || node_is(node, "Pad");
    if (is_copy || node_cost(node) == 0 || node_effort(node) <= TOLERANCE * tiler->effort)
        return 0;
    for (int choice = first_choice; choice < (*result)->shape.rank; choice++) {
        if (!cut_find(node, chosen_axis(node, choice), &cut))
            continue;
        int64_t size = tile_length(tiler, &cut, choice);
        if (size < (*result)->shape.dims[cut.axis])
            return cut_evenly(tiler, &cut, size, choice, result, error);
    }
    return 0;
}

static int tile_node(struct node *node, void *context, struct error *error)
{
    const struct tiler *tiler = context;
    if (!runs_ahead(tiler->timings, node) || (node_is_recurrent(node) && sequence_can_resume(node)))
        return 0;
    struct value *result;
    int status = tile(tiler, node, 0, &result, error);
    if (status < 0)
        return status;
    if (result == node->outputs[0] && node_effort(node) > TOLERANCE * tiler->effort)
        recurrent_separate_directions(node);
    value_replace(node->outputs[0], result);
    return infer_inserted(node, error);
}

int model_cut_tiles(struct model *model, const struct timings *timings, struct error *error)
{
    double total = 0;
    for (const struct node *node = model->graph->first; node; node = node->next)
        total += runs_ahead(timings, node) && node_cost(node) > 0 ? node_effort(node) : 0;
    struct tiler tiler = {timings, fmax(SLICE_EFFORT, total / MAX_TILES),
                          model->node_count + 16 * (size_t)MAX_TILES};
    int status = graph_walk(model->graph, tile_node, &tiler, error);
    model_prune(model);
    return status;
}
