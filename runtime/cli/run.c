#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/inputs.h"
#include "cli/local_file.h"
#include "cli/remote_run.h"
#include "cli/results.h"

#include <string.h>
#include <sys/stat.h>

static const struct option_spec run_flags[] = {
    {"file", "FILE", "run this model here, on one thread and with no runtime", false},
    {"output-dir", "DIR", "where the outputs go (default: the current folder)", false},
    {0},
};

static int run_loaded(struct local_model *model, const struct arguments *arguments,
                      struct error *error)
{
    size_t count;
    const ringside_tensor *expected = local_model_inputs(model, &count);
    struct tensor_list inputs = {0};
    struct tensor_list outputs = {0};
    int status =
        read_inputs(arguments->operands, arguments->operand_count, expected, count, &inputs, error);
    if (status == 0)
        status = local_model_run(model, &inputs, &outputs, error);
    if (status == 0)
        status = deliver_outputs(arguments, &outputs, 0, error);
    tensor_list_free(&outputs);
    tensor_list_free(&inputs);
    return status;
}

static int run_file(const char *path, const struct arguments *arguments, struct error *error)
{
    struct local_model *model;
    int status = open_local_file(arguments, path, &model, error);
    if (status < 0)
        return status;
    status = run_loaded(model, arguments, error);
    local_model_close(model);
    return status;
}

static int run(const struct arguments *arguments, struct error *error)
{
    const char *path = flag_value(arguments, "file");
    return path ? run_file(path, arguments, error) : fail(error, WRONG_USAGE, "give --file FILE");
}

const struct command run_command = {
    .name = "run",
    .operands = "NAME|--file FILE [[INPUT=]X.npy]...",
    .summary = "run a model once on arrays from files",
    .details = "Give the inputs in the model's order, by name, or as one .npz of named arrays.\n"
               "They are converted to the model's types if their values fit. The outputs go to\n"
               "output_0.npy, output_1.npy, ... States and windows start from zeros.",
    .most_operands = ANY_NUMBER,
    .flags = {run_flags, model_option_specs},
    .run = run,
};
