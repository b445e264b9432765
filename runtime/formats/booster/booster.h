/* What the readers of LightGBM's, XGBoost's and CatBoost's own files share. */
#pragma once

#include "base/json.h"
#include "base/source.h"
#include "engine/ops/ml/predictor.h"

/* Fills in an empty model. Its input "input" is [rows, features] of `input_type`: float32, float64,
 * or TYPE_UNKNOWN for the type that the library computes in. Its output "output" is [rows, classes]
 * of float64. Fails with -EINVAL for a damaged file, and with -ENOTSUP for a kind of model that
 * Ringside does not run. */
typedef int booster_reader(const struct model_source *source, ringside_type input_type,
                           struct model *model, struct error *error);

/* Classes or targets. A few bytes of a file can ask for any number, and each costs memory. */
#define BOOSTER_TARGET_LIMIT 65536

/* Zeroes the padding too, since the graph compares predictors by their bytes. */
void booster_start(struct predictor *predictor);

/* Makes the model's graph: one node, which scores rows of `feature_count` with the predictor. */
void booster_build_graph(struct model *model, const struct predictor *predictor,
                         ringside_type input_type, size_t feature_count);

/* Adds `value` to the metadata, and releases it. NULL stands for a failed allocation. */
int booster_add_metadata(struct model *model, const char *key, json_t *value, struct error *error);
