/* What saving and restoring a model both know about its manifest. */
#pragma once

#include "base/digest.h"
#include "base/json.h"

#include <stdbool.h>
#include <string.h>

#define MANIFEST_NAME "model.json"

/* 0 if it is missing or no count. */
static inline uint64_t manifest_number(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number > 0 ? (uint64_t)number : 0;
}

static inline bool manifest_text_is(const json_t *object, const char *key, const char *wanted)
{
    const char *text = json_text_in(object, key);
    return text && strcmp(text, wanted) == 0;
}

/* An entry of "files_read". */
static inline json_t *manifest_file_entry(const char *path, const struct digest *digest)
{
    return json_pack("{so ss}", "path", json_text(path), "digest", digest->hex);
}

/* The index of the entry with the same path, or the size of `files`. */
static inline size_t manifest_find_file(const json_t *files, const json_t *entry)
{
    size_t index = 0;
    while (index < json_array_size(files) &&
           !json_equal(json_object_get(json_array_get(files, index), "path"),
                       json_object_get(entry, "path")))
        index++;
    return index;
}
