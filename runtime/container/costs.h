/* The limits that a model's options set, and those of them that bind every backend. */
#pragma once

#include "base/limits.h"
#include "container/backend.h"

struct limits model_limits(const struct model_options *options);

/* Fails with -ENOSPC if its weights together, or an input or output, are beyond their limit. */
int program_check_sizes(const struct program *program, const struct limits *limits,
                        struct error *error);
