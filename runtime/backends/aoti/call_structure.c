/* PyTorch describes how tensors nest in a module's arguments and results as a JSON "tree spec". */
#include "backends/aoti/program.h"

#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct writer {
    FILE *out;
    const ringside_tensor *leaves;
    size_t leaves_left;
    bool lacked_memory;
};

static json_t *parse(struct writer *writer, const char *text)
{
    json_t *value;
    writer->lacked_memory |= json_parse(text, strlen(text), 0, &value, NULL) == -ENOMEM;
    return value;
}

static const char *member_string(const json_t *node, const char *key)
{
    const char *text = json_text_in(node, key);
    return text ? text : "";
}

static void write_node(struct writer *writer, const json_t *node);

/* `key_format` is for the keys of a mapping. */
static void write_children(struct writer *writer, const json_t *node, const char *key_format)
{
    json_t *keys = parse(writer, member_string(node, "context"));
    size_t i;
    const json_t *child;
    json_array_foreach (json_object_get(node, "children_spec"), i, child) {
        const char *key = json_string_value(json_array_get(keys, i));
        fputs(i ? ", " : "", writer->out);
        if (key)
            fprintf(writer->out, key_format, key);
        write_node(writer, child);
    }
    json_decref(keys);
}

static void write_node(struct writer *writer, const json_t *node)
{
    const char *type = member_string(node, "type");
    if (!*type) {
        fputs(writer->leaves_left ? writer->leaves++->name : "?", writer->out);
        writer->leaves_left -= writer->leaves_left > 0;
        return;
    }
    const char *brackets = strcmp(type, "builtins.dict") == 0   ? "{}"
                           : strcmp(type, "builtins.list") == 0 ? "[]"
                                                                : "()";
    bool is_builtin = strncmp(type, "builtins.", strlen("builtins.")) == 0;
    fprintf(writer->out, "%s%c", is_builtin ? "" : type, brackets[0]);
    write_children(writer, node, "'%s': ");
    fputc(brackets[1], writer->out);
}

/* The tree is a pair: the positional arguments, and those with keywords. */
static void write_arguments(struct writer *writer, const json_t *tree)
{
    const json_t *positional = json_array_get(json_object_get(tree, "children_spec"), 0);
    const json_t *keywords = json_array_get(json_object_get(tree, "children_spec"), 1);
    fputc('(', writer->out);
    write_children(writer, positional, "%s=");
    if (json_array_size(json_object_get(positional, "children_spec")) &&
        json_array_size(json_object_get(keywords, "children_spec")))
        fputs(", ", writer->out);
    write_children(writer, keywords, "%s=");
    fputc(')', writer->out);
}

char *describe_call(const char *in_spec, const char *out_spec, const struct program *program)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    struct writer inputs = {out, program->inputs, .leaves_left = program->input_count};
    struct writer outputs = {out, program->outputs, .leaves_left = program->output_count};
    /* Each is a version number and a tree. */
    json_t *arguments = parse(&inputs, in_spec);
    json_t *results = parse(&outputs, out_spec);
    write_arguments(&inputs, json_array_get(arguments, 1));
    fputs(" -> ", out);
    write_node(&outputs, json_array_get(results, 1));
    json_decref(arguments);
    json_decref(results);
    if (fclose(out) == 0 && !inputs.lacked_memory && !outputs.lacked_memory)
        return text;
    free(text);
    return NULL;
}
