/* Shared libraries that implement <ringside/plugin.h>. */
#pragma once

#include "container/backend.h"

extern const struct backend plugin_backend;
