#include "engine/graph/names.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 256

struct named_value {
    const void *scope;
    const char *name;
    struct value *value;
};

/* Open addressing, at most half full. */
struct value_table {
    size_t count;
    size_t capacity;
    struct named_value entries[];
};

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3u;
    return hash ^ hash >> 29;
}

static struct named_value *probe(struct value_table *table, const void *scope, const char *name)
{
    uint64_t hash = hash_bytes(hash_bytes(HASH_SEED, &scope, sizeof scope), name, strlen(name));
    for (;; hash++) {
        struct named_value *entry = &table->entries[hash & (table->capacity - 1)];
        if (!entry->value || (entry->scope == scope && strcmp(entry->name, name) == 0))
            return entry;
    }
}

static bool make_room(struct model *model)
{
    struct value_table *old = model->names;
    if (old && old->count < old->capacity / 2)
        return true;
    size_t capacity = old ? old->capacity * 2 : FIRST_CAPACITY;
    struct value_table *table = calloc(1, sizeof *table + capacity * sizeof *table->entries);
    if (!table)
        return false;
    table->capacity = capacity;
    table->count = old ? old->count : 0;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->entries[i].value)
            *probe(table, old->entries[i].scope, old->entries[i].name) = old->entries[i];
    free(old);
    model->names = table;
    return true;
}

struct value *names_find(const struct model *model, const void *scope, const char *name)
{
    return model->names ? probe(model->names, scope, name)->value : NULL;
}

void names_add(struct model *model, const void *scope, const char *name, struct value *value)
{
    if (!make_room(model)) {
        model->out_of_memory = true;
        return;
    }
    *probe(model->names, scope, name) = (struct named_value){scope, name, value};
    model->names->count++;
}

void names_clear(struct model *model)
{
    free(model->names);
    model->names = NULL;
}
