/* A new generation of the same program from named tensors, and the way back to them. */
#pragma once

#include "base/tensors.h"
#include "container/generation.h"

struct weight_update {
    const struct tensor_list *tensors;
    bool partial;      /* trained weights can be left out too */
    bool skip_unknown; /* for saved state, which an engine that kept more constants may have written
                        */

    /* If set, the tensors lie in this mapping and stay there; the generation takes it over. */
    struct segment *borrowed;
};

/* What the update leaves out comes from `base`. Everything is checked: names, completeness, types
 * and shapes. */
int weights_apply(const struct generation *base, const struct weight_update *update,
                  const struct blob_home *home, struct generation **generation,
                  struct error *error);

/* Fails with -EDOM for NaN in a weight, unless `served` has NaN in that weight too. */
int weights_refuse_nan(const struct generation *generation, const struct generation *served,
                       struct error *error);

/* Appends each constant that an update can change, pointing into the generation. */
int weights_list(const struct generation *generation, struct tensor_list *tensors,
                 struct error *error);
