#include "formats/booster/document.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* About what jansson takes for the values, by the characters that start them. */
static size_t reading_cost(struct bytes text)
{
    static const uint8_t costs[256] = {[','] = 48, ['"'] = 48, ['['] = 160, ['{'] = 255};
    size_t bytes = 2 * text.size;
    for (size_t i = 0; i < text.size; i++)
        bytes += costs[text.data[i]];
    return bytes;
}

int document_read_json(struct bytes text, size_t flags, json_t **root, struct error *error)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (text.size >= mark && memcmp(text.data, BYTE_ORDER_MARK, mark) == 0)
        text = (struct bytes){text.data + mark, text.size - mark};
    *root = NULL;
    int status = memory_check(reading_cost(text), error);
    flags |= JSON_DECODE_ANY | JSON_DECODE_NONFINITE;
    if (status == 0)
        status = json_parse(text.data, text.size, flags, root, error);
    return status == -EINVAL ? fail_within(error, status, "it is cut short or damaged") : status;
}

int document_read_string(const char *text, size_t flags, json_t **root, struct error *error)
{
    *root = NULL;
    if (!text || !*text)
        return 0;
    return document_read_json((struct bytes){(const uint8_t *)text, strlen(text)}, flags, root,
                              error);
}

double document_number(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t document_integer(const json_t *value)
{
    return json_is_true(value) ? 1 : json_integer_value(value);
}

bool document_is_within(const json_t *value, int64_t min, int64_t max)
{
    return (json_is_integer(value) || json_is_boolean(value)) && document_integer(value) >= min &&
           document_integer(value) <= max;
}
