#include "base/tensors.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static bool make_room(struct tensor_list *list)
{
    if (list->count < list->capacity)
        return true;
    size_t capacity = list->capacity ? list->capacity * 2 : 8;
    struct named_tensor *items = reallocarray(list->items, capacity, sizeof *items);
    if (!items)
        return false;
    list->items = items;
    list->capacity = capacity;
    return true;
}

struct named_tensor *tensor_list_add(struct tensor_list *list, const char *name, ringside_type type,
                                     const ringside_shape *shape, struct error *error)
{
    struct named_tensor tensor = {.info = {.type = type, .shape = *shape}};
    if (!shape_bytes(shape, type, &tensor.info.bytes)) {
        error_set(error, "tensor \"%s\" cannot be %s %s", name, ringside_type_name(type),
                  shape_text(shape).text);
        return NULL;
    }
    tensor.info.name = make_room(list) ? strdup(name) : NULL;
    if (!tensor.info.name) {
        error_set(error, "out of memory");
        return NULL;
    }
    list->items[list->count] = tensor;
    return &list->items[list->count++];
}

int named_tensor_allocate(struct named_tensor *tensor, struct error *error)
{
    size_t bytes = tensor->info.bytes;
    void *memory;
    int status = memory_allocate(bytes, &memory, error);
    if (status < 0)
        return fail_within(error, status, "tensor \"%s\"", tensor->info.name);
    free(tensor->owned);
    tensor->data = tensor->owned = memset(memory, 0, bytes);
    return 0;
}

void tensor_list_free(struct tensor_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->items[i].info.name);
        free(list->items[i].owned);
    }
    free(list->items);
    *list = (struct tensor_list){0};
}
