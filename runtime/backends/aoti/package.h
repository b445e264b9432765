/* The contents of a .pt2 file. */
#pragma once

#include "base/source.h"

#include <jansson.h>

struct package {
    struct bytes code; /* a shared library, with the weights in it */
    json_t *metadata;  /* an object of strings */
};

/* Also refuses a package that this machine cannot run. Free `package` after a failure too. */
int package_read(struct bytes contents, struct package *package, struct error *error);
void package_free(struct package *package);

/* A value of the metadata; "" if there is none. */
const char *package_text(const struct package *package, const char *key);

/* A value that holds a JSON array, for json_decref(); NULL, and 0, if there is none. */
int package_list(const struct package *package, const char *key, json_t **list,
                 struct error *error);

/* platform.c: fails with -ENOTSUP if it was compiled for another device, system or CPU. */
int package_check_platform(const struct package *package, struct error *error);
