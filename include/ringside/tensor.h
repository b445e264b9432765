/* Element types, shapes and tensor descriptions. Tensors are dense, row-major and native-endian. */
#ifndef RINGSIDE_TENSOR_H
#define RINGSIDE_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RINGSIDE_MAX_RANK 8

/* A dimension, or an output's rank, that can differ from one request to the next. */
#define RINGSIDE_DYNAMIC (-1)

/* The numbers are ONNX's. */
typedef enum ringside_type {
    RINGSIDE_FLOAT32 = 1,
    RINGSIDE_UINT8 = 2,
    RINGSIDE_INT8 = 3,
    RINGSIDE_UINT16 = 4,
    RINGSIDE_INT16 = 5,
    RINGSIDE_INT32 = 6,
    RINGSIDE_INT64 = 7,
    RINGSIDE_BOOL = 9, /* one byte; anything but 0 is true */
    RINGSIDE_FLOAT16 = 10,
    RINGSIDE_FLOAT64 = 11,
    RINGSIDE_UINT32 = 12,
    RINGSIDE_UINT64 = 13,
    RINGSIDE_BFLOAT16 = 16
} ringside_type;

typedef struct ringside_shape {
    int32_t rank; /* 0 is a scalar */
    int64_t dims[RINGSIDE_MAX_RANK];
} ringside_shape;

typedef struct ringside_tensor {
    const char *name;
    ringside_type type;
    ringside_shape shape;
    size_t bytes; /* its size, or the room it has when the shape is dynamic */
} ringside_tensor;

/* Bytes in one element; 0 for a number that is no type. */
size_t ringside_type_size(ringside_type type);

/* "float32", "int64", ...; "unknown" for a number that is no type. */
const char *ringside_type_name(ringside_type type);

#ifdef __cplusplus
}
#endif

#endif
