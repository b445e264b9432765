/* A table of options, for the command line, its help and the configuration alike. It ends with a
 * NULL key. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct option_spec {
    const char *key;
    const char *value_name; /* for help; NULL for a switch, whose flag alone means "true" */
    const char *help;
    bool repeatable;
};

/* Finds `key` without regard to case or to _ for -. Else fails, naming the nearest key. */
int option_find(const struct option_spec *specs, const char *key, size_t *index,
                struct error *error);
