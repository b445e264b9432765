/* The two halves of a reload. They run on the I/O pool. */
#pragma once

#include "service/settings.h"

#include <jansson.h>
#include <ringside/admin.h>

struct reload {
    struct settings fresh;
    const struct settings *at_start;
    const struct topology *topology;
    ringside_client *client;
    json_t *served;  /* the runtime's report, from before any change */
    json_t *applied; /* see struct reloader */
    json_t *wanted;  /* the same for `fresh`, from reload_try_models() */
};

/* An entry of `applied`; NULL when out of memory. */
json_t *reload_record(const char *digest, const struct model_options *options);

/* The entry of that name among the served "models" or "streams", or NULL. */
const json_t *reload_find_served(const struct reload *reload, const char *kind, const char *name);

int reload_try_streams(const struct reload *reload, struct error *error);
int reload_try_models(struct reload *reload, struct error *error);

int reload_apply_streams(const struct reload *reload, struct error *error);
int reload_apply_models(struct reload *reload, struct error *error);
