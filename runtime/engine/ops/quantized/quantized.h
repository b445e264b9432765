/* Operators on quantized tensors, ONNX's and ONNX Runtime's. Nearly all are expanded: products onto
 * IntegerProduct and IntegerConv, whose sums are exact, and the others onto their float32 operator
 * between DequantizeLinear and QuantizeLinear. */
#pragma once

#include "engine/kernels/integer/integer.h"
#include "engine/kernels/integer/product.h"
#include "engine/ops/share.h"
#include "engine/ops/table.h"

#define TYPES_BYTE (TYPE_BIT(RINGSIDE_INT8) | TYPE_BIT(RINGSIDE_UINT8))

/* The inputs of IntegerProduct and IntegerConv: MatMulInteger's or ConvInteger's, B packed, and
 * those of a struct integer_product. With the last two, the attributes "lowest" and "to" give the
 * lowest level and the type that holds the levels. */
enum {
    PRODUCT_A,
    PRODUCT_B,
    PRODUCT_A_ZEROS,
    PRODUCT_B_ZEROS,
    PRODUCT_PACKED,
    PRODUCT_OFFSETS,
    PRODUCT_SCALES,
    PRODUCT_BIAS,
    PRODUCT_LEVEL_SCALE,
    PRODUCT_LEVEL_ZERO,
    PRODUCT_INPUTS
};

#define PRODUCT_SIGNATURE "T U_ T? U? A N? F? F? F? F?"

/* About so many multiply-adds of bytes take the time of one in float32. */
#define BYTES_PER_FLOAT_WORK 2

ringside_type integer_result_type(const struct node *node);

/* What the node's attributes say of it. */
struct requantization requantization_of(const struct node *node);

/* Gives the product the inputs from PRODUCT_OFFSETS on, for the columns from `first` on. It then
 * points to `levels`, which is as requantization_of() made it. */
void set_finishing(struct integer_product *product, const struct op_call *call, size_t first,
                   struct requantization *levels);

/* Leaves the product those columns, of which the first starts a panel. */
void keep_columns(struct integer_product *product, struct cut_range range);

/* Whether the integer kernels take less time for such a convolution than the float32 ones. */
bool integer_conv_pays(const struct node *conv, const ringside_shape *filters);
/* Bytes as the B of a struct integer_product, one after another: each matrix of [..., depth,
 * columns], or each group of the filters [outputs, inputs, taps...]. The depth of a filter has the
 * inputs of one tap after those of another. Depthwise filters are the columns of one B. */
struct value *insert_packed_matrix(struct node *place, struct value *matrix);
struct value *insert_packed_filters(struct node *place, struct value *filters, int64_t groups);

/* Refuses an input that is neither int8 nor uint8. */
int check_bytes(const struct node *node, size_t index, struct error *error);

static inline uint8_t flip_of(ringside_type type)
{
    return type == RINGSIDE_INT8 ? BYTE_SIGN : 0;
}

/* Those of `operand`, from element `first` of `zeros` on; 0 if that is NULL. */
static inline struct zero_points zero_points_of(const struct tensor *operand,
                                                const struct tensor *zeros, size_t first,
                                                size_t stride)
{
    static const uint8_t none = 0;
    return (struct zero_points){zeros ? (const uint8_t *)zeros->data + first : &none,
                                zeros ? stride : 0, flip_of(operand->type)};
}

/* Reserves the scratch of a product. */
static inline int integer_scratch(struct op_prepare *prepare, size_t rows, size_t depth,
                                  size_t *offset)
{
    return op_scratch(prepare, integer_scratch_rows(rows), integer_scratch_pitch(depth), offset);
}

extern const struct op byte_ops[], integer_conv_ops[], integer_product_ops[], quantized_lstm_ops[],
    scaled_product_ops[], wrapped_ops[];

int convolve_shallow_in_floats(struct node *node, struct error *error);
int multiply_before_dequantizing(struct node *node, struct error *error);
int fuse_into_integer_product(struct node *node, struct error *error);
int fuse_requantization(struct node *node, struct error *error);
int fuse_cast_of_levels(struct node *node, struct error *error);
int pool_bytes_in_floats(struct node *node, struct error *error);
