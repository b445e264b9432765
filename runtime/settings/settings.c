#include "settings/settings.h"

#include "backends/libraries.h"
#include "base/checked.h"
#include "base/sizes.h"
#include "base/text.h"
#include "shm/clock.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MIN_RECORD_SIZE (MIB / 4)
#define MAX_RECORD_SIZE (16 * GIB)

enum runtime_key {
    KEY_SOCKET,
    KEY_SOCKET_MODE,
    KEY_SOCKET_GROUP,
    KEY_ADMIN_GROUP,
    KEY_CPUS,
    KEY_WAIT,
    KEY_POLL_TIME,
    KEY_SHM,
    KEY_MLOCK,
    KEY_STATS,
    KEY_LOG_LEVEL,
    KEY_STATE_DIR,
    KEY_DRAIN_TIMEOUT,
    KEY_LOAD_TIMEOUT,
    KEY_REPLAN_INTERVAL,
    KEY_MAX_USER_CLIENTS,
    KEY_MAX_USER_CHANNELS,
    KEY_MAX_USER_MEMORY,
    KEY_RECORD_SIZE,
    KEY_RECORD_DIR,
    KEY_RECORD_LIMIT,
    KEY_ONNXRUNTIME,
    KEY_LIBTORCH,
};

const struct option_spec runtime_option_specs[] = {
    [KEY_SOCKET] = {"socket", "PATH", "where clients connect", false},
    [KEY_SOCKET_MODE] = {"socket-mode", "MODE", "who can connect (0600, or 0660 with a group)",
                         false},
    [KEY_SOCKET_GROUP] = {"socket-group", "GROUP", "the socket's group", false},
    [KEY_ADMIN_GROUP] = {"admin-group", "GROUP", "who else can load models and change weights",
                         false},
    [KEY_CPUS] = {"cpus", "LIST", "run a worker on each, as in 2 or 2,4-7", false},
    [KEY_WAIT] = {"wait", "MODE", "how workers idle: adaptive (default), spin or sleep", false},
    [KEY_POLL_TIME] = {"poll-time", "TIME", "how long an adaptive worker polls (2ms)", false},
    [KEY_SHM] = {"shm", "posix|memfd", "the kind of shared memory (posix)", false},
    [KEY_MLOCK] = {"mlock", NULL, "lock the runtime's memory", false},
    [KEY_STATS] = {"stats", "on|off", "keep the statistics page (on)", false},
    [KEY_LOG_LEVEL] = {"log-level", "LEVEL", "error, warning, info (default) or debug", false},
    [KEY_STATE_DIR] = {"state-dir", "DIR", "where changes are saved, or none ($XDG_STATE_HOME)",
                       false},
    [KEY_DRAIN_TIMEOUT] = {"drain-timeout", "TIME", "how long SIGTERM waits for requests (5s)",
                           false},
    [KEY_LOAD_TIMEOUT] = {"load-timeout", "TIME",
                          "after this foreign code's load is ended (10min; 0: never)", false},
    [KEY_REPLAN_INTERVAL] = {"replan-interval", "TIME", "how often arenas can grow (1s; 0: never)",
                             false},
    [KEY_MAX_USER_CLIENTS] = {"max-user-clients", "N", "connections for each user (1024)", false},
    [KEY_MAX_USER_CHANNELS] = {"max-user-channels", "N", "channels for each user (4096)", false},
    [KEY_MAX_USER_MEMORY] = {"max-user-memory", "SIZE",
                             "rings, states and arenas for each user (8GiB)", false},
    [KEY_RECORD_SIZE] = {"record-size", "SIZE", "each worker's latest requests (8MiB; 0: none)",
                         false},
    [KEY_RECORD_DIR] = {"record-dir", "DIR", "record all requests into files there", false},
    [KEY_RECORD_LIMIT] = {"record-limit", "SIZE", "the oldest of those go beyond this (1GiB)",
                          false},
    [KEY_ONNXRUNTIME] = {ONNXRUNTIME_OPTION},
    [KEY_LIBTORCH] = {LIBTORCH_OPTION},
    {0},
};

const struct option_spec file_option_specs[] = {
    {"file", "FILE", "the model", false},
    {0},
};

const struct option_spec check_option_specs[] = {
    {"check", "PATH", "first reproduce this recording, or folder of .npy files", false},
    {0},
};

void settings_init(struct settings *settings)
{
    *settings = (struct settings){
        .socket_group = NO_GROUP,
        .admin_group = NO_GROUP,
        .wait = RINGSIDE_WAIT_ADAPTIVE,
        .poll_time_ns = 2 * MILLISECOND,
        .stats = true,
        .log_level = LOG_LEVEL_INFO,
        .drain_timeout_ns = 5 * SECOND,
        .load_timeout_ns = 600 * SECOND,
        .replan_interval_ns = SECOND,
        .record_size = 8 * MIB,
        .record_limit = GIB,
        .max_user_clients = 1024,
        .max_user_channels = 4096,
        .max_user_memory = INT64_C(8) << 30,
    };
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < settings->stream_count; i++)
        free(settings->streams[i].name);
    for (size_t i = 0; i < settings->model_count; i++) {
        free(settings->models[i].name);
        free(settings->models[i].path);
        free(settings->models[i].check_dir);
        model_options_free(&settings->models[i].options);
    }
    free(settings->streams);
    free(settings->models);
    free(settings->socket);
    free(settings->state_dir);
    free(settings->command);
    free(settings->onnxruntime);
    free(settings->libtorch);
    free(settings->record_dir);
    settings_init(settings);
}

/* An empty path means none. */
static int set_path(char **path, const char *text, struct error *error)
{
    char *copy = *text ? strdup(text) : NULL;
    if (*text && !copy)
        return fail_memory(error);
    free(*path);
    *path = copy;
    return 0;
}

static int parse_mode(const char *text, mode_t *mode, struct error *error)
{
    char *end;
    long bits = strtol(text, &end, 8);
    if (*end || bits <= 0 || bits > 0777)
        return fail(error, -EINVAL, "\"%s\" is not an octal mode such as 0600 or 0660", text);
    *mode = (mode_t)bits;
    return 0;
}

static int parse_group(const char *text, gid_t *id, struct error *error)
{
    const struct group *group = getgrnam(text);
    int64_t number = group ? group->gr_gid : NO_GROUP;
    if (*text && !group && parse_integer(text, 0, NO_GROUP - 1, &number, NULL) < 0)
        return fail(error, -EINVAL, "there is no group \"%s\"; create it, or give its number",
                    text);
    *id = (gid_t)number;
    return 0;
}

static int parse_memory_kind(const char *text, bool *memfd, struct error *error)
{
    static const char *const kinds[] = {"posix", "memfd", NULL};
    int index;
    int status = parse_choice(text, kinds, &index, error);
    if (status == 0)
        *memfd = index == 1;
    return status;
}

static int parse_log_level(const char *text, enum log_level *level, struct error *error)
{
    static const char *const levels[] = {"error", "warning", "info", "debug", NULL};
    int index;
    int status = parse_choice(text, levels, &index, error);
    if (status == 0)
        *level = (enum log_level)index;
    return status;
}

static int parse_record_size(const char *text, int64_t *bytes, struct error *error)
{
    int64_t size = 0;
    int status = strcmp(text, "0") == 0 ? 0 : parse_size(text, &size, error);
    if (status == 0 && size && (size < (int64_t)MIN_RECORD_SIZE || size > (int64_t)MAX_RECORD_SIZE))
        return fail(error, -EINVAL, "\"%s\" is neither 0 nor from %s to %s", text,
                    size_text(MIN_RECORD_SIZE).text, size_text(MAX_RECORD_SIZE).text);
    if (status == 0)
        *bytes = size;
    return status;
}

static int set_runtime_key(struct settings *settings, enum runtime_key key, const char *value,
                           struct error *error)
{
    switch (key) {
    case KEY_SOCKET:
        return set_path(&settings->socket, value, error);
    case KEY_SOCKET_MODE:
        return parse_mode(value, &settings->socket_mode, error);
    case KEY_SOCKET_GROUP:
        return parse_group(value, &settings->socket_group, error);
    case KEY_ADMIN_GROUP:
        return parse_group(value, &settings->admin_group, error);
    case KEY_CPUS:
        return parse_cpu_list(value, &settings->cpus, error);
    case KEY_WAIT:
        return parse_wait_mode(value, &settings->wait, error);
    case KEY_POLL_TIME:
        return parse_duration(value, &settings->poll_time_ns, error);
    case KEY_SHM:
        return parse_memory_kind(value, &settings->memfd, error);
    case KEY_MLOCK:
        return parse_boolean(value, &settings->mlock, error);
    case KEY_STATS:
        return parse_boolean(value, &settings->stats, error);
    case KEY_LOG_LEVEL:
        return parse_log_level(value, &settings->log_level, error);
    case KEY_STATE_DIR:
        settings->saves_nothing = strcasecmp(value, NO_STATE_DIR) == 0;
        return set_path(&settings->state_dir, settings->saves_nothing ? "" : value, error);
    case KEY_RECORD_SIZE:
        return parse_record_size(value, &settings->record_size, error);
    case KEY_RECORD_DIR:
        return set_path(&settings->record_dir, value, error);
    case KEY_RECORD_LIMIT:
        return parse_size(value, &settings->record_limit, error);
    case KEY_ONNXRUNTIME:
        return set_path(&settings->onnxruntime, value, error);
    case KEY_LIBTORCH:
        return set_path(&settings->libtorch, value, error);
    case KEY_DRAIN_TIMEOUT:
        return parse_duration(value, &settings->drain_timeout_ns, error);
    case KEY_LOAD_TIMEOUT:
        return parse_duration(value, &settings->load_timeout_ns, error);
    case KEY_REPLAN_INTERVAL:
        return parse_duration(value, &settings->replan_interval_ns, error);
    case KEY_MAX_USER_CLIENTS:
        return parse_integer(value, 1, INT32_MAX, &settings->max_user_clients, error);
    case KEY_MAX_USER_CHANNELS:
        return parse_integer(value, 1, INT32_MAX, &settings->max_user_channels, error);
    case KEY_MAX_USER_MEMORY:
        return parse_size(value, &settings->max_user_memory, error);
    }
    return 0;
}

int settings_set(struct settings *settings, const char *key, const char *value, struct error *error)
{
    size_t index;
    int status = option_find(runtime_option_specs, key, &index, error);
    if (status < 0)
        return status;
    status = set_runtime_key(settings, (enum runtime_key)index, value, error);
    return status < 0 ? fail_within(error, status, "%s", runtime_option_specs[index].key) : 0;
}

static bool same_path(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool settings_agree(const struct settings *a, const struct settings *b, size_t key)
{
    const bool agreements[] = {
        [KEY_SOCKET] = same_path(a->socket, b->socket),
        [KEY_SOCKET_MODE] = a->socket_mode == b->socket_mode,
        [KEY_SOCKET_GROUP] = a->socket_group == b->socket_group,
        [KEY_ADMIN_GROUP] = a->admin_group == b->admin_group,
        [KEY_CPUS] = CPU_EQUAL(&a->cpus, &b->cpus),
        [KEY_WAIT] = a->wait == b->wait,
        [KEY_POLL_TIME] = a->poll_time_ns == b->poll_time_ns,
        [KEY_SHM] = a->memfd == b->memfd,
        [KEY_MLOCK] = a->mlock == b->mlock,
        [KEY_STATS] = a->stats == b->stats,
        [KEY_LOG_LEVEL] = true, /* a reload applies it */
        [KEY_STATE_DIR] =
            same_path(a->state_dir, b->state_dir) && a->saves_nothing == b->saves_nothing,
        [KEY_DRAIN_TIMEOUT] = a->drain_timeout_ns == b->drain_timeout_ns,
        [KEY_LOAD_TIMEOUT] = a->load_timeout_ns == b->load_timeout_ns,
        [KEY_REPLAN_INTERVAL] = a->replan_interval_ns == b->replan_interval_ns,
        [KEY_MAX_USER_CLIENTS] = a->max_user_clients == b->max_user_clients,
        [KEY_MAX_USER_CHANNELS] = a->max_user_channels == b->max_user_channels,
        [KEY_MAX_USER_MEMORY] = a->max_user_memory == b->max_user_memory,
        [KEY_RECORD_SIZE] = a->record_size == b->record_size,
        [KEY_RECORD_DIR] = same_path(a->record_dir, b->record_dir),
        [KEY_RECORD_LIMIT] = a->record_limit == b->record_limit,
        [KEY_ONNXRUNTIME] = same_path(a->onnxruntime, b->onnxruntime),
        [KEY_LIBTORCH] = same_path(a->libtorch, b->libtorch),
    };
    _Static_assert(COUNT_OF(agreements) == COUNT_OF(runtime_option_specs) - 1, "each key has one");
    return agreements[key];
}

int model_settings_set(struct model_settings *model, const char *key, const char *value,
                       struct error *error)
{
    size_t index;
    if (option_find(file_option_specs, key, &index, NULL) == 0)
        return set_path(&model->path, value, error);
    if (option_find(check_option_specs, key, &index, NULL) == 0)
        return set_path(&model->check_dir, value, error);
    return model_options_set(&model->options, key, value, error);
}

struct stream_settings *settings_find_stream(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->stream_count; i++)
        if (strcmp(settings->streams[i].name, name) == 0)
            return &settings->streams[i];
    return NULL;
}

int settings_add_stream(struct settings *settings, const char *name,
                        struct stream_settings **stream, struct error *error)
{
    if (check_stream_name(name, error) < 0)
        return -EINVAL;
    if (settings_find_stream(settings, name))
        return fail(error, -EEXIST, "two streams are named \"%s\"; rename one", name);
    struct stream_settings *streams =
        reallocarray(settings->streams, settings->stream_count + 1, sizeof *streams);
    if (!streams)
        return fail_memory(error);
    settings->streams = streams;
    *stream = &streams[settings->stream_count++];
    stream_settings_init(*stream);
    (*stream)->name = strdup(name);
    return (*stream)->name ? 0 : fail_memory(error);
}

struct model_settings *settings_find_model(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->model_count; i++)
        if (strcmp(settings->models[i].name, name) == 0)
            return &settings->models[i];
    return NULL;
}

int settings_add_model(struct settings *settings, const char *name, struct model_settings **model,
                       struct error *error)
{
    if (check_model_name(name, error) < 0)
        return -EINVAL;
    if (settings_find_model(settings, name))
        return fail(error, -EEXIST, "two models are named \"%s\"", name);
    struct model_settings *models =
        reallocarray(settings->models, settings->model_count + 1, sizeof *models);
    if (!models)
        return fail_memory(error);
    settings->models = models;
    *model = &models[settings->model_count++];
    **model = (struct model_settings){.name = strdup(name)};
    return (*model)->name ? 0 : fail_memory(error);
}
