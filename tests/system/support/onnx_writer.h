/* Writes small ONNX models, one at a time: add the parts, then call onnx_save(). */
#pragma once

#include <ringside/admin.h>

#define SHAPE(...)                                                                                 \
    ((ringside_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* With its size, unless the shape is dynamic. */
ringside_tensor tensor(const char *name, ringside_type type, ringside_shape shape);
#define FLOATS(name, ...) tensor(name, RINGSIDE_FLOAT32, SHAPE(__VA_ARGS__))
#define INTEGERS(name, ...) tensor(name, RINGSIDE_INT64, SHAPE(__VA_ARGS__))

void onnx_input(ringside_tensor input);
void onnx_output(ringside_tensor output);
void onnx_constant(ringside_tensor constant, const void *data);

/* Writes the data to a file of its own, beside the model. */
void onnx_external_constant(ringside_tensor constant, const void *data, const char *file);

/* `inputs` are separated by spaces. */
void onnx_node(const char *output, const char *operation, const char *inputs);

void onnx_metadata(const char *key, const char *value);

/* Returns `path`. */
const char *onnx_save(const char *path);
