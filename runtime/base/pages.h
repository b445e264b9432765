/* Memory for the request path: zeroed, faulted in, on a chosen NUMA node, and in huge pages where
 * those can be had. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#define ANY_NODE (-1)

/* Page-aligned. A size of 0 is allowed. */
int pages_allocate(size_t size, int node, void **pages, struct error *error);
void pages_free(void *pages, size_t size);

/* Asks for pages of a mapping that are not yet touched to lie on `node`. Best effort. */
void pages_prefer_node(void *pages, size_t size, int node);

/* Asks for huge pages under a touched shared mapping. Best effort. */
void pages_collapse(void *pages, size_t size);
