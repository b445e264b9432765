#include "cli/checkpoint.h"

#include "base/file.h"
#include "base/json.h"
#include "cli/model_text.h"
#include "cli/output.h"
#include "formats/format.h"
#include "formats/tensor_files.h"
#include "service/model_report.h"

#include <fcntl.h>
#include <sys/stat.h>

static json_t *report_tensors(const struct tensor_list *tensors)
{
    json_t *list = json_array();
    for (size_t i = 0; i < tensors->count; i++) {
        const ringside_tensor *tensor = &tensors->items[i].info;
        list = report_append(list, json_pack("{so ss so sI}", "name", json_text(tensor->name),
                                             "type", ringside_type_name(tensor->type), "shape",
                                             json_shape(&tensor->shape), "bytes",
                                             (json_int_t)tensor->bytes));
    }
    return report_set(json_object(), "tensors", list);
}

static int print_tensors(const json_t *report, struct error *error)
{
    struct table table = {.columns = 4, .right_aligned = 1u << 3};
    table_add_row(&table, (const char *[]){"TENSOR", "TYPE", "SHAPE", "SIZE", NULL});
    size_t i;
    const json_t *tensor;
    json_array_foreach (json_object_get(report, "tensors"), i, tensor)
        table_add_row(&table, (const char *[]){
                                  member_text(tensor, "name"), member_text(tensor, "type"),
                                  member_shape(tensor).text,
                                  size_text((uint64_t)member_number(tensor, "bytes")).text, NULL});
    return table_print(&table, error);
}

static int report_checkpoint(const struct arguments *arguments, const char *path,
                             struct bytes contents, struct error *error)
{
    enum file_format format;
    if (format_detect(contents, &format, NULL) < 0 ||
        (format != FORMAT_SAFETENSORS && format != FORMAT_NPZ))
        return NO_CHECKPOINT;
    struct tensor_list tensors = {0};
    int status = (format == FORMAT_NPZ ? npz_read : safetensors_read)(contents, &tensors, error);
    if (status < 0)
        error_prefix(error, "%s", path);
    else
        status = print_report(arguments, report_tensors(&tensors), print_tensors, error);
    tensor_list_free(&tensors);
    return status;
}

int inspect_checkpoint(const struct arguments *arguments, const char *path, struct error *error)
{
    /* A pipe can be read only once, and is left for the model. */
    struct stat file;
    struct bytes contents;
    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) ||
        file_read_path(AT_FDCWD, path, &contents, NULL) < 0)
        return NO_CHECKPOINT;
    int status = report_checkpoint(arguments, path, contents, error);
    bytes_free(&contents);
    return status;
}
