/* What reports say about a generation. Members are only ever added. NULL means out of memory. */
#pragma once

#include "base/tensors.h"
#include "container/generation.h"

#include <jansson.h>

/* {"state": ["h=h_next"], "planner": "bump"}: a list for each repeatable key. */
json_t *report_options(const struct model_options *options);

/* Sets one member of such a report, which a file has kept. */
int option_from_report(struct model_options *options, const char *key, const json_t *value,
                       struct error *error);

/* backend, backend_reason, device, options, inputs, outputs, states, windows, metadata, contract,
 * weight_bytes, weight_type_change, arena_bytes, overflows and run_ns. */
json_t *report_program(const struct generation *generation);

/* Each with name, original_name, kind, type, shape, bytes and folded. */
json_t *report_constants(const struct generation *generation);

/* What onnx_declaration() gave, or null for another format. */
json_t *report_onnx(const struct generation *generation);

/* number, role, source, digest and folded. */
json_t *report_generation(const struct generation *generation, const char *role);

/* Measures as profile_measure() does: run_ns, nodes_ns, nodes and operators. */
int report_profile(struct generation *generation, const struct tensor_list *inputs, json_t **report,
                   struct error *error);

json_t *report_number(uint64_t number);
