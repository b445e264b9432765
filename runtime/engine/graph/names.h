/* Finds values by name within a scope. */
#pragma once

#include "engine/graph/graph.h"

#define HASH_SEED 0xcbf29ce484222325u

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Any pointer can serve as a scope. `name` must last as long as the model. */
struct value *names_find(const struct model *model, const void *scope, const char *name);
void names_add(struct model *model, const void *scope, const char *name, struct value *value);
void names_clear(struct model *model);
