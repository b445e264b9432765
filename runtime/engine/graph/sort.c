#include "engine/graph/edit.h"

#include <stdlib.h>

struct sort_state {
    size_t waiting; /* uses of values whose producers are not placed yet */
    struct node *next_ready;
    bool passed;
    bool on_trail;
};

/* Adds `change` to what the users of `node` wait for. Those that the sweep has passed and that now
 * wait for nothing go on the `ready` stack. */
static void count_users(struct node *node, struct sort_state *states, int change,
                        struct node **ready)
{
    for (size_t i = 0; i < node->output_count; i++)
        for (struct use *use = node->outputs[i]->uses; use; use = use->next) {
            struct node *user = node_within(use->node, node->graph);
            if (!user || user == node->graph->result)
                continue;
            struct sort_state *state = &states[user->id];
            state->waiting += (size_t)change;
            if (state->waiting == 0 && state->passed) {
                state->next_ready = *ready;
                *ready = user;
            }
        }
}

/* Follows unplaced producers until one comes round again. */
static const struct node *node_on_cycle(const struct node *node, struct sort_state *states)
{
    while (!states[node->id].on_trail) {
        states[node->id].on_trail = true;
        for (size_t i = 0; i < node->input_count; i++) {
            const struct node *producer = value_producer(node->inputs[i]);
            if (producer && states[producer->id].waiting) {
                node = producer;
                break;
            }
        }
    }
    return node;
}

static int sort_graph(struct graph *graph, struct sort_state *states, struct error *error)
{
    struct node *ready = NULL;
    for (struct node *node = graph->first; node; node = node->next)
        count_users(node, states, 1, &ready);

    /* A node that is reached too early stays behind, and moves up to the sweep when it is ready. */
    for (struct node *node = graph->first, *next; node; node = next) {
        next = node->next;
        states[node->id].passed = true;
        if (states[node->id].waiting == 0)
            count_users(node, states, -1, &ready);
        while (ready) {
            struct node *late = ready;
            ready = states[late->id].next_ready;
            node_detach(late);
            node_attach(late, next);
            count_users(late, states, -1, &ready);
        }
    }

    int status = 0;
    for (struct node *node = graph->first; node && status == 0; node = node->next) {
        if (states[node->id].waiting)
            return fail(error, -EINVAL, "the graph has a cycle through %s",
                        node_text(node_on_cycle(node, states)).text);
        FOR_EACH_SUBGRAPH (subgraph, node)
            if (status == 0)
                status = sort_graph(subgraph->graph, states, error);
    }
    return status;
}

int model_sort(struct model *model, struct error *error)
{
    struct sort_state *states = calloc(model->node_count, sizeof *states);
    if (!states)
        return fail_memory(error);
    int status = sort_graph(model->graph, states, error);
    free(states);
    return status;
}
