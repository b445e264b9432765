/* An operator is a table entry, a function that prepares and a function that runs.
 *
 *   static int relu_run(const struct op_call *call)
 *   {
 *       f32_relu(call->outputs[0]->data, call->inputs[0]->data, call->inputs[0]->count);
 *       return 0;
 *   }
 *
 *   static int relu_prepare(struct op_prepare *prepare)
 *   {
 *       prepare->run = relu_run;
 *       prepare->in_place = 1u << 0;
 *       return op_output(prepare, 0, &prepare->inputs[0]->shape);
 *   }
 *
 *   {.name = "Relu", .since = 6, .version = 14, .inputs = "T", .outputs = "T",
 *    .types = TYPES_FLOAT, .flags = OP_KEEPS_SHAPE, .prepare = relu_prepare},
 *
 * Both can be called on a worker, so neither allocates. The caller names the node in messages. */
#pragma once

#include "base/checked.h"
#include "engine/graph/graph.h"

#define TYPE_BIT(type) (1u << (type))
#define TYPES_FLOAT32 TYPE_BIT(RINGSIDE_FLOAT32)
#define TYPES_FLOAT                                                                                \
    (TYPES_FLOAT32 | TYPE_BIT(RINGSIDE_FLOAT64) | TYPE_BIT(RINGSIDE_FLOAT16) |                     \
     TYPE_BIT(RINGSIDE_BFLOAT16))
#define TYPES_SIGNED                                                                               \
    (TYPE_BIT(RINGSIDE_INT8) | TYPE_BIT(RINGSIDE_INT16) | TYPE_BIT(RINGSIDE_INT32) |               \
     TYPE_BIT(RINGSIDE_INT64))
#define TYPES_UNSIGNED                                                                             \
    (TYPE_BIT(RINGSIDE_UINT8) | TYPE_BIT(RINGSIDE_UINT16) | TYPE_BIT(RINGSIDE_UINT32) |            \
     TYPE_BIT(RINGSIDE_UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_BOOL TYPE_BIT(RINGSIDE_BOOL)
#define TYPES_ALL (TYPES_NUMBER | TYPES_BOOL)

/* Shapes and counts are those that were prepared. An input can lie in a client's ring and change
 * under the kernel: read an index once, then check it, then use it. So can an output: reading one
 * back is allowed for arithmetic, never for an index. Outputs and scratch start as someone else's
 * data, so write every byte of an output. */
struct op_call {
    const struct tensor *const *inputs; /* as in op_prepare */
    struct tensor *const *outputs;
    const void *params;
    void *scratch; /* aligned to 64 bytes, and never NULL */
    uint32_t input_count;
    uint32_t output_count;
    struct error *error;
};

/* Returns 0, or -EDOM with a message. It is not called when all outputs are empty. */
typedef int op_run(const struct op_call *call);

/* Does some of what run() does, which must be unable to fail: see ops/batch.h. Returns whether that
 * was the last of it. */
struct op_batch;
typedef bool op_resume(struct op_batch *batch);

struct op_prepare {
    const struct node *node; /* for attributes, `opset` and op->variant */
    const void *state;       /* from setup() */

    /* There is an entry for every letter of the signature, even beyond the node's own count. An
     * optional input that is left out, and an optional output that nothing uses, is NULL. Types
     * have been checked. Only inputs marked ! have data. */
    const struct tensor *const *inputs;
    struct tensor *const *outputs;
    size_t input_count; /* the node's own */
    size_t output_count;
    struct error *error;

    /* Results. They start as zero. */
    void *params; /* params_size bytes, aligned to 16. They can point to `state`, not to data. */
    op_run *run;  /* can stay NULL if every output is a view */
    op_resume *resume; /* optional */
    size_t scratch_bytes;

    /* A bit for each input whose memory run() can also be given as output 0. It is only done where
     * both have as many elements, of the same size. */
    uint32_t in_place;

    size_t *view_offsets; /* for op_output_view() */
};

enum op_flags {
    OP_KEEPS_SHAPE = 1 << 0, /* output 0 has input 0's shape: infer() need not say so */
    OP_BROADCASTS = 1 << 1,  /* output 0 has the broadcast shape of all inputs: likewise */
    OP_VIEW = 1 << 2,        /* output 0 is always all of input 0, whatever the shapes */
    OP_CONTROL = 1 << 3,     /* it runs subgraphs: see ops/control */
    OP_PINNED = 1 << 4,      /* it is never folded, merged or removed as a no-op */
    OP_READS_PART = 1 << 5,  /* its cost does not grow with the size of input 0 */
    OP_QUANTIZED = 1 << 6,   /* the stored integers that it reads are weights */
};

struct op {
    const char *name;   /* unique across domains, but for entries that differ in `since` */
    const char *domain; /* NULL is DOMAIN_ONNX */
    int since;          /* the oldest opset that it serves; the newest entry that fits is taken */

    /* The newest version of the operator that it implements, as ONNX numbers them. It serves later
     * opsets only as far as they are known to leave the operator alone: see op_newest_opset(). */
    int version;

    /* Every attribute that a file may give it, with spaces between them, as name:kind. The kinds
     * are i integers, f floats, s strings, t a tensor and g a graph, so Gather has "axis:i". A node
     * with any other is unsupported. An internal operator needs neither this nor `version`. */
    const char *attributes;

    /* A letter for each input and output, with spaces between them:
     *   T  one of `types`, the same for every T     U  any type, the same for every U
     *   I  int32 or int64    L  int64    N  int32    F  float32    B  bool
     *   A  any type; for an output, infer() sets it
     * followed by any of:
     *   ?  optional          *  the last, repeated once or more (with ?, any number of times)
     *   !  its values decide shapes: prepare() gets them, and is called again when they change
     *   _  only its type and shape matter; its data is not there
     * Slice has "T I! I! I?! I?!", Concat "T*", Shape "T_", and TopK's outputs are "T L". */
    const char *inputs;
    const char *outputs;
    uint32_t types;
    uint32_t flags;
    int variant; /* free for entries that share their functions */
    size_t params_size;

    /* For an operator that is defined by others, in place of all the functions below. It is called
     * once, when the inputs' types are first known, to insert nodes and replace every output that
     * is used; those nodes can be expanded in turn. Only types and ranks may decide what it
     * inserts, since dimensions can still change. See graph/rewrite.h. */
    int (*expand)(struct node *node, struct error *error);

    /* Optional, at load. Input types are known, but their dimensions and ranks can be dynamic. Sets
     * the types of A outputs, and refuses attributes and types that can never work (-EINVAL, or
     * -ENOTSUP if they are valid ONNX). It can also set what is certain of the outputs' shapes,
     * which start unknown; that only helps rewrites and signatures of dynamic models. */
    int (*infer)(struct node *node, struct error *error);

    /* Optional, at load, after infer(): turns attributes into tables, with model_allocate(). */
    int (*setup)(const struct node *node, const void **state, struct error *error);

    /* Checks shapes (-EINVAL), gives each output its shape and fills in the results. With static
     * shapes it is called at load only; otherwise when shapes change. */
    int (*prepare)(struct op_prepare *prepare);

    /* Optional, for an operator that takes more than a pass over its tensors: about how many
     * multiply-adds or comparisons a node takes. Its shapes are static and fit. See ops/cost.h. */
    double (*cost)(const struct node *node);
};

/* Fails for a negative dimension or too large a tensor. Does nothing for an absent output. */
int op_output(struct op_prepare *prepare, size_t index, const ringside_shape *shape);

/* The output is the elements of input 0 from number `first` on, as they lie. The executor shares or
 * copies the memory. Either all outputs are views or none is. */
int op_output_view(struct op_prepare *prepare, size_t index, const ringside_shape *shape,
                   size_t first);

/* Adds room for `count` items to the scratch, and gives its offset, a multiple of 64. */
int op_scratch(struct op_prepare *prepare, size_t count, size_t size, size_t *offset);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
int op_axis(int64_t axis, int rank, int *normalized, struct error *error);

/* NumPy's rule. Dimensions and ranks can be dynamic, and `result` can be `a` or `b`. */
int shape_broadcast(const ringside_shape *a, const ringside_shape *b, ringside_shape *result,
                    struct error *error);

/* The product of dims[first] to dims[end - 1] of a valid tensor. */
static inline size_t shape_product(const ringside_shape *shape, int first, int end)
{
    size_t product = 1;
    for (int i = first; i < end; i++)
        product *= (size_t)shape->dims[i];
    return product;
}

static inline size_t tensor_bytes(const struct tensor *tensor)
{
    return tensor->count * ringside_type_size(tensor->type);
}

/* An element of an int32 or int64 tensor, read exactly once. */
static inline int64_t tensor_index(const struct tensor *tensor, size_t index)
{
    if (tensor->type == RINGSIDE_INT32)
        return ((const volatile int32_t *)tensor->data)[index];
    return ((const volatile int64_t *)tensor->data)[index];
}
