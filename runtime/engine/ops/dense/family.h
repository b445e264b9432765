/* What the files of the dense family give to its table. */
#pragma once

#include "engine/ops/table.h"

#define TYPES_PRODUCT                                                                              \
    (TYPES_FLOAT | TYPE_BIT(RINGSIDE_INT32) | TYPE_BIT(RINGSIDE_INT64) |                           \
     TYPE_BIT(RINGSIDE_UINT32) | TYPE_BIT(RINGSIDE_UINT64))

extern const struct op dense_ops[];
extern const struct op einsum_ops[];
extern const struct op gemm_ops[];
extern const struct op grouped_ops[];
extern const struct op matmul_ops[];
extern const struct op narrow_ops[];

int recognize_gated_activation(struct node *node, struct error *error);
int simplify_einsum(struct node *node, struct error *error);
int lower_gemm(struct node *node, struct error *error);
int lower_matmul(struct node *node, struct error *error);
int fuse_into_dense(struct node *node, struct error *error);
int narrow_conv(struct node *node, struct error *error);
int narrow_dense(struct node *node, struct error *error);
