#include "base/json.h"
#include "container/trial/profile.h"
#include "model/report.h"

#include <stdlib.h>
#include <string.h>

struct operator_sum {
    const char *type;
    json_int_t nodes;
    json_int_t ns;
};

static int slowest_first(const void *a, const void *b)
{
    const struct operator_sum *left = a, *right = b;
    return left->ns != right->ns ? (left->ns < right->ns ? 1 : -1)
                                 : strcmp(left->type, right->type);
}

static json_t *report_operators(const struct profile *profile)
{
    struct operator_sum *sums = calloc(profile->node_count + 1, sizeof *sums);
    if (!sums)
        return NULL;
    size_t count = 0;
    for (const struct node_time *node = profile->nodes; node < profile->nodes + profile->node_count;
         node++) {
        if (!node->calls)
            continue;
        size_t i = 0;
        while (i < count && strcmp(sums[i].type, node->type) != 0)
            i++;
        count += i == count;
        sums[i] = (struct operator_sum){node->type, sums[i].nodes + 1, sums[i].ns + node->ns};
    }
    qsort(sums, count, sizeof *sums, slowest_first);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = json_append(list, json_pack("{so sI sI}", "operator", json_text(sums[i].type),
                                           "nodes", sums[i].nodes, "ns", sums[i].ns));
    free(sums);
    return list;
}

static json_t *report_node(const struct node_time *node, int64_t runs)
{
    return json_pack("{so so so sb sf sI}", "name", json_text(node->name), "operator",
                     json_text(node->type), "shape", json_shape(&node->shape), "ahead",
                     node->is_ahead, "calls", (double)node->calls / (double)runs, "ns",
                     (json_int_t)node->ns);
}

int report_profile(struct generation *generation, const struct tensor_list *inputs, json_t **report,
                   struct error *error)
{
    struct profile profile;
    int status = profile_measure(generation, inputs, &profile, error);
    if (status < 0)
        return status;
    json_t *nodes = json_array();
    json_int_t nodes_ns = 0;
    for (size_t i = 0; i < profile.node_count; i++) {
        nodes = json_append(nodes, report_node(&profile.nodes[i], profile.runs));
        nodes_ns += profile.nodes[i].ns;
    }
    *report = json_pack("{sI sI so so}", "run_ns", (json_int_t)profile.run_ns, "nodes_ns", nodes_ns,
                        "nodes", nodes, "operators", report_operators(&profile));
    free(profile.nodes);
    return *report ? 0 : fail_memory(error);
}
