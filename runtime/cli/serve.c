#include "backends/hosted/process.h"
#include "backends/libraries.h"
#include "base/files/path.h"
#include "cli/commands.h"
#include "cli/model_argument.h"
#include "engine/kernels/isa.h"
#include "service/service.h"
#include "settings/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct option_spec serve_flags[] = {
    {"config", "FILE", "an INI file of [runtime], [stream NAME] and [model NAME]", false},
    {"take-over", NULL, "replace the runtime on the socket, and keep its clients", false},
    {0},
};

static int apply_runtime_flags(const struct arguments *arguments, struct settings *settings,
                               struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < arguments->flag_count && status == 0; i++) {
        const struct flag *flag = &arguments->flags[i];
        if (flag->table == runtime_option_specs)
            status = settings_set(settings, flag->spec->key, flag->value, error);
    }
    return flag_checked(status, error);
}

static int apply_model_flags(const struct arguments *arguments, struct model_settings *model,
                             struct error *error)
{
    struct model_options restated = {0};
    const char *check_dir = flag_value(arguments, "check");
    int status = flag_model_options(arguments, &restated, error);
    if (status == 0)
        status = model_options_merge(&model->options, &restated, error);
    if (status == 0 && check_dir)
        status = model_settings_set(model, "check", check_dir, error);
    model_options_free(&restated);
    return status;
}

static bool named_earlier(const struct arguments *arguments, size_t index, const char *name)
{
    struct model_argument other;
    for (size_t i = 0; i < index; i++)
        if (parse_model_argument(arguments->operands[i], &other, NULL) == 0 &&
            strcmp(other.name, name) == 0)
            return true;
    return false;
}

/* NAME=FILE gives a configured model another file, and leaves its options. */
static int add_model(const struct arguments *arguments, size_t index, struct settings *settings,
                     struct error *error)
{
    struct model_argument given;
    int status = parse_model_argument(arguments->operands[index], &given, error);
    if (status < 0)
        return status;
    const char *suffix = strrchr(given.path, '.');
    if (suffix && strcasecmp(suffix, ".ini") == 0)
        return fail(error, WRONG_USAGE, "%s is no model; give a configuration as --config %s",
                    given.path, given.path);
    struct model_settings *model = settings_find_model(settings, given.name);
    if (model && (!given.is_named || named_earlier(arguments, index, given.name)))
        return fail(error, -EEXIST,
                    "both %s and %s would be named \"%s\"; give one another name with NAME=FILE",
                    model->path, given.path, given.name);
    if (!model && (status = settings_add_model(settings, given.name, &model, error)) < 0)
        return status;
    status = model_settings_set(model, "file", given.path, error);
    return status < 0 ? status : apply_model_flags(arguments, model, error);
}

static int refuse_unused_model_flags(const struct arguments *arguments, struct error *error)
{
    for (size_t i = 0; i < arguments->flag_count; i++) {
        const struct flag *flag = &arguments->flags[i];
        if (flag->table == model_option_specs || flag->table == check_option_specs)
            return fail(error, WRONG_USAGE,
                        "--%s is for a model, but none is named; add its file, or give the option "
                        "to \"ringside load\"",
                        flag->spec->key);
    }
    return 0;
}

static int gather_settings(const void *context, struct settings *settings, struct error *error)
{
    const struct arguments *arguments = context;
    const char *config = flag_value(arguments, "config");
    int status = config ? config_read(config, settings, error) : 0;
    if (status == 0)
        status = apply_runtime_flags(arguments, settings, error);
    for (size_t i = 0; i < arguments->operand_count && status == 0; i++)
        status = add_model(arguments, i, settings, error);
    if (status < 0 || arguments->operand_count)
        return status;
    for (size_t i = 0; i < settings->model_count && status == 0; i++)
        status = apply_model_flags(arguments, &settings->models[i], error);
    return settings->model_count ? status : refuse_unused_model_flags(arguments, error);
}

static int add_command_line(char **command, const char *kind, const char *name, const char *path,
                            struct error *error)
{
    struct path_text absolute;
    int status = path_make_absolute(path, &absolute, error);
    char *longer;
    if (status < 0)
        return status;
    if (asprintf(&longer, "%s%s %s%s%s\n", *command ? *command : "", kind, name, *name ? "=" : "",
                 absolute.text) < 0)
        return fail_memory(error);
    free(*command);
    *command = longer;
    return 0;
}

/* The operand's model whose name comes next after `after`, or NULL. */
static const struct model_settings *next_by_name(const struct arguments *arguments,
                                                 const struct settings *settings, const char *after)
{
    const struct model_settings *next = NULL;
    struct model_argument given;
    for (size_t i = 0; i < arguments->operand_count; i++)
        if (parse_model_argument(arguments->operands[i], &given, NULL) == 0 &&
            strcmp(given.name, after) > 0 && (!next || strcmp(given.name, next->name) < 0))
            next = settings_find_model(settings, given.name);
    return next;
}

/* Two commands are the same if they name the same socket, configuration and files, in any order and
 * from any folder. Their other options can differ. */
static int name_command(const struct arguments *arguments, struct settings *settings,
                        struct error *error)
{
    const char *socket = settings->socket ? settings->socket : secure_getenv("RINGSIDE_SOCKET");
    const char *config = flag_value(arguments, "config");
    int status = 0;
    /* Where the default socket lies differs between logins and reboots, so that must not count. */
    if (socket && *socket)
        status = add_command_line(&settings->command, "socket", "", socket, error);
    else if (!(settings->command = strdup("default socket\n")))
        status = fail_memory(error);
    if (status == 0 && config)
        status = add_command_line(&settings->command, "config", "", config, error);
    for (const struct model_settings *model = next_by_name(arguments, settings, "");
         model && status == 0; model = next_by_name(arguments, settings, model->name))
        status = add_command_line(&settings->command, "model", model->name, model->path, error);
    return status;
}

static int serve(const struct arguments *arguments, struct error *error)
{
    struct settings settings;
    settings_init(&settings);
    int status = gather_settings(arguments, &settings, error);
    settings.takes_over = flag_is_on(arguments, "take-over");
    if (status == 0 && !settings.state_dir && !settings.saves_nothing)
        status = name_command(arguments, &settings, error);
    if (status == 0)
        status = isa_check(error);
    if (status == 0)
        status = libraries_configure(settings.onnxruntime, settings.libtorch, error);
    children_enable((struct child_settings){settings.onnxruntime, settings.libtorch, settings.mlock,
                                            settings.load_timeout_ns});
    if (status == 0)
        status =
            service_run(&settings, (struct settings_reader){gather_settings, arguments}, error);
    settings_free(&settings);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "[[NAME=]FILE]...",
    .summary = "start the runtime, and serve models until SIGTERM",
    .details = "A model's name defaults to its file's stem. Options win over the configuration.\n"
               "Model options apply to the files named here, or, if there are none, to every\n"
               "model of the configuration. SIGHUP reads the configuration and the files again.\n"
               "Changes are saved, so the same command run again serves what was last published.\n"
               "SIGUSR2 runs this command again with --take-over, for an upgrade.",
    .max_operands = ANY_NUMBER,
    .flags = {serve_flags, runtime_option_specs, check_option_specs, model_option_specs},
    .has_no_report = true,
    .run = serve,
};
