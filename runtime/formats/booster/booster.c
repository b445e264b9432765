#include "formats/booster/booster.h"

#include <stdlib.h>
#include <string.h>

void booster_start(struct predictor *predictor)
{
    memset(predictor, 0, sizeof *predictor);
    predictor->steepness = 1;
}

void booster_build_graph(struct model *model, const struct predictor *predictor,
                         ringside_type input_type, size_t feature_count)
{
    struct graph *graph = model->graph;
    struct graph_port input = {
        "input", input_type, {2, {RINGSIDE_DYNAMIC, (int64_t)feature_count}}};
    struct graph_port output = {
        "output", RINGSIDE_FLOAT64, {2, {RINGSIDE_DYNAMIC, (int64_t)predictor->target_count}}};
    graph_set_inputs(graph, &input, 1);
    struct value *features = graph_value(graph, input.name);
    struct value *scores = graph_value(graph, output.name);
    struct node_spec spec = {.name = "trees",
                             .domain = DOMAIN_INTERNAL,
                             .type = BOOSTER_OPERATOR,
                             .opset = OPSET_NEWEST,
                             .inputs = &features,
                             .input_count = 1,
                             .outputs = &scores,
                             .output_count = 1};
    node_set_bytes(graph_append(graph, &spec), "predictor", predictor, sizeof *predictor);
    graph_set_outputs(graph, &output, NULL, 1);
}

int booster_add_metadata(struct model *model, const char *key, json_t *value, struct error *error)
{
    char *text = value ? json_print(value, 0) : NULL;
    json_decref(value);
    if (!text)
        return fail_memory(error);
    model_add_metadata(model, key, text);
    free(text);
    return 0;
}
