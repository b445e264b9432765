#include "cli/run/results.h"

#include "base/convert.h"
#include "base/json.h"
#include "cli/output.h"
#include "formats/tensor_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREVIEWED_VALUES 4

struct output_path {
    char text[PATH_MAX + 32];
};

static struct output_path output_path(const char *folder, size_t index)
{
    struct output_path path;
    size_t length = strnlen(folder, PATH_MAX);
    snprintf(path.text, sizeof path.text, "%.*s%soutput_%zu.npy", (int)length, folder,
             length && folder[length - 1] != '/' ? "/" : "", index);
    return path;
}

static int make_parents(char *path, struct error *error)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int code = mkdir(path, 0777) < 0 ? system_error() : 0;
        if (code < 0 && access(path, F_OK) < 0)
            return fail_system(error, code, "cannot create the folder %s", path);
        *slash = '/';
    }
    return 0;
}

static int write_output(const char *path, const struct named_tensor *tensor, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        int code = system_error();
        return fail_system(error, code, "cannot create %s", path);
    }
    int status = npy_write(fd, tensor, error);
    if (close(fd) < 0 && status == 0) {
        status = system_error();
        error_set_system(error, status, "cannot write");
    }
    return status < 0 ? fail_within(error, status, "%s", path) : 0;
}

static void add_preview(struct table *table, const struct named_tensor *tensor)
{
    ringside_type type = tensor->info.type;
    size_t count = tensor->info.bytes / ringside_type_size(type);
    char text[PREVIEWED_VALUES * 32] = "";
    char *end = text;
    for (size_t i = 0; i < count && i < PREVIEWED_VALUES; i++)
        end += sprintf(end, "%s%.*g", i ? " " : "", type_is_floating(type) ? 6 : 15,
                       value_as_double(tensor->data, type, i));
    table_add(table, "%s%s", text, count > PREVIEWED_VALUES ? " ..." : "");
}

static int print_outputs(const char *folder, const struct tensor_list *outputs, uint64_t generation,
                         struct error *error)
{
    struct table table = {.columns = 5};
    table_add_row(&table, (const char *[]){"FILE", "OUTPUT", "TYPE", "SHAPE", "VALUES", NULL});
    for (size_t i = 0; i < outputs->count; i++) {
        const ringside_tensor *output = &outputs->items[i].info;
        table_add_row(&table, (const char *[]){output_path(folder, i).text, output->name,
                                               ringside_type_name(output->type),
                                               shape_text(&output->shape).text, NULL});
        add_preview(&table, &outputs->items[i]);
    }
    int status = table_print(&table, error);
    if (generation)
        print_line("Answered by generation %" PRIu64 ".", generation);
    return status;
}

static json_t *report_outputs(const char *folder, const struct tensor_list *outputs,
                              uint64_t generation)
{
    json_t *list = json_array();
    for (size_t i = 0; i < outputs->count; i++) {
        const ringside_tensor *output = &outputs->items[i].info;
        json_t *entry =
            json_pack("{so ss so so}", "name", json_text(output->name), "type",
                      ringside_type_name(output->type), "shape", json_shape(&output->shape), "file",
                      json_text(output_path(folder, i).text));
        list = json_append(list, entry);
    }
    return json_pack("{so so}", "generation",
                     generation ? json_integer((json_int_t)generation) : json_null(), "outputs",
                     list);
}

int deliver_outputs(const struct arguments *arguments, const struct tensor_list *outputs,
                    uint64_t generation, struct error *error)
{
    const char *folder = flag_value(arguments, "output-dir");
    if (!folder)
        folder = "";
    struct output_path first = output_path(folder, 0);
    int status = make_parents(first.text, error);
    for (size_t i = 0; i < outputs->count && status == 0; i++)
        status = write_output(output_path(folder, i).text, &outputs->items[i], error);
    if (status < 0)
        return status;
    if (flag_is_on(arguments, "json"))
        return print_json(report_outputs(folder, outputs, generation), error);
    return print_outputs(folder, outputs, generation, error);
}
