/* Greedy by size, without comparing every pair of tensors.
 *
 * The tensors that are live with a new one are those live at its first moment and those that start
 * during its life. A segment tree over time answers both with a logarithmic number of nodes, and
 * each node keeps only the merged byte ranges of its tensors, which are few even where the tensors
 * are many. */
#include "engine/plan/ranges.h"
#include "engine/plan/timeline.h"

#include <stdlib.h>

/* Bounds the search on graphs that keep thousands of scattered tensors live. */
#define EFFORT_AT_START (1u << 24)
#define EFFORT_PER_TENSOR 128

/* In a tree of at most 2^32 leaves: a path to the root, or the nodes that tile a span. */
#define MAX_NODES 66

/* In moments: runs of steps in which no tensor starts after another has ended. */
struct span {
    size_t first;
    size_t last;
};

struct time_node {
    struct range_set throughout; /* tensors whose span this node helps to tile */
    struct range_set starting;   /* tensors that start under this node */
};

struct occupancy {
    struct time_node *nodes; /* the root is 1, and the leaves follow from `moments` on */
    size_t moments;
    size_t effort;
};

static size_t number_moments(const struct timeline *timeline, struct span *spans)
{
    size_t moment = 0;
    for (size_t i = 0; i < 2 * timeline->count; i++) {
        const struct lifetime_event *event = &timeline->events[i];
        if (event->ends) {
            spans[event->tensor].last = moment;
            continue;
        }
        if (i > 0 && event[-1].ends)
            moment++;
        spans[event->tensor].first = moment;
    }
    return moment + 1;
}

static size_t tile_span(const struct occupancy *occupancy, struct span span,
                        struct time_node *tiles[MAX_NODES])
{
    size_t count = 0;
    size_t low = occupancy->moments + span.first;
    size_t high = occupancy->moments + span.last + 1;
    for (; low < high; low /= 2, high /= 2) {
        if (low % 2)
            tiles[count++] = &occupancy->nodes[low++];
        if (high % 2)
            tiles[count++] = &occupancy->nodes[--high];
    }
    return count;
}

static bool place(struct occupancy *occupancy, struct planned_tensor *tensor, struct span span)
{
    struct time_node *tiles[MAX_NODES];
    size_t tile_count = tile_span(occupancy, span, tiles);
    size_t leaf = occupancy->moments + span.first;

    struct range_set taken[2 * MAX_NODES];
    size_t count = 0;
    for (size_t i = 0; i < tile_count; i++)
        if (tiles[i]->starting.count)
            taken[count++] = tiles[i]->starting;
    for (size_t node = leaf; node > 0; node /= 2)
        if (occupancy->nodes[node].throughout.count)
            taken[count++] = occupancy->nodes[node].throughout;
    occupancy->effort += EFFORT_PER_TENSOR;
    tensor->offset = find_best_gap(taken, count, tensor->bytes, &occupancy->effort);

    struct range range = {tensor->offset, tensor->offset + tensor->bytes};
    for (size_t i = 0; i < tile_count; i++)
        if (!range_set_add(&tiles[i]->throughout, range))
            return false;
    for (size_t node = leaf; node > 0; node /= 2)
        if (!range_set_add(&occupancy->nodes[node].starting, range))
            return false;
    return true;
}

static bool place_all(const struct timeline *timeline, size_t *order, struct span *spans)
{
    struct occupancy occupancy = {.moments = number_moments(timeline, spans),
                                  .effort = EFFORT_AT_START};
    occupancy.nodes = calloc(occupancy.moments, 2 * sizeof *occupancy.nodes);
    if (!occupancy.nodes)
        return false;
    for (size_t i = 0; i < timeline->count; i++)
        order[i] = i;
    qsort_r(order, timeline->count, sizeof *order, compare_by_size, timeline->tensors);

    bool placed = true;
    for (size_t i = 0; placed && i < timeline->count; i++) {
        struct planned_tensor *tensor = &timeline->tensors[order[i]];
        tensor->offset = 0;
        placed = tensor->bytes == 0 || place(&occupancy, tensor, spans[order[i]]);
    }
    for (size_t i = 0; i < 2 * occupancy.moments; i++) {
        range_set_free(&occupancy.nodes[i].throughout);
        range_set_free(&occupancy.nodes[i].starting);
    }
    free(occupancy.nodes);
    return placed;
}

bool place_greedily(const struct timeline *timeline)
{
    size_t *order = calloc(timeline->count, sizeof *order);
    struct span *spans = calloc(timeline->count, sizeof *spans);
    bool placed = order && spans && place_all(timeline, order, spans);
    free(order);
    free(spans);
    return placed;
}
