/* The pieces that JSON reports share. Each returns NULL when out of memory. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <ringside/tensor.h>
#include <stdbool.h>

/* Flags of our own, for models. The first takes NaN and Infinity, as json_any_real() keeps them,
 * and integers of any size. With the second, a real is the float32 nearest to its text. */
#define JSON_DECODE_NONFINITE 0x100
#define JSON_DECODE_FLOAT32 0x200

/* As json_loadb(), but safe when an allocation fails. The flags are those, JSON_REJECT_DUPLICATES,
 * JSON_DECODE_ANY and JSON_DECODE_INT_AS_REAL. Returns 0, -ENOMEM, or -EINVAL with the cause and
 * its place; a failure leaves *value NULL. */
int json_parse(const void *text, size_t size, size_t flags, json_t **value, struct error *error);

/* As json_dumps(), which overlooks some failed allocations and goes on with text missing. */
char *json_print(const json_t *value, size_t flags);

/* The same, compact, for a value that it takes over and that can be NULL. */
char *json_print_new(json_t *value);

/* Both take over their arguments, and give NULL if either is NULL. */
json_t *json_append(json_t *list, json_t *item);
json_t *json_put(json_t *object, const char *key, json_t *value);

/* NULL unless the object has a string under that key. */
const char *json_text_in(const json_t *object, const char *key);

/* Whether both objects have that member, with equal values. */
bool json_agree_on(const json_t *a, const json_t *b, const char *key);

/* jansson holds only finite numbers: NaN becomes null, and infinity the greatest float64. */
json_t *json_any_real(double value);

/* A string from any bytes: invalid UTF-8 becomes U+FFFD. NULL becomes null. */
json_t *json_text(const char *text);

/* [1, null, 48], with null for a dynamic dimension; null for a dynamic rank. */
json_t *json_shape(const ringside_shape *shape);

/* [{"name": ..., "type": ..., "shape": ...}, ...] */
json_t *json_tensors(const ringside_tensor *tensors, size_t count);

#if JANSSON_VERSION_HEX < 0x020d00 /* as on Ubuntu 20.04 */
static inline int json_object_update_new(json_t *object, json_t *other)
{
    int status = json_object_update(object, other);
    json_decref(other);
    return status;
}
#endif
