/* An ONNX file as a tree of protobuf fields, to change and write again. */
#pragma once

#include "formats/onnx/wire.h"
#include "mutate/mutation.h"

enum message_kind {
    LEAF,
    MODEL,
    OPSET,
    ENTRY,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    SPARSE_TENSOR,
    PORT,
    TYPE,
    TENSOR_TYPE,
    SHAPE,
    DIMENSION,
};

#define FIELD_OF(kind, number) ((kind) << 8 | (number))

enum field_id {
    ANY_FIELD = 0,
    MODEL_GRAPH = FIELD_OF(MODEL, 7),
    MODEL_METADATA = FIELD_OF(MODEL, 14),
    OPSET_VERSION = FIELD_OF(OPSET, 2),
    ENTRY_KEY = FIELD_OF(ENTRY, 1),
    ENTRY_VALUE = FIELD_OF(ENTRY, 2),
    GRAPH_NODE = FIELD_OF(GRAPH, 1),
    GRAPH_INITIALIZER = FIELD_OF(GRAPH, 5),
    GRAPH_INPUT = FIELD_OF(GRAPH, 11),
    GRAPH_OUTPUT = FIELD_OF(GRAPH, 12),
    NODE_INPUT = FIELD_OF(NODE, 1),
    NODE_OUTPUT = FIELD_OF(NODE, 2),
    NODE_OPERATOR = FIELD_OF(NODE, 4),
    NODE_ATTRIBUTE = FIELD_OF(NODE, 5),
    NODE_DOMAIN = FIELD_OF(NODE, 7),
    ATTRIBUTE_REAL = FIELD_OF(ATTRIBUTE, 2),
    ATTRIBUTE_INTEGER = FIELD_OF(ATTRIBUTE, 3),
    ATTRIBUTE_TEXT = FIELD_OF(ATTRIBUTE, 4),
    ATTRIBUTE_REALS = FIELD_OF(ATTRIBUTE, 7),
    ATTRIBUTE_INTEGERS = FIELD_OF(ATTRIBUTE, 8),
    ATTRIBUTE_TEXTS = FIELD_OF(ATTRIBUTE, 9),
    TENSOR_DIMENSION = FIELD_OF(TENSOR, 1),
    TENSOR_ELEMENT = FIELD_OF(TENSOR, 2),
    TENSOR_NAME = FIELD_OF(TENSOR, 8),
    TENSOR_DATA = FIELD_OF(TENSOR, 9),
    PORT_NAME = FIELD_OF(PORT, 1),
    PORT_ELEMENT = FIELD_OF(TENSOR_TYPE, 1),
    PORT_DIMENSION = FIELD_OF(SHAPE, 1),
    DIMENSION_VALUE = FIELD_OF(DIMENSION, 1),
};

struct part {
    enum field_id id;
    enum wire_type type;
    enum message_kind kind;
    int64_t integer;    /* of a varint */
    struct bytes value; /* of any other leaf */
    struct part *parent;
    struct part *first;
    struct part *next;
};

/* Ends the life of every part and of the bytes below. */
void parts_clear(void);

/* NULL unless it is a whole number of fields. The parts point into `model`. */
struct part *parts_read(struct bytes model);

/* Leaves `mutation` alone if the result would not fit. */
void parts_write(const struct part *root, struct mutation *mutation);

uint8_t *parts_allocate(size_t size);

/* Visits `root` and everything in it. */
struct part *part_following(const struct part *part, const struct part *root);
#define FOR_EACH_PART(each, root)                                                                  \
    for (struct part * (each) = (root); (each); (each) = part_following(each, root))

/* These give NULL if there is none, and take NULL. `other` is a second field that will do. */
struct part *part_child(const struct part *parent, enum field_id id);
struct part *part_random(struct part *root, enum field_id id, enum field_id other);

/* Appends an empty field of bytes or a message. */
struct part *part_add(struct part *parent, enum field_id id);

/* `part` must not hold `parent`. */
void part_add_copy(struct part *parent, const struct part *part);
void part_remove(struct part *part);
