#include "base/json.h"

#include "base/text.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct scrap {
    struct scrap *older;
    max_align_t memory[];
};

/* The parser is never told of a failed allocation. It is left there and then, which is why what it
 * has allocated is kept in a list. */
static _Thread_local jmp_buf *way_out;
static _Thread_local struct scrap *scraps;

static void *allocate(size_t size)
{
    if (!way_out)
        return malloc(size);
    struct scrap *scrap = malloc(sizeof *scrap + size);
    if (!scrap)
        longjmp(*way_out, 1);
    scrap->older = scraps;
    scraps = scrap;
    return scrap->memory;
}

static void release(void *memory)
{
    if (!way_out)
        free(memory);
}

__attribute__((constructor)) static void install_allocator(void)
{
    json_set_alloc_funcs(allocate, release);
}

static int parse_into_scraps(const void *text, size_t size, size_t flags, json_t **value,
                             struct error *error)
{
    jmp_buf here;
    if (setjmp(here)) {
        way_out = NULL;
        return fail_memory(error);
    }
    json_error_t cause;
    way_out = &here;
    *value = json_loadb(text, size, flags, &cause);
    way_out = NULL;
    return *value ? 0 : fail(error, -EINVAL, "%s", cause.text);
}

int json_parse(const void *text, size_t size, size_t flags, json_t **value, struct error *error)
{
    json_t *parsed = NULL;
    int status = parse_into_scraps(text, size, flags, &parsed, error);
    *value = json_deep_copy(parsed);
    while (scraps) {
        struct scrap *newest = scraps;
        scraps = newest->older;
        free(newest);
    }
    return status == 0 && !*value ? fail_memory(error) : status;
}

char *json_print(const json_t *value, size_t flags)
{
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? calloc(1, size + 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size)
        return text;
    free(text);
    return NULL;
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
