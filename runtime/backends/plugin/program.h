/* What the parts of the plugin backend share. */
#pragma once

#include "backends/loaded_code.h"
#include "container/backend.h"

#include <ringside/plugin.h>

struct plugin_program {
    struct program base;
    struct loaded_code *code;
    const ringside_plugin *plugin;
};

/* Asks the loaded library for its description, checks it, and fills in the rest. The arrays of
 * `base` are for free(), after a failure too. */
int plugin_describe(struct plugin_program *program, struct error *error);
