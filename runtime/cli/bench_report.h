/* What `ringside bench` prints. */
#pragma once

#include "cli/bench_load.h"

#include <jansson.h>

/* `result` holds at least one time. NULL when out of memory. */
json_t *bench_report(const struct bench_plan *plan, const struct bench_result *result);

int bench_print(const json_t *report, struct error *error);
