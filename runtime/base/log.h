/* One line an event on standard error, with control characters escaped. Workers never log. */
#pragma once

#include "base/error.h"

#include <sched.h>

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
PRINTF_LIKE(1) void log_error(const char *format, ...);

/* From here on a thread of its own writes the lines. A call waits half a second for it at most, and
 * then none waits until it has caught up; lines beyond a pipe's worth are dropped and counted.
 * Call it once, before any other thread runs. */
int log_start_writer(struct error *error);

void log_set_cpus(const cpu_set_t *cpus);
