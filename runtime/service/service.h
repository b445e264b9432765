/* The runtime: what `ringside serve` runs. */
#pragma once

#include "service/settings.h"

/* Serves until SIGTERM or SIGINT, then drains. Fails if it cannot start, which includes a model
 * named in the settings that cannot be loaded. */
int service_run(const struct settings *settings, struct error *error);
