/* Several models in one update. */
#include "base/json.h"
#include "cli/admin/change.h"
#include "cli/connection.h"
#include "cli/model_argument.h"
#include "cli/output.h"

#include <stdlib.h>
#include <sys/stat.h>

struct update_part {
    struct model_argument model;
    ringside_source source;
    ringside_change_options options;
    ringside_change change;
    char *check_dir;
};

static int read_part(const struct arguments *arguments, size_t index,
                     const ringside_change_options *options, struct update_part *part,
                     struct error *error)
{
    const char *word = arguments->operands[index];
    int status = parse_model_argument(word, &part->model, error);
    if (status < 0)
        return status;
    if (!part->model.is_named)
        return fail(error, WRONG_USAGE, "\"%s\" is not NAME=FILE; give NAME FILE, or NAME=FILE...",
                    word);
    part->source = (ringside_source){.size = sizeof part->source, .path = part->model.path};
    part->change.size = sizeof part->change;
    part->options = *options;
    struct stat check;
    if (!options->check_dir || arguments->operand_count == 1 ||
        (stat(options->check_dir, &check) == 0 && S_ISREG(check.st_mode)))
        return 0;
    char *folder;
    if (asprintf(&folder, "%s/%s", options->check_dir, part->model.name) < 0)
        return fail_memory(error);
    part->options.check_dir = part->check_dir = folder;
    return 0;
}

static int send_update(const struct arguments *arguments, const ringside_model_update *updates,
                       struct error *error)
{
    ringside_client *client;
    int status = connect_runtime(arguments, &client, error);
    if (status < 0)
        return status;
    size_t count = arguments->operand_count;
    status = library_result(ringside_update_together(client, updates, count), error);
    ringside_disconnect(client);
    if (status < 0)
        return status;
    json_t *others = json_array();
    for (size_t i = 1; i < count; i++)
        others = json_append(others, change_report(updates[i].model, "active", updates[i].change));
    json_t *report = change_report(updates[0].model, "active", updates[0].change);
    return print_report(arguments, json_put(report, "with", others), print_change, error);
}

int update_together(const struct arguments *arguments, struct error *error)
{
    ringside_change_options options;
    int status = change_options_from_flags(arguments, &options, error);
    if (status < 0)
        return status;
    size_t count = arguments->operand_count;
    struct update_part *parts = calloc(count, sizeof *parts);
    ringside_model_update *updates = calloc(count, sizeof *updates);
    status = parts && updates ? 0 : fail_memory(error);
    for (size_t i = 0; i < count && status == 0; i++) {
        struct update_part *part = &parts[i];
        status = read_part(arguments, i, &options, part, error);
        updates[i] =
            (ringside_model_update){part->model.name, &part->source, &part->options, &part->change};
    }
    if (status == 0)
        status = send_update(arguments, updates, error);
    for (size_t i = 0; parts && i < count; i++)
        free(parts[i].check_dir);
    free(updates);
    free(parts);
    free((void *)options.accept);
    return status;
}
