/* One model in the state folder. A change adds its files, and then commits by replacing the model's
 * manifest; a crash before that leaves the old one, whole. With no state folder, each call does
 * nothing. All of this runs on the I/O pool. */
#pragma once

#include "container/container.h"
#include "service/model_files.h"
#include "service/store.h"

#include <jansson.h>

struct saved_model {
    const struct store *store;
    const char *name;
    json_t *manifest;   /* as on the disk; NULL if there is none */
    bool is_unreadable; /* there is one, but it is damaged: keep every file */
    json_t *staged;     /* the staged generation's record, which does not survive a restart */

    /* Of the change under way. */
    json_t *fresh;
    json_t *files_read;
};

/* Copies a new generation's model files. `path` is where they were read, or NULL. */
int saved_model_add_files(struct saved_model *saved, const struct generation *generation,
                          const struct model_files *files, const char *path, struct error *error);

/* Writes the weights of a new generation that has the program of `base`. */
int saved_model_add_weights(struct saved_model *saved, const struct generation *generation,
                            const struct generation *base, struct error *error);

/* Durable when it returns. Prunes the files that are no longer needed. */
int saved_model_commit(struct saved_model *saved, const struct lineup *lineup, uint64_t last_number,
                       struct error *error);

/* Removes what a failed change added. */
void saved_model_abandon(struct saved_model *saved);

void saved_model_free(struct saved_model *saved);

/* At start ------------------------------------------------------------------------------------ */

/* Leaves `manifest` NULL for a model that was never saved. */
int saved_model_read(struct saved_model *saved, uint64_t *last_number, struct error *error);

/* `role` is "active" or "previous". */
bool saved_model_has(const struct saved_model *saved, const char *role);

/* The saved options of that generation, under the `given` ones. */
int saved_model_options(const struct saved_model *saved, const char *role,
                        const struct model_options *given, struct model_options *options,
                        struct error *error);

int saved_model_restore(const struct saved_model *saved, const char *role,
                        const struct model_options *given, const struct blob_home *home,
                        struct generation **generation, struct error *error);

/* Whether a file named at start is as it was when the runtime last read it. Either way, the next
 * commit records it as read. */
bool saved_model_knows_file(struct saved_model *saved, const char *path,
                            const struct digest *digest);
