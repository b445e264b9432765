/* What `serve` is told, from its arguments and its configuration file. Both use the same keys. */
#pragma once

#include "base/log.h"
#include "container/options.h"
#include "sched/topology.h"
#include "settings/names.h"
#include "settings/stream_settings.h"

#include <sys/types.h>

#define NO_STATE_DIR "none"
#define NO_GROUP ((gid_t)-1)

struct model_settings {
    char *name;
    char *path;
    char *check_dir; /* or NULL */
    struct model_options options;
};

/* Each field's key is its name with hyphens and without a unit, except as noted. */
struct settings {
    char *socket;       /* NULL: the default path */
    mode_t socket_mode; /* 0: 0600, or 0660 with a group */
    gid_t socket_group;
    gid_t admin_group;
    cpu_set_t cpus; /* a stream on each; empty: one on any CPU, unless streams are declared */
    ringside_wait_mode wait;
    int64_t poll_time_ns; /* how long an adaptive worker polls before it sleeps; 2 ms */
    bool memfd;           /* shm = posix|memfd */
    bool mlock;
    bool stats;                 /* true */
    enum log_level log_level;   /* info */
    char *state_dir;            /* NULL: the default folder, or none */
    bool saves_nothing;         /* state-dir = none */
    int64_t drain_timeout_ns;   /* 5 s */
    int64_t load_timeout_ns;    /* 10 min; 0: never */
    int64_t replan_interval_ns; /* 1 s; 0: never */
    int64_t max_user_clients;   /* for each user: 1024 */
    int64_t max_user_channels;  /* 4096 */
    int64_t max_user_memory;    /* of rings, states and arenas, as in 512MiB; 8 GiB */
    char *onnxruntime;          /* where that library is, or NULL */
    char *libtorch;
    int64_t record_size;  /* for each worker: 8 MiB; 0 for no recorder */
    char *record_dir;     /* or NULL */
    int64_t record_limit; /* for that folder: 1 GiB */

    bool takes_over; /* from the command line alone */

    /* Names the default state folder: a line for each path that `serve` was given. NULL for none.
     */
    char *command;

    struct stream_settings *streams;
    size_t stream_count;
    struct model_settings *models;
    size_t model_count;
    bool config_is_empty; /* there is a configuration file, and it has no section */
};

extern const struct option_spec runtime_option_specs[];
extern const struct option_spec file_option_specs[];  /* a model's "file" */
extern const struct option_spec check_option_specs[]; /* and its "check" */

void settings_init(struct settings *settings);
void settings_free(struct settings *settings);
int settings_set(struct settings *settings, const char *key, const char *value,
                 struct error *error);

/* Whether runtime_option_specs[key] can go from its value in one to that in the other without a
 * restart. */
bool settings_agree(const struct settings *a, const struct settings *b, size_t key);

/* Each appends one with defaults, which moves with the next. They refuse a bad or taken name. */
int settings_add_stream(struct settings *settings, const char *name,
                        struct stream_settings **stream, struct error *error);
int settings_add_model(struct settings *settings, const char *name, struct model_settings **model,
                       struct error *error);
struct stream_settings *settings_find_stream(const struct settings *settings, const char *name);
struct model_settings *settings_find_model(const struct settings *settings, const char *name);

/* Keys: file, check, and the model options. */
int model_settings_set(struct model_settings *model, const char *key, const char *value,
                       struct error *error);
