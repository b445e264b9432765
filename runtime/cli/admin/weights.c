#include "base/json.h"
#include "cli/admin/change.h"
#include "cli/admin/weights_text.h"
#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/model_argument.h"
#include "cli/output.h"
#include "settings/settings.h"

#include <stdlib.h>
#include <string.h>

typedef int source_call(ringside_client *client, const char *model, const ringside_source *source,
                        const ringside_change_options *options, ringside_change *change);
typedef int step_call(ringside_client *client, const char *model,
                      const ringside_change_options *options, ringside_change *change);

static const struct option_spec partial_flags[] = {
    {"partial", NULL, "take what the file leaves out from the active generation", false},
    {0},
};

static const struct option_spec on_swap_flags[] = {
    {"on-swap", "keep|reset", "what this change does to states (default: the model's)", false},
    {0},
};

static const struct option_spec generation_flags[] = {
    {"generation", "N", "refuse unless this is the generation concerned", false},
    {0},
};

static const struct option_spec export_flags[] = {
    {"staged", NULL, "export the staged generation instead", false},
    {0},
};

static const json_t *generation_in_role(const json_t *model, const char *role)
{
    size_t i;
    const json_t *generation;
    json_array_foreach (json_object_get(model, "generations"), i, generation)
        if (strcmp(member_text(generation, "role"), role) == 0)
            return generation;
    return NULL;
}

/* The models that were updated together with the generation in `role`, as {model: generation}, and
 * the active generation's number. NULL if there are none, or the report cannot be had. */
static json_t *fetch_together(ringside_client *client, const char *model, const char *role,
                              uint64_t *active)
{
    json_t *report;
    if (fetch_report(client, model, &report, NULL) < 0)
        return NULL;
    json_t *together = json_object_get(generation_in_role(report, role), "together");
    together = json_is_object(together) ? json_incref(together) : NULL;
    *active = (uint64_t)member_number(report, "generation");
    json_decref(report);
    return together;
}

/* Adds the models that a swap or a rollback took along, whose shared generations are now in `role`.
 * The change has happened, so a report that cannot be had is no failure. */
static json_t *add_partners(ringside_client *client, const char *model, const char *role,
                            json_t *report)
{
    ringside_change change = {0};
    json_t *together = fetch_together(client, model, role, &change.generation);
    json_t *partners = together ? json_array() : NULL;
    const char *name;
    json_t *number;
    json_object_foreach (together, name, number) {
        json_t *theirs =
            strcmp(name, model) ? fetch_together(client, name, role, &change.generation) : NULL;
        if (json_equal(theirs, together))
            json_array_append_new(partners, change_report(name, "active", &change));
        json_decref(theirs);
    }
    json_decref(together);
    return partners ? json_put(report, "with", partners) : report;
}

/* One call does it for them all, so further names must be the first one's partners. */
static int check_further_names(ringside_client *client, const struct arguments *arguments,
                               const char *role, struct error *error)
{
    const char *const *names = arguments->operands;
    uint64_t unused;
    int status = 0;
    for (size_t i = 1; i < arguments->operand_count && status == 0; i++) {
        json_t *first = fetch_together(client, names[0], role, &unused);
        json_t *other = fetch_together(client, names[i], role, &unused);
        if (!json_equal(first, other))
            status = fail(error, -EINVAL,
                          "the %s generations of \"%s\" and \"%s\" did not come in one update; "
                          "name them one at a time",
                          role, names[0], names[i]);
        json_decref(first);
        json_decref(other);
    }
    return status;
}

/* Makes `from_source` of the FILE operand, or else `step`. */
static int call_runtime(ringside_client *client, const struct arguments *arguments,
                        source_call *from_source, step_call *step,
                        const ringside_change_options *options, ringside_change *change,
                        struct error *error)
{
    const char *model = arguments->operands[0];
    if (from_source) {
        ringside_source source = {.size = sizeof source, .path = arguments->operands[1]};
        return library_result(from_source(client, model, &source, options, change), error);
    }
    int status = check_further_names(client, arguments,
                                     step == ringside_rollback ? "active" : "staged", error);
    return status < 0 ? status : library_result(step(client, model, options, change), error);
}

static int change_weights(const struct arguments *arguments, source_call *from_source,
                          step_call *step, const char *outcome, struct error *error)
{
    ringside_change_options options;
    int status = change_options_from_flags(arguments, &options, error);
    if (status < 0)
        return status;
    const char *model = arguments->operands[0];
    ringside_client *client = NULL;
    ringside_change change = {.size = sizeof change};
    status = connect_runtime(arguments, &client, error);
    if (status == 0)
        status = call_runtime(client, arguments, from_source, step, &options, &change, error);
    json_t *report = status == 0 ? change_report(model, outcome, &change) : NULL;
    if (status == 0 && (step == ringside_swap || step == ringside_rollback))
        report = add_partners(client, model, step == ringside_swap ? "active" : "staged", report);
    ringside_disconnect(client);
    free((void *)options.accept);
    return status < 0 ? status : print_report(arguments, report, print_change, error);
}

/* A name can hold "=" too, and so can a path. */
static bool is_name_and_file(const struct arguments *arguments)
{
    struct model_argument second;
    if (arguments->operand_count != 2)
        return false;
    return !strchr(arguments->operands[0], '=') ||
           parse_model_argument(arguments->operands[1], &second, NULL) < 0 || !second.is_named;
}

static int update(const struct arguments *arguments, struct error *error)
{
    return is_name_and_file(arguments)
               ? change_weights(arguments, ringside_update, NULL, "active", error)
               : update_together(arguments, error);
}

static int stage(const struct arguments *arguments, struct error *error)
{
    return change_weights(arguments, ringside_stage, NULL, "staged", error);
}

static int shadow(const struct arguments *arguments, struct error *error)
{
    return change_weights(arguments, ringside_shadow, NULL, "shadowing", error);
}

static int fold(const struct arguments *arguments, struct error *error)
{
    return change_weights(arguments, NULL, ringside_fold, "folded", error);
}

static int swap(const struct arguments *arguments, struct error *error)
{
    return change_weights(arguments, NULL, ringside_swap, "active", error);
}

static int rollback(const struct arguments *arguments, struct error *error)
{
    return change_weights(arguments, NULL, ringside_rollback, "active", error);
}

static int free_inactive(ringside_client *client, const struct arguments *arguments,
                         struct error *error)
{
    const char *model = arguments->operands[0];
    int status = library_result(ringside_free_inactive(client, model), error);
    return status < 0
               ? status
               : print_outcome(arguments, "model", model, "inactive generations freed", error);
}

static int export_weights(ringside_client *client, const struct arguments *arguments,
                          struct error *error)
{
    bool staged = flag_is_on(arguments, "staged");
    const char *path = arguments->operands[1];
    int status = library_result(
        ringside_export(client, arguments->operands[0], staged ? RINGSIDE_STAGED : 0, path), error);
    if (status < 0)
        return status;
    return print_outcome(arguments, "file", path,
                         staged ? "staged weights written" : "active weights written", error);
}

static int list_weights(ringside_client *client, const struct arguments *arguments,
                        struct error *error)
{
    json_t *report;
    int status = fetch_report(client, arguments->operands[0], &report, error);
    return status < 0 ? status : print_report(arguments, report, print_weights, error);
}

static const struct command weights_list = {
    .name = "list",
    .operands = "NAME",
    .summary = "show a model's generations, contract and constants",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {connection_flags},
    .run_connected = list_weights,
};

static const struct command weights_update = {
    .name = "update",
    .operands = "NAME FILE | NAME=FILE...",
    .summary = "stage, fold and swap in one step",
    .details = "FILE is safetensors, .npz, a saved state_dict, or the model exported again.\n"
               "ONNX exporters rename and merge weights, so exporting again is the safe way.\n"
               "If anything is refused, the active generation keeps serving.\n"
               "Several models are published as one, all or none; --check then reads DIR/NAME.",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = {partial_flags, accept_flags, check_option_specs, on_swap_flags, connection_flags},
    .run = update,
};

static const struct command weights_stage = {
    .name = "stage",
    .operands = "NAME FILE",
    .summary = "read new weights, without serving them yet",
    .details = "FILE is safetensors, .npz, a saved state_dict, or the model exported again.\n"
               "It replaces any generation that is already staged.",
    .min_operands = 2,
    .max_operands = 2,
    .flags = {partial_flags, accept_flags, connection_flags},
    .run = stage,
};

static const struct command weights_shadow = {
    .name = "shadow",
    .operands = "NAME FILE",
    .summary = "stage new weights, and run them on the live inputs",
    .details = "Clients never see their answers. `weights list` shows how they do, `weights\n"
               "swap` promotes them with their warmed states, and `weights free` drops them.",
    .min_operands = 2,
    .max_operands = 2,
    .flags = {partial_flags, accept_flags, connection_flags},
    .run = shadow,
};

static const struct command weights_fold = {
    .name = "fold",
    .operands = "NAME",
    .summary = "fold and pack the staged generation, so that a swap is quick",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {generation_flags, connection_flags},
    .run = fold,
};

static const struct command weights_swap = {
    .name = "swap",
    .operands = "NAME...",
    .summary = "serve the staged generation",
    .details = "It is folded if need be, and warmed first. The active one becomes the previous.\n"
               "Models that were rolled back together come back together; one name will do.",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = {generation_flags, accept_flags, check_option_specs, on_swap_flags, connection_flags},
    .run = swap,
};

static const struct command weights_rollback = {
    .name = "rollback",
    .operands = "NAME...",
    .summary = "serve the previous generation again, under its old number",
    .details = "The active one becomes the staged one, so only `weights swap` brings it back.\n"
               "Models that were updated together go back together; one name will do.",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = {generation_flags, accept_flags, on_swap_flags, connection_flags},
    .run = rollback,
};

static const struct command weights_free = {
    .name = "free",
    .operands = "NAME",
    .summary = "release the staged and the previous generation",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {connection_flags},
    .run_connected = free_inactive,
};

static const struct command weights_export = {
    .name = "export",
    .operands = "NAME FILE",
    .summary = "write the active weights as safetensors",
    .min_operands = 2,
    .max_operands = 2,
    .flags = {export_flags, connection_flags},
    .run_connected = export_weights,
};

static const struct command *const subcommands[] = {
    &weights_list, &weights_update,   &weights_stage, &weights_shadow, &weights_fold,
    &weights_swap, &weights_rollback, &weights_free,  &weights_export, NULL,
};

const struct command weights_command = {
    .name = "weights",
    .summary = "change a model's weights while it serves",
    .subcommands = subcommands,
};
