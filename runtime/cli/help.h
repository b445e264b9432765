#pragma once

#include "cli/command.h"

/* `path` is what the user types to reach the command, as in "ringside weights update". */
int print_help(const struct command *command, const char *path, struct error *error);
