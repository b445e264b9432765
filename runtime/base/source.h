/* A model as bytes in the runtime's own memory. Parsers never open a file. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct model_source {
    struct bytes contents;

    /* Gives a file that the model names, such as ONNX external data, and refuses a name outside
     * the model's folder. Asking again is free, and the bytes last as long as `contents`. */
    int (*external)(void *context, const char *name, struct bytes *contents, struct error *error);
    void *context;
};
