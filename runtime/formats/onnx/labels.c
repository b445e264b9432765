/* A classifier's labels. No tensor here holds strings, so each string becomes its index in one
 * table, which goes into the metadata. That is right as long as strings are only moved about. */
#include "base/json.h"
#include "formats/booster/booster.h"
#include "formats/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

#define ELEMENT_STRING 8

struct labels {
    json_t *strings; /* the table */
    json_t *indexes; /* by string */
    json_t *values;  /* a set: the names of the values that stand for strings */
};

void labels_free(struct labels *labels)
{
    if (!labels)
        return;
    json_decref(labels->strings);
    json_decref(labels->indexes);
    json_decref(labels->values);
    free(labels);
}

static int mark_value(struct reader *reader, const struct value *value)
{
    if (!reader->labels && (reader->labels = malloc(sizeof *reader->labels)))
        *reader->labels = (struct labels){json_array(), json_object(), json_object()};
    if (!reader->labels || !value ||
        json_object_set_new_nocheck(reader->labels->values, value->name, json_true()) < 0)
        return fail_memory(reader->error);
    return 0;
}

static bool is_marked(const struct reader *reader, const struct value *value)
{
    return value && reader->labels && json_object_get(reader->labels->values, value->name);
}

/* After mark_value(). */
static int index_string(struct reader *reader, const char *string, int64_t *index)
{
    struct labels *labels = reader->labels;
    const json_t *known = json_object_get(labels->indexes, string);
    *index = known ? json_integer_value(known) : (int64_t)json_array_size(labels->strings);
    if (!known && (json_object_set_new_nocheck(labels->indexes, string, json_integer(*index)) < 0 ||
                   json_array_append_new(labels->strings, json_text(string)) < 0))
        return fail_memory(reader->error);
    return 0;
}

int read_label_list(struct reader *reader, struct graph *graph, struct bytes message,
                    struct file_tensor *tensor)
{
    const Onnx__Tensor *fields = reader_unpack(reader, &onnx__tensor__descriptor, message);
    size_t count = wire_count(message, FIELD_TENSOR_STRINGS);
    if (!fields || fields->type != ELEMENT_STRING || graph->parent || fields->n_dims != 1 ||
        fields->dims[0] != (int64_t)count)
        return -ENOTSUP;
    int64_t *index = model_allocate_weights(reader->model, count * sizeof *index);
    char *text = reader_allocate(reader, 1, message.size);
    if (!index || !text)
        return fail_memory(reader->error);
    *tensor = (struct file_tensor){fields->name, RINGSIDE_INT64, {1, {(int64_t)count}}, index};
    int result = mark_value(reader, graph_value(graph, fields->name));
    for (struct bytes string; result == 0 && wire_next(&message, FIELD_TENSOR_STRINGS, &string);) {
        memcpy(text, string.data, string.size);
        text[string.size] = '\0';
        result = index_string(reader, text, index++);
    }
    return result;
}

static bool is_any(const struct node *node, const char *const *types)
{
    while (*types && !node_is(node, *types))
        types++;
    return *types;
}

/* The attribute in which a node lists its classes as integers; NULL if it lists none. */
static const char *integer_labels_name(const struct node *node)
{
    if (node_is(node, "TreeEnsembleClassifier") || node_is(node, "ZipMap"))
        return "classlabels_int64s";
    return node_is(node, "LinearClassifier") || node_is(node, "SVMClassifier") ? "classlabels_ints"
                                                                               : NULL;
}

static int index_classifier(struct reader *reader, struct node *node)
{
    size_t count;
    const char *const *strings = node_strings(node, "classlabels_strings", &count);
    if (!count || !integer_labels_name(node) || node_is(node, "ZipMap") || !node->output_count)
        return 0;
    int64_t *indexes = reader_allocate(reader, count, sizeof *indexes);
    int result = indexes ? mark_value(reader, node->outputs[0]) : fail_memory(reader->error);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = index_string(reader, strings[i], &indexes[i]);
    if (result < 0)
        return result;
    node_set_ints(node, integer_labels_name(node), indexes, count);
    node_set_strings(node, "classlabels_strings", strings, 0);
    return 0;
}

/* Whether output 0 has only elements of the inputs that stand for strings. */
static bool moves_strings(const struct reader *reader, const struct node *node)
{
    static const char *const movers[] = {"ArrayFeatureExtractor",
                                         "Concat",
                                         "Flatten",
                                         "Gather",
                                         "Identity",
                                         "Reshape",
                                         "Slice",
                                         "Squeeze",
                                         "Transpose",
                                         "Unsqueeze",
                                         NULL};
    bool is_cast = node_is(node, "Cast") && node_int(node, "to", 0) == ELEMENT_STRING;
    if (!(is_cast || is_any(node, movers)) || !node->input_count || node->output_count != 1)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (is_marked(reader, node->inputs[i]) != (i == 0 || node_is(node, "Concat")))
            return false;
    return true;
}

/* Itself, or in a subgraph, which names the outer values that it reads. */
static bool can_read_strings(const struct reader *reader, const struct node *node)
{
    for (const struct attribute *each = node->attributes; each; each = each->next) {
        if (each->kind != ATTRIBUTE_GRAPH)
            continue;
        if (!each->graph->result || can_read_strings(reader, each->graph->result))
            return true;
        for (const struct node *inner = each->graph->first; inner; inner = inner->next)
            if (can_read_strings(reader, inner))
                return true;
    }
    for (size_t i = 0; i < node->input_count; i++)
        if (is_marked(reader, node->inputs[i]))
            return true;
    return false;
}

static int follow_strings(struct reader *reader, struct graph *graph)
{
    for (struct node *node = graph->first; node; node = node->next) {
        int result = moves_strings(reader, node) ? mark_value(reader, node->outputs[0])
                                                 : index_classifier(reader, node);
        if (result < 0)
            return result;
    }
    for (struct node *node = graph->first; node && reader->labels; node = node->next) {
        if (!can_read_strings(reader, node))
            continue;
        if (!moves_strings(reader, node) || !is_marked(reader, node->outputs[0]))
            return fail(reader->error, -ENOTSUP,
                        "%s can read strings, which are supported only as a classifier's labels",
                        node_text(node).text);
        if (node_is(node, "Cast"))
            node_set_int(node, "to", RINGSIDE_INT64);
    }
    return 0;
}

/* The node whose classes an output shows, or NULL. */
static const struct node *find_classifier(const struct value *value)
{
    static const char *const wrappers[] = {"Cast", "Identity", "Reshape", NULL};
    /* The graph is not yet known to have no cycle. */
    for (int hops = 0; hops < GRAPH_DEPTH_LIMIT && value && value->producer; hops++) {
        if (integer_labels_name(value->producer))
            return value->producer;
        value = is_any(value->producer, wrappers) ? node_input(value->producer, 0) : NULL;
    }
    return NULL;
}

static json_t *list_classes(const struct node *node)
{
    size_t string_count, count;
    const char *const *strings = node_strings(node, "classlabels_strings", &string_count);
    const int64_t *integers = node_ints(node, integer_labels_name(node), &count);
    json_t *list = json_array();
    for (size_t i = 0; list && i < (string_count ? string_count : count); i++)
        list = json_append(list, string_count ? json_text(strings[i]) : json_integer(integers[i]));
    return list;
}

static bool has_metadata(const struct model *model, const char *key)
{
    const struct model_metadata *entry = model->metadata;
    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->next;
    return entry;
}

/* In the order of the probabilities' columns. A ZipMap, where there is one, says it best. */
static int add_class_labels(struct reader *reader, struct graph *graph, const Onnx__Graph *fields)
{
    const struct node *found = NULL;
    for (size_t i = 0; i < fields->n_outputs; i++) {
        const struct node *node = find_classifier(graph_value(graph, fields->outputs[i]->name));
        if (!found || node_is(node, "ZipMap"))
            found = node;
    }
    if ((!found && !reader->labels) || has_metadata(reader->model, "class_labels"))
        return 0;
    bool is_table = reader->labels && !node_is(found, "ZipMap");
    return booster_add_metadata(
        reader->model, "class_labels",
        is_table ? json_incref(reader->labels->strings) : list_classes(found), reader->error);
}

static int index_outputs(struct reader *reader, struct graph *graph, const Onnx__Graph *fields)
{
    json_t *tables = json_object();
    for (size_t i = 0; tables && i < fields->n_outputs; i++) {
        const Onnx__Port *output = fields->outputs[i];
        if (!is_marked(reader, graph_value(graph, output->name)))
            continue;
        if (output->type && output->type->tensor)
            output->type->tensor->element = RINGSIDE_INT64;
        json_t *name = json_text(output->name);
        if (json_object_set(tables, json_string_value(name), reader->labels->strings) < 0) {
            json_decref(tables);
            tables = NULL;
        }
        json_decref(name);
    }
    if (has_metadata(reader->model, "output_labels")) {
        json_decref(tables);
        return fail(reader->error, -ENOTSUP,
                    "its string labels need the metadata key output_labels; rename its own");
    }
    return booster_add_metadata(reader->model, "output_labels", tables, reader->error);
}

int read_labels(struct reader *reader, struct graph *graph, const Onnx__Graph *fields)
{
    int result = follow_strings(reader, graph);
    if (result == 0 && reader->labels)
        result = index_outputs(reader, graph, fields);
    return result < 0 ? result : add_class_labels(reader, graph, fields);
}
