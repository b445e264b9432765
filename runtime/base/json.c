#include "base/json.h"

#include "base/text.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

char *json_print(const json_t *value, size_t flags)
{
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? calloc(1, size + 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size)
        return text;
    free(text);
    return NULL;
}

char *json_print_new(json_t *value)
{
    char *text = value ? json_print(value, JSON_COMPACT) : NULL;
    json_decref(value);
    return text;
}

json_t *json_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *json_put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

const char *json_text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool json_agree_on(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

json_t *json_any_real(double value)
{
    return isnan(value) ? json_null() : json_real(isinf(value) ? copysign(DBL_MAX, value) : value);
}

json_t *json_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    if (!text)
        return json_null();
    char *valid = malloc(strlen(text) * strlen(replacement) + 1);
    if (!valid)
        return NULL;
    char *end = valid;
    while (*text) {
        size_t length = text_sequence_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    json_t *string = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return string;
}

json_t *json_shape(const ringside_shape *shape)
{
    if (shape->rank < 0)
        return json_null();
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (json_array_append_new(dims, dim < 0 ? json_null() : json_integer(dim)) < 0) {
            json_decref(dims);
            return NULL;
        }
    }
    return dims;
}

json_t *json_tensors(const ringside_tensor *tensors, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *tensor =
            json_pack("{so ss so}", "name", json_text(tensors[i].name), "type",
                      ringside_type_name(tensors[i].type), "shape", json_shape(&tensors[i].shape));
        if (json_array_append_new(list, tensor) < 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
