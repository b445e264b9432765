/* A model file in JSON or UBJSON, as jansson's values. Its accessors take NULL and values of any
 * kind, so they can be chained, and so do these. */
#pragma once

#include "base/json.h"
#include "base/source.h"

#include <stdbool.h>

/* `flags` adds to JSON_DECODE_NONFINITE. Denormals must not be flushed meanwhile. */
int document_read_json(struct bytes text, size_t flags, json_t **root, struct error *error);
int document_read_ubjson(struct bytes contents, json_t **root, struct error *error);

/* For a string that holds JSON. NULL and "" leave `*root` NULL. */
int document_read_string(const char *text, size_t flags, json_t **root, struct error *error);

/* NaN unless it is a number. */
double document_number(const json_t *value);

/* Whether it is an integer, or a boolean, from `min` to `max`; and its value. */
bool document_is_within(const json_t *value, int64_t min, int64_t max);
int64_t document_integer(const json_t *value);
