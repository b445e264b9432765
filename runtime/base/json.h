/* The pieces that JSON reports share. Each returns NULL when out of memory. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <ringside/tensor.h>

/* As json_loadb() and json_dumps(), which overlook some failed allocations and go on with text
 * missing. Returns 0, -ENOMEM, or -EINVAL with the parser's words; a failure leaves *value NULL. */
int json_parse(const void *text, size_t size, size_t flags, json_t **value, struct error *error);
char *json_print(const json_t *value, size_t flags);

/* A string from any bytes: invalid UTF-8 becomes U+FFFD. NULL becomes null. */
json_t *json_text(const char *text);

/* [1, null, 48], with null for a dynamic dimension; null for a dynamic rank. */
json_t *json_shape(const ringside_shape *shape);

/* [{"name": ..., "type": ..., "shape": ...}, ...] */
json_t *json_tensors(const ringside_tensor *tensors, size_t count);
