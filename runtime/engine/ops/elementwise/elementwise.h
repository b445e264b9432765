/* Element-wise operators. Each is one step of a chain: what float32 can stand for runs in the
 * vector kernel, where steps can be fused, a few others have a typed kernel, and the rest runs
 * through evaluate.h. */
#pragma once

#include "engine/kernels/pointwise/typed.h"
#include "engine/ops/elementwise/evaluate.h"
#include "engine/ops/elementwise/walk.h"
#include "engine/ops/share.h"
#include "engine/ops/table.h"

/* An entry's variant is an enum operation, or one of these. */
#define VARIANT_ACTIVATION(kind) (OPERATION_ACTIVATE | (kind) << 8)
#define VARIANT_SWAPPED(operation) ((operation) | 1 << 16)

struct elementwise_params {
    struct chain chain;
    struct walk walk;
    struct sharing sharing;
    struct wide_formula formula; /* in place of those two */
    typed_kernel *typed;         /* in place of the chain, for the step in `formula` */
};

/* Serves any entry with such a variant and params. */
int elementwise_prepare(struct op_prepare *prepare);

/* Whether the node's operator is such an entry, and one step does all that it does. */
bool elementwise_is_step(const struct node *node);

/* For such a node. The sources are indices of the node's inputs. */
struct chain_step elementwise_step(const struct node *node);

/* Whether the node is such a step and, by its operation and types, can be part of a chain. */
bool elementwise_can_chain(const struct node *node);

/* Whether the node is a function of one input that `activation` can stand for. False for NULL. */
bool elementwise_activation(const struct node *node, struct activation *activation);

/* Gives the output the shape that the entry's flags ask for. */
int elementwise_output(struct op_prepare *prepare);

/* Plans params->chain, which has its steps and its count of inputs, over `inputs`. */
int chain_prepare(struct op_prepare *prepare, const struct tensor *const *inputs);

/* Gives a prepared Chain node a faster run, if it is one of the usual ones on bytes. */
int byte_chain_prepare(struct op_prepare *prepare);

/* Reads an attribute that holds a type; with no fallback it is required. */
int elementwise_read_type(const struct node *node, const char *attribute, ringside_type fallback,
                          ringside_type *type, struct error *error);

extern const struct op arithmetic_ops[], cast_ops[], chain_ops[], gated_ops[], quantize_ops[];

int rewrite_cast(struct node *node, struct error *error);
int rewrite_variadic(struct node *node, struct error *error);
int rewrite_quantize(struct node *node, struct error *error);
int rewrite_dequantize(struct node *node, struct error *error);
int rewrite_one_hot_product(struct node *node, struct error *error);
int rewrite_chain(struct node *node, struct error *error);

/* Bytes as float32. Levels that were just computed need not go through bytes. */
struct value *insert_float_levels(struct node *place, struct value *bytes);
