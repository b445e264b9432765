/* The runtime's own copy of a model file and of the files that it names. */
#pragma once

#include "container/generation.h"

#include <jansson.h>

/* Returns a descriptor or a negative errno value. */
typedef int file_opener(void *context, const char *name);

struct external_file {
    struct external_file *next; /* in the order in which the model asked */
    struct bytes contents;
    char name[];
};

struct model_files {
    const char *name; /* as the user knows it; NULL for the runtime's own saved copy */
    struct bytes contents;
    struct external_file *externals;
    file_opener *open_external; /* NULL if there are none to open */
    void *context;
    size_t size_limit; /* for them all together */
    size_t size;       /* so far */
};

/* Reads the contents: a model, or weights. -ENOSPC beyond the options' size-limit. */
int model_files_copy(struct model_files *files, int fd, const struct model_options *options,
                     struct error *error);

/* The same for a file on this process's own file system. `path` must outlast `files`. */
int model_files_read(const char *path, const struct model_options *options,
                     struct model_files *files, struct error *error);

struct model_source model_files_source(struct model_files *files);

/* Chooses a backend and compiles the model. */
int model_files_load(struct model_files *files, const struct model_options *options,
                     const struct blob_home *home, struct generation **generation,
                     struct error *error);

/* The same for a model that no other process will see. It also frees the files, and then folds.
 * Release `*generation` after a failure too. */
int model_files_load_here(struct model_files *files, const struct model_options *options,
                          struct generation **generation, struct error *error);

/* Of the model file followed by the external files read so far. */
struct digest model_files_digest(const struct model_files *files);

/* The names of the external files read so far, as a JSON list; NULL if memory runs out. */
json_t *model_files_external_names(const struct model_files *files);

/* Whether the model file and the external files of these `names` have this digest, which shows
 * without compiling. No external file may have been read, and none stays read. */
bool model_files_match(struct model_files *files, const json_t *names, const char *digest);

void model_files_free(struct model_files *files);
