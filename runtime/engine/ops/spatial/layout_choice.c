/* Chooses which nodes of a graph have their channels last, and lowers its convolutions.
 *
 * The candidates are the convolutions, and whatever can follow one in that layout. First each is
 * dropped whose own transpositions cost more than it gains, then each connected region of which
 * that is true. */
#include "engine/ops/spatial/layout.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>
#include <stdlib.h>

/* Of one image, so that the choice takes linear time. */
#define MAX_USES 64

/* An attribute of an integer convolution that stays planar, and so is offered later. */
#define LAYOUT_IS_CHOSEN "layout_is_chosen"

struct layout_candidate {
    bool is_chosen;
    bool reads_planar; /* it needs no transposition of its input */
    size_t images;     /* its first inputs */
    double gain;
    struct layout_candidate *region; /* towards the one that stands for it; NULL in that one */
    double region_gain;
};

struct choice {
    struct graph *graph;
    struct layout_candidate *candidates; /* by node id */
    size_t count;
};

static struct layout_candidate *chosen(const struct choice *choice, const struct node *node)
{
    return node && node->id < choice->count && choice->candidates[node->id].is_chosen
               ? &choice->candidates[node->id]
               : NULL;
}

static bool takes_image(const struct choice *choice, const struct use *use)
{
    const struct layout_candidate *user = chosen(choice, use->node);
    return user && use->index < user->images;
}

/* The first user that needs the channels of a planar image moved. */
static struct node *first_to_need(const struct choice *choice, const struct value *image)
{
    if (!image || image->is_constant || image->shape.rank < 3 || chosen(choice, image->producer))
        return NULL;
    for (const struct use *use = image->uses; use; use = use->next)
        if (takes_image(choice, use) && !chosen(choice, use->node)->reads_planar)
            return use->node;
    return NULL;
}

/* Of the transpositions that the present choice needs for one value. */
static double edge_cost(const struct choice *choice, const struct value *value)
{
    if (first_to_need(choice, value))
        return cost_to_channels_last(value);
    if (!value || !chosen(choice, value->producer))
        return 0;
    double shared = 0, saved = 0;
    for (const struct use *use = value->uses; use; use = use->next) {
        double cost = takes_image(choice, use) ? 0 : cost_from_channels_last(value, use->node);
        shared = fmax(shared, cost);
        saved += fmin(cost, 0);
    }
    return shared + saved;
}

static double edges_cost(const struct choice *choice, const struct node *node)
{
    double cost = 0;
    for (size_t i = 0; i < choice->candidates[node->id].images; i++)
        cost += edge_cost(choice, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        cost += edge_cost(choice, node->outputs[i]);
    return cost;
}

static bool has_few_uses(const struct node *node, size_t images)
{
    for (size_t i = 0; i < images; i++)
        if (node->inputs[i] && !node->inputs[i]->is_constant &&
            node->inputs[i]->use_count > MAX_USES)
            return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->use_count > MAX_USES)
            return false;
    return true;
}

static bool follows_chosen(const struct choice *choice, const struct node *node, size_t inputs)
{
    for (size_t i = 0; i < inputs; i++)
        if (chosen(choice, value_producer(node->inputs[i])))
            return true;
    return false;
}

static bool is_convolution(const struct node *node)
{
    return conv_has_kernels(node) || node_is(node, "IntegerConv");
}

static void nominate(const struct choice *choice, const struct node *node)
{
    struct layout_candidate *candidate = &choice->candidates[node->id];
    struct conv_estimate estimate;
    if (conv_has_kernels(node) && conv_estimate(node, &estimate)) {
        *candidate = (struct layout_candidate){
            .reads_planar = estimate.reads_planar, .images = 1, .gain = estimate.gain};
    } else if (is_convolution(node) || follows_chosen(choice, node, node->input_count)) {
        size_t images = node_image_inputs(node);
        if (images && (is_convolution(node) || follows_chosen(choice, node, images)))
            *candidate = (struct layout_candidate){.images = images, .gain = node_gain(node)};
    }
    candidate->is_chosen = candidate->images && has_few_uses(node, candidate->images);
}

static void drop_if_loss(const struct choice *choice, const struct node *node)
{
    struct layout_candidate *candidate = chosen(choice, node);
    if (!candidate)
        return;
    double with = edges_cost(choice, node) - candidate->gain;
    candidate->is_chosen = false;
    candidate->is_chosen = with <= edges_cost(choice, node);
}

static struct layout_candidate *region_of(struct layout_candidate *candidate)
{
    for (; candidate->region; candidate = candidate->region)
        if (candidate->region->region)
            candidate->region = candidate->region->region;
    return candidate;
}

static void join(struct layout_candidate *one, struct layout_candidate *other)
{
    if (!other || (one = region_of(one)) == (other = region_of(other)))
        return;
    other->region_gain += one->region_gain;
    one->region = other;
}

static void add_to_region(const struct choice *choice, const struct node *node)
{
    struct layout_candidate *candidate = chosen(choice, node);
    if (!candidate)
        return;
    double gain = candidate->gain;
    for (size_t i = 0; i < candidate->images; i++) {
        const struct node *first = first_to_need(choice, node->inputs[i]);
        join(candidate, chosen(choice, first ? first : value_producer(node->inputs[i])));
        gain -= first == node ? edge_cost(choice, node->inputs[i]) : 0;
    }
    for (size_t i = 0; i < node->output_count; i++)
        gain -= edge_cost(choice, node->outputs[i]);
    region_of(candidate)->region_gain += gain;
}

static void choose(const struct choice *choice)
{
    const struct graph *graph = choice->graph;
    for (const struct node *node = graph->first; node; node = node->next)
        nominate(choice, node);
    for (const struct node *node = graph->last; node; node = node->previous)
        drop_if_loss(choice, node);
    for (const struct node *node = graph->first; node; node = node->next) {
        struct layout_candidate *candidate = &choice->candidates[node->id];
        if (!is_convolution(node) && !follows_chosen(choice, node, candidate->images))
            candidate->is_chosen = false;
        drop_if_loss(choice, node);
    }
    for (const struct node *node = graph->first; node; node = node->next)
        add_to_region(choice, node);
    for (const struct node *node = graph->first; node; node = node->next) {
        struct layout_candidate *candidate = chosen(choice, node);
        if (!candidate)
            continue;
        candidate->is_chosen = region_of(candidate)->region_gain > 0;
        const struct value *image = node->inputs[0];
        candidate->reads_planar = candidate->reads_planar && !chosen(choice, image->producer) &&
                                  !first_to_need(choice, image) && cost_to_channels_last(image) > 0;
    }
}

static int apply(const struct choice *choice, struct error *error)
{
    int status = 0;
    for (struct node *node = choice->graph->first; status == 0 && node; node = node->next) {
        const struct layout_candidate *candidate = chosen(choice, node);
        if (conv_has_kernels(node))
            conv_lower(node, !candidate                ? LAYOUT_PLANAR
                             : candidate->reads_planar ? LAYOUT_FROM_PLANAR
                                                       : LAYOUT_CHANNELS_LAST);
        else if (candidate)
            node_move_channels_last(node);
        else if (is_convolution(node))
            node_set_int(node, LAYOUT_IS_CHOSEN, 1);
        status = infer_inserted(node, error);
    }
    return status;
}

/* The first convolution that is offered does its whole graph. */
int choose_layouts(struct node *node, struct error *error)
{
    if (!is_convolution(node) || node_int(node, LAYOUT_IS_CHOSEN, 0))
        return 0;
    struct choice choice = {node->graph, .count = node->graph->model->node_count};
    if (!(choice.candidates = calloc(choice.count, sizeof *choice.candidates)))
        return fail_memory(error);
    choose(&choice);
    int status = apply(&choice, error);
    free(choice.candidates);
    return status;
}
