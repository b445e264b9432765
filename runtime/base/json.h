/* The pieces that JSON reports share. Each returns NULL when out of memory. */
#pragma once

#include <jansson.h>
#include <ringside/tensor.h>

/* A string from any bytes: invalid UTF-8 becomes U+FFFD. NULL becomes null. */
json_t *json_text(const char *text);

/* [1, null, 48], with null for a dynamic dimension; null for a dynamic rank. */
json_t *json_shape(const ringside_shape *shape);

/* [{"name": ..., "type": ..., "shape": ...}, ...] */
json_t *json_tensors(const ringside_tensor *tensors, size_t count);
