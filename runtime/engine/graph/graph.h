/* The graph IR: ONNX's operators and semantics, with values linked to their producers and users.
 *
 * Everything lies in the model's region and dies with it. Running out of memory is sticky: from
 * then on the calls that build return NULL or do nothing, also when given NULL, and model_status()
 * fails. So chain them freely, and test only a result that you are about to look into. */
#pragma once

#include "base/error.h"
#include "engine/graph/region.h"
#include "shm/tensor.h"

#include <limits.h>

#define DOMAIN_ONNX ""
#define DOMAIN_ML "ai.onnx.ml"
#define DOMAIN_INTERNAL "ringside" /* made by readers and rewrites; refused in a file */

/* The opset of a node that no file wrote: it has its operator's newest meaning. */
#define OPSET_NEWEST INT_MAX

#define GRAPH_DEPTH_LIMIT 64

#define TYPE_UNKNOWN ((ringside_type)0)
#define SHAPE_UNKNOWN ((ringside_shape){.rank = RINGSIDE_DYNAMIC})

struct graph;
struct node;
struct op;

struct tensor {
    void *data;   /* aligned to its element only, with no slack after the last */
    size_t count; /* of elements */
    ringside_type type;
    ringside_shape shape;
};

enum value_kind {
    VALUE_UNDEFINED, /* named, but nothing has defined it yet */
    VALUE_INPUT,     /* of its graph */
    VALUE_COMPUTED,  /* by `producer` */
    VALUE_STORED,    /* a tensor of the file, which an update can replace */
    VALUE_LITERAL,   /* made by a pass */
};

/* What an update can do to a stored tensor. */
enum stored_role { STORED_PARAMETER, STORED_BUFFER, STORED_FIXED };

/* How much of a constant comes from parameters. A few floats can also be a Resize's scales. */
enum weight_content { WEIGHTS_NONE, WEIGHTS_FEW, WEIGHTS_MANY };
#define FEW_WEIGHTS (2 * RINGSIDE_MAX_RANK)

/* One input of one node. */
struct use {
    struct node *node;
    size_t index;
    struct use *next;
    struct use **link;
};

struct value {
    const char *name; /* "" if it has none */
    size_t id;        /* below model->value_count */
    enum value_kind kind;
    ringside_type type;
    ringside_shape shape; /* as far as inference knows: dimensions and rank can be dynamic */
    struct graph *graph;
    struct node *producer;
    struct use *uses; /* in its graph and those nested in it; graph outputs count */
    size_t use_count;

    /* Stored, literal, or computed from such with a static shape. It costs a run nothing, but only
     * value_read_fixed() gives its contents. */
    bool is_constant;

    bool has_role; /* its reader has set `role` and `weights`, so model_link() need not guess */
    const struct value *tied_to; /* a stored value of which this one is only another name */

    /* The rest is for graph/ and the executor. */
    bool is_initializer;
    bool from_shapes; /* not constant, but a function of shapes alone */
    enum weight_content weights;
    enum stored_role role;
    const void *data;      /* its contents, once they are fixed for the program's life */
    const void *file_data; /* of a stored one, until the weights are released */
    struct value *next_stored;
};

enum attribute_kind {
    ATTRIBUTE_INTS, /* a single number or string is a list of one */
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_BYTES, /* an internal operator's own struct; compared bytewise, so zero its padding */
};

struct attribute {
    const char *name;
    enum attribute_kind kind;
    size_t count;
    union {
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const struct tensor *tensor;
        struct graph *graph;
        const void *bytes;
    };
    struct attribute *next;
};

struct node {
    const char *name;
    const char *domain;
    const char *type;    /* "Gemm" */
    int opset;           /* of its domain */
    const struct op *op; /* set by model_link(), or by graph_insert() */
    size_t id;           /* below model->node_count */

    struct value **inputs; /* NULL where left out; change them with node_set_input() */
    size_t input_count;
    struct value **outputs; /* never NULL: one that is left out has no name and no uses */
    size_t output_count;
    struct attribute *attributes;

    struct graph *graph;
    struct node *previous;
    struct node *next;

    /* The rest is for graph/ and the executor. */
    struct use *uses;
    const void *state;   /* from its operator's setup() */
    const char *failure; /* why its shapes do not fit, in a subgraph that may never run */
    bool is_inferred;
    bool is_static; /* it can be prepared without a run */
    bool is_ahead;  /* it runs before the request arrives; known once it is scheduled */
    bool is_removed;
};

struct graph_port {
    const char *name;
    ringside_type type;   /* as declared; can be TYPE_UNKNOWN, but for the model's inputs */
    ringside_shape shape; /* likewise */
};

struct graph {
    struct model *model;
    struct graph *parent; /* whose values it can use; NULL for the model's own */
    struct node *owner;
    struct node *first; /* producers come before their users once it is linked */
    struct node *last;

    struct value **inputs;
    size_t input_count;
    struct node *result; /* outside the list, of no operator: its inputs are the graph's outputs */
    struct graph_port *outputs; /* as many as `result` has inputs */
};

struct model_metadata {
    const char *key;
    const char *value;
    struct model_metadata *next;
};

/* Zeroed, it is empty. */
struct node_list {
    struct node **items;
    size_t count;
    size_t capacity;
};

/* An input that the model feeds itself, from one run to the next. */
struct model_state {
    size_t input;
    size_t output;
    size_t initial; /* its first value, by its place among the stored values, oldest first */
    struct model_state *next;
};

struct model {
    struct graph *graph;
    struct model_metadata *metadata; /* the last added comes first */
    struct value *stored;            /* likewise */
    struct model_state *states;      /* likewise */
    size_t state_count;
    size_t value_count;
    size_t node_count;

    struct value *generator; /* the last input, once a node draws at random; else NULL */
    uint64_t seed;           /* set both before the first inference */
    bool is_seeded;
    unsigned threads; /* the most that may share a run (ops/share.h); 0 is taken as 1 */

    ringside_type weight_type; /* to round large weights to, or TYPE_UNKNOWN */
    bool is_from_pytorch;      /* 1.10 or later, whose Resize differs from what it exports */

    struct region region;
    struct region weights; /* freed once the stored tensors have been copied out */
    struct value_table *names;
    const struct value *defined_twice;
    struct node_list changed; /* to be inferred */
    struct node_list orphans; /* to be removed if nothing uses them */
    size_t evaluated_bytes;
    bool out_of_memory;
};

/* Building. Names, arrays and attribute values are copied. */

struct model *model_create(void);
void model_destroy(struct model *model);
int model_status(const struct model *model, struct error *error);

/* Zeroed and aligned to 16 bytes; from 64 bytes on, to 64. */
void *model_allocate(struct model *model, size_t count, size_t size);
void *model_allocate_weights(struct model *model, size_t size);
const char *model_copy_text(struct model *model, const char *text);
void model_add_metadata(struct model *model, const char *key, const char *value);

/* The value of that name, in any order of definition and use. If this graph never defines it,
 * model_link() finds it in an enclosing one. A NULL or empty name makes a new, nameless value. */
struct value *graph_value(struct graph *graph, const char *name);

/* Each is called once for a graph. `values` gives the outputs; NULL finds them by their names. */
void graph_set_inputs(struct graph *graph, const struct graph_port *ports, size_t count);
void graph_set_outputs(struct graph *graph, const struct graph_port *ports,
                       struct value *const *values, size_t count);

/* Defines `value` as an initializer or as the tensor of a Constant node. The shape is valid. `data`
 * needs no alignment and is borrowed: it is in the source, or from model_allocate_weights(). */
void value_store(struct value *value, ringside_type type, const ringside_shape *shape,
                 const void *data, bool is_initializer);

/* Declares a state that starts as `initial`, a stored value, and gives the input that holds it: one
 * more of the model's, with the same name, type and shape. Each state is then given its next value,
 * which adds an output. Clients see neither. They follow graph_set_inputs() and _outputs(). */
struct value *model_add_state(struct model *model, const struct value *initial);
void model_set_next_state(struct model *model, const struct value *state, struct value *next);

struct node_spec {
    const char *name; /* can be NULL */
    const char *domain;
    const char *type;
    int opset;
    struct value *const *inputs; /* NULL where left out */
    size_t input_count;
    struct value *const *outputs; /* NULL, or a NULL among them, makes nameless values */
    size_t output_count;
};

struct node *graph_append(struct graph *graph, const struct node_spec *spec);
void node_set_input(struct node *node, size_t index, struct value *value);

/* Resolves names and operators and puts the nodes in order. Fails with -EINVAL for a dangling name,
 * a name defined twice or a cycle, and with -ENOTSUP, listing them all, for unknown operators,
 * versions and attributes. */
int model_link(struct model *model, struct error *error);

/* Attributes. Setting one replaces any of that name. */

void node_set_int(struct node *node, const char *name, int64_t value);
void node_set_float(struct node *node, const char *name, float value);
void node_set_string(struct node *node, const char *name, const char *value);
void node_set_ints(struct node *node, const char *name, const int64_t *values, size_t count);
void node_set_floats(struct node *node, const char *name, const float *values, size_t count);
void node_set_strings(struct node *node, const char *name, const char *const *values, size_t count);
void node_set_bytes(struct node *node, const char *name, const void *bytes, size_t size);
void node_set_tensor(struct node *node, const char *name, ringside_type type,
                     const ringside_shape *shape, const void *data);
void node_copy_attributes(struct node *to, const struct node *from);

/* A new, empty graph. The caller keeps nesting within GRAPH_DEPTH_LIMIT. */
struct graph *node_add_graph(struct node *node, const char *name);

/* An attribute of another kind counts as absent. Absent lists are NULL, with a count of 0. */
const struct attribute *node_attribute(const struct node *node, const char *name);
int64_t node_int(const struct node *node, const char *name, int64_t fallback);
float node_float(const struct node *node, const char *name, float fallback);
const char *node_string(const struct node *node, const char *name, const char *fallback);
const int64_t *node_ints(const struct node *node, const char *name, size_t *count);
const float *node_floats(const struct node *node, const char *name, size_t *count);
const char *const *node_strings(const struct node *node, const char *name, size_t *count);
const void *node_bytes(const struct node *node, const char *name,
                       size_t *size); /* size can be NULL */
const struct tensor *node_tensor(const struct node *node, const char *name);
struct graph *node_graph(const struct node *node, const char *name);

/* Queries. */

/* NULL if it is left out or beyond the last. */
static inline struct value *node_input(const struct node *node, size_t index)
{
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

static inline struct value *node_output(const struct node *node, size_t index)
{
    return node && index < node->output_count ? node->outputs[index] : NULL;
}

/* False for NULL. */
bool node_is(const struct node *node, const char *type);

/* `Gemm node "fc1"`, or by its first output if it has no name. Meant for a format argument. */
struct node_text {
    char text[200];
};
struct node_text node_text(const struct node *node);
