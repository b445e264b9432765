#include "onnx_writer.h"

#include "files.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

/* Field numbers of onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14 };
enum { OPSET_VERSION = 2, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OPERATOR = 4 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9 };
enum { TENSOR_EXTERNAL_DATA = 13, TENSOR_DATA_LOCATION = 14, LOCATION_EXTERNAL = 1 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_SYMBOL = 2 };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

struct message {
    uint8_t *data;
    size_t size;
};

static struct message model, graph;

static void append(struct message *message, const void *data, size_t size)
{
    if (size == 0)
        return;
    uint8_t *grown = realloc(message->data, message->size + size);
    CHECK(grown);
    memcpy(grown + message->size, data, size);
    *message = (struct message){grown, message->size + size};
}

static void append_varint(struct message *message, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        append(message, &byte, 1);
    } while (value >>= 7);
}

static void put_number(struct message *message, int field, uint64_t value)
{
    append_varint(message, field << 3 | WIRE_VARINT);
    append_varint(message, value);
}

static void put_bytes(struct message *message, int field, const void *data, size_t size)
{
    append_varint(message, field << 3 | WIRE_BYTES);
    append_varint(message, size);
    append(message, data, size);
}

static void put_string(struct message *message, int field, const char *value)
{
    put_bytes(message, field, value, strlen(value));
}

/* Empties `part`. */
static void put_message(struct message *message, int field, struct message *part)
{
    put_bytes(message, field, part->data, part->size);
    free(part->data);
    *part = (struct message){0};
}

static void put_entry(struct message *message, int field, const char *key, const char *value)
{
    struct message entry = {0};
    put_string(&entry, ENTRY_KEY, key);
    put_string(&entry, ENTRY_VALUE, value);
    put_message(message, field, &entry);
}

ringside_tensor tensor(const char *name, ringside_type type, ringside_shape shape)
{
    size_t bytes = ringside_type_size(type);
    for (int i = 0; i < shape.rank; i++)
        bytes *= shape.dims[i] < 0 ? 0 : (size_t)shape.dims[i];
    return (ringside_tensor){name, type, shape, bytes};
}

static void put_value(int field, ringside_tensor described)
{
    struct message value = {0}, type = {0}, tensor_type = {0}, shape = {0}, dim = {0};
    for (int i = 0; i < described.shape.rank; i++) {
        if (described.shape.dims[i] == RINGSIDE_DYNAMIC)
            put_string(&dim, DIM_SYMBOL, text("%s_%d", described.name, i));
        else
            put_number(&dim, DIM_VALUE, described.shape.dims[i]);
        put_message(&shape, SHAPE_DIM, &dim);
    }
    put_number(&tensor_type, TYPE_ELEMENT, described.type);
    put_message(&tensor_type, TYPE_SHAPE, &shape);
    put_message(&type, TYPE_TENSOR, &tensor_type);
    put_string(&value, VALUE_NAME, described.name);
    put_message(&value, VALUE_TYPE, &type);
    put_message(&graph, field, &value);
}

void onnx_input(ringside_tensor input)
{
    put_value(GRAPH_INPUT, input);
}

void onnx_output(ringside_tensor output)
{
    put_value(GRAPH_OUTPUT, output);
}

static struct message begin_constant(ringside_tensor constant)
{
    struct message message = {0};
    for (int i = 0; i < constant.shape.rank; i++)
        put_number(&message, TENSOR_DIMS, constant.shape.dims[i]);
    put_number(&message, TENSOR_TYPE, constant.type);
    put_string(&message, TENSOR_NAME, constant.name);
    return message;
}

void onnx_constant(ringside_tensor constant, const void *data)
{
    struct message message = begin_constant(constant);
    put_bytes(&message, TENSOR_RAW_DATA, data, constant.bytes);
    put_message(&graph, GRAPH_INITIALIZER, &message);
}

void onnx_external_constant(ringside_tensor constant, const void *data, const char *file)
{
    struct message message = begin_constant(constant);
    put_entry(&message, TENSOR_EXTERNAL_DATA, "location", write_file(file, data, constant.bytes));
    put_number(&message, TENSOR_DATA_LOCATION, LOCATION_EXTERNAL);
    put_message(&graph, GRAPH_INITIALIZER, &message);
}

void onnx_node(const char *output, const char *operation, const char *inputs)
{
    struct message node = {0};
    while (*inputs) {
        size_t length = strcspn(inputs, " ");
        put_bytes(&node, NODE_INPUT, inputs, length);
        inputs += length + (inputs[length] == ' ');
    }
    put_string(&node, NODE_OUTPUT, output);
    put_string(&node, NODE_NAME, text("make_%s", output));
    put_string(&node, NODE_OPERATOR, operation);
    put_message(&graph, GRAPH_NODE, &node);
}

void onnx_metadata(const char *key, const char *value)
{
    put_entry(&model, MODEL_METADATA, key, value);
}

const char *onnx_save(const char *path)
{
    struct message file = {0}, opset = {0};
    put_number(&file, MODEL_IR_VERSION, 8);
    put_string(&graph, GRAPH_NAME, "test");
    put_message(&file, MODEL_GRAPH, &graph);
    put_number(&opset, OPSET_VERSION, 17);
    put_message(&file, MODEL_OPSET, &opset);
    append(&file, model.data, model.size);
    write_file(path, file.data, file.size);
    free(file.data);
    free(model.data);
    model = (struct message){0};
    return path;
}
