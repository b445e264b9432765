#include "formats/onnx/onnx.h"

#include "formats/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

/* Writers begin with the IR version: field 1, a small number. */
static bool starts_like_a_model(struct bytes contents)
{
    return contents.size >= 2 && contents.data[0] == 0x08 && contents.data[1] < 0x40;
}

static bool is_onnx_runtime_format(struct bytes contents)
{
    return contents.size >= 8 && memcmp(contents.data + 4, "ORTM", 4) == 0;
}

static int refuse_file(struct bytes contents, enum wire_status status, struct error *error)
{
    if (is_onnx_runtime_format(contents))
        return fail(error, -EINVAL,
                    "this is not an ONNX model but ONNX Runtime's own .ort format; use the .onnx "
                    "file that it was made from");
    if (!starts_like_a_model(contents))
        return fail(error, -EINVAL,
                    "this is not an ONNX model, nor any other format that Ringside loads; export "
                    "the model to ONNX, or if it is text, save it as UTF-8");
    if (status == WIRE_CUT_SHORT)
        return fail(error, -EINVAL,
                    "the ONNX file is truncated: it ends after %zu bytes, in the middle of a "
                    "field; copy or export it again",
                    contents.size);
    return fail(error, -EINVAL,
                "this is not an ONNX model, or it is truncated or damaged: it has no %s",
                status == WIRE_OK ? "graph" : "valid list of fields");
}

static bool is_from_pytorch(const Onnx__Model *fields)
{
    const char *version = fields->producer_version;
    bool is_early = version && (version[0] == '0' || (strncmp(version, "1.", 2) == 0 &&
                                                      strtol(version + 2, NULL, 10) < 10));
    return fields->producer && strcmp(fields->producer, "pytorch") == 0 && !is_early;
}

int read_header(struct reader *reader, struct bytes *graph)
{
    struct bytes contents = reader->source->contents;
    enum wire_status status = wire_check(contents);
    if (status != WIRE_OK || !wire_last(contents, FIELD_MODEL_GRAPH, graph))
        return refuse_file(contents, status, reader->error);
    const Onnx__Model *fields = reader_unpack(reader, &onnx__model__descriptor, contents);
    if (!fields)
        return reader_failure(reader, "its header");
    if (fields->n_opsets == 0)
        return fail(reader->error, -EINVAL,
                    "the ONNX file imports no operator set: it is truncated, or older than IR "
                    "version 3; copy or export it again");
    reader->fields = fields;
    reader->model->is_from_pytorch = is_from_pytorch(fields);
    for (size_t i = 0; i < fields->n_metadata; i++)
        model_add_metadata(reader->model, fields->metadata[i]->key, fields->metadata[i]->value);
    return 0;
}

static int read_model(struct reader *reader)
{
    struct bytes graph;
    int result = read_header(reader, &graph);
    if (result == 0)
        result = read_functions(reader, reader->source->contents);
    return result < 0 ? result : read_graph(reader, reader->model->graph, NULL, graph);
}

int onnx_read(const struct model_source *source, struct model *model, struct error *error)
{
    struct reader reader = {.source = source, .model = model, .error = error};
    int result = read_model(&reader);
    labels_free(reader.labels);
    reader_release(&reader, NULL);
    if (reader.out_of_memory || model->out_of_memory)
        return fail_memory(error);
    return result;
}
