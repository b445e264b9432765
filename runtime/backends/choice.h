/* Which backends get to try a model. */
#pragma once

#include "container/compiled.h"

/* From the file's contents and the `backend` and `device` options. Fails for a file that is no
 * model, and for a backend or device that cannot run it. */
int backends_choose(const struct model_source *source, const struct model_options *options,
                    struct backend_choice *choice, struct error *error);
