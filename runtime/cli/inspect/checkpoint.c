#include "cli/inspect/checkpoint.h"

#include "base/files/file.h"
#include "base/json.h"
#include "cli/model_text.h"
#include "cli/output.h"
#include "container/contract.h"
#include "formats/format.h"
#include "formats/tensor_files.h"
#include "model/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static json_t *report_tensors(const struct tensor_list *tensors)
{
    json_t *list = json_array();
    for (size_t i = 0; i < tensors->count; i++) {
        const ringside_tensor *tensor = &tensors->items[i].info;
        list = json_append(list, json_pack("{so ss so sI}", "name", json_text(tensor->name), "type",
                                           ringside_type_name(tensor->type), "shape",
                                           json_shape(&tensor->shape), "bytes",
                                           (json_int_t)tensor->bytes));
    }
    return json_put(json_object(), "tensors", list);
}

static json_t *add_metadata(json_t *report, json_t *metadata, const struct model_options *options)
{
    json_t *contract = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value)
        if (contract_holds(options, key))
            contract = json_put(contract, key, json_incref(value));
    report = json_put(report, "metadata", metadata ? json_incref(metadata) : json_object());
    return json_put(report, "contract", contract);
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
    int status = table_print(&table, error);
    return status < 0 ? status : print_metadata(report, error);
}

static int report_checkpoint(const struct arguments *arguments, const char *path,
                             struct bytes contents, const struct model_options *options,
                             struct error *error)
{
    enum file_format format;
    if (format_detect(contents, &format, NULL) < 0 || !format_is_weights(format))
        return NO_CHECKPOINT;
    struct tensor_list tensors = {0};
    json_t *metadata = NULL;
    int status = weights_file_read(contents, format, &tensors, &metadata, error);
    if (status < 0 && format == FORMAT_TORCH_SAVE)
        status = NO_CHECKPOINT; /* loading it as a model gives the advice that fits */
    else if (status < 0)
        error_prefix(error, "%s", path);
    else
        status = print_report(arguments, add_metadata(report_tensors(&tensors), metadata, options),
                              print_tensors, error);
    json_decref(metadata);
    tensor_list_free(&tensors);
    return status;
}

/* So that a large model is not read twice. A pipe can be read only once, and is left for the model.
 */
static bool may_be_checkpoint(const char *path)
{
    struct stat file;
    int fd = stat(path, &file) == 0 && S_ISREG(file.st_mode) ? file_open(AT_FDCWD, path, NULL) : -1;
    if (fd < 0)
        return false;
    uint8_t start[16] = {0};
    bool is_read = read(fd, start, sizeof start) > 0;
    close(fd);
    enum file_format format;
    return is_read && (memcmp(start, "PK", 2) == 0 ||
                       (format_detect((struct bytes){start, sizeof start}, &format, NULL) == 0 &&
                        format == FORMAT_SAFETENSORS));
}

int inspect_checkpoint(const struct arguments *arguments, const char *path, struct error *error)
{
    if (!may_be_checkpoint(path))
        return NO_CHECKPOINT;
    struct model_options options = {0};
    struct model_files files = {0};
    int status = flag_model_options(arguments, &options, error);
    if (status == 0)
        status = model_files_read(path, &options, &files, error);
    if (status == 0)
        status = report_checkpoint(arguments, path, files.contents, &options, error);
    model_files_free(&files);
    model_options_free(&options);
    return status;
}
