#include "base/json.h"
#include "cli/commands.h"
#include "cli/inspect/checkpoint.h"
#include "cli/inspect/state_hints.h"
#include "cli/local_file.h"
#include "cli/model_text.h"
#include "cli/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHOWN_CONSTANTS 24
#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=,+@%"

static bool needs_quotes(const char *name)
{
    return name[strspn(name, SHELL_SAFE)] != '\0';
}

/* For between a shell's single quotes. NULL when out of memory. */
static char *escape_quotes(const char *name)
{
    static const char quote[] = "'\\''";
    char *escaped = calloc(strlen(name) + 1, strlen(quote));
    for (char *end = escaped; end && *name; name++)
        end = *name == '\'' ? stpcpy(end, quote) : mempcpy(end, name, 1);
    return escaped;
}

/* Ready to paste into a shell. */
static int print_suggestion(const json_t *pair, struct error *error)
{
    char *input = escape_quotes(member_text(pair, "input"));
    char *output = escape_quotes(member_text(pair, "output"));
    int status = input && output ? 0 : fail_memory(error);
    if (status == 0) {
        const char *quote = needs_quotes(input) || needs_quotes(output) ? "'" : "";
        print_line("  --state %s%s=%s%s", quote, input, output, quote);
    }
    free(input);
    free(output);
    return status;
}

static int print_suggestions(const json_t *pairs, struct error *error)
{
    if (json_array_size(pairs))
        puts("\nLikely states, which the runtime can keep for each channel:");
    int status = 0;
    for (size_t i = 0; i < json_array_size(pairs) && status == 0; i++)
        status = print_suggestion(json_array_get(pairs, i), error);
    return status;
}

/* The windows that cut the only long axis of a flat input into single numbers. */
static json_t *suggest_histories(const json_t *windows)
{
    json_t *names = json_array();
    size_t i;
    const json_t *window;
    json_array_foreach (windows, i, window) {
        const json_t *dims = json_object_get(window, "shape");
        size_t rank = json_array_size(dims);
        bool is_flat = rank <= 2 && (size_t)member_number(window, "axis") + 1 == rank &&
                       (rank == 1 || json_integer_value(json_array_get(dims, 0)) == 1);
        if (is_flat && !json_object_get(window, "frames"))
            names = json_append(names, json_incref(json_object_get(window, "input")));
    }
    return names;
}

static int print_history_hints(const json_t *names, struct error *error)
{
    if (json_array_size(names))
        puts("\nWith --window, clients send one number a tick. If the input is stacked frames, "
             "use:");
    for (size_t i = 0; i < json_array_size(names); i++) {
        char *input = escape_quotes(json_string_value(json_array_get(names, i)));
        if (!input)
            return fail_memory(error);
        const char *quote = needs_quotes(input) ? "'" : "";
        print_line("  --history %s%s%s=FRAMES", quote, input, quote);
        free(input);
    }
    return 0;
}

static int print_inspection(const json_t *model, struct error *error)
{
    const char *reason = member_text(model, "backend_reason");
    print_line("File:     %s", member_text(model, "file"));
    print_line("Digest:   %s", member_text(model, "digest"));
    print_line("Backend:  %s, on %s%s%s", member_text(model, "backend"),
               member_text(model, "device"), *reason ? ": " : "", reason);
    print_narrowing(model);
    int status = print_signature(model, error);
    if (status == 0)
        status = print_suggestions(json_object_get(model, "suggested_states"), error);
    if (status == 0)
        status = print_history_hints(json_object_get(model, "suggested_histories"), error);
    if (status == 0)
        status = print_metadata(model, error);
    return status < 0 ? status : print_constants(model, MAX_SHOWN_CONSTANTS, error);
}

static int inspect(const struct arguments *arguments, struct error *error)
{
    const char *path = arguments->operands[0];
    int status = inspect_checkpoint(arguments, path, error);
    if (status != NO_CHECKPOINT)
        return status;
    struct local_model *model;
    status = open_local_file(arguments, path, &model, error);
    if (status < 0)
        return status;
    json_t *report = json_put(local_model_report(model), "file", json_text(path));
    local_model_close(model);
    report = json_put(report, "suggested_histories",
                      suggest_histories(json_object_get(report, "windows")));
    json_t *pairs =
        suggest_states(json_object_get(report, "inputs"), json_object_get(report, "outputs"));
    return print_report(arguments, json_put(report, "suggested_states", pairs), print_inspection,
                        error);
}

const struct command inspect_command = {
    .name = "inspect",
    .operands = "FILE",
    .summary = "show a model's inputs, outputs, contract, metadata and constants",
    .details = "It needs no runtime. With --state, --window or --history, it shows what\n"
               "clients would see.\n"
               "Given safetensors, an .npz or a state_dict, it lists the tensors.",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {library_flags, model_option_specs},
    .run = inspect,
};
