/* safetensors: a 64-bit length, a JSON header of that length, and the tensors' bytes end to end. */
#include "formats/tensor_files.h"

#include "base/checked.h"
#include "base/files/file.h"
#include "base/json.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors are used in place");

#define METADATA_KEY "__metadata__"
#define MAX_HEADER_BYTES 100000000 /* the format's own limit */
#define LARGEST_ELEMENT 8
#define PARSING_COST 16 /* memory for a byte of a usual header */

static const char *const type_names[] = {
    [RINGSIDE_FLOAT32] = "F32",   [RINGSIDE_UINT8] = "U8",   [RINGSIDE_INT8] = "I8",
    [RINGSIDE_UINT16] = "U16",    [RINGSIDE_INT16] = "I16",  [RINGSIDE_INT32] = "I32",
    [RINGSIDE_INT64] = "I64",     [RINGSIDE_BOOL] = "BOOL",  [RINGSIDE_FLOAT16] = "F16",
    [RINGSIDE_FLOAT64] = "F64",   [RINGSIDE_UINT32] = "U32", [RINGSIDE_UINT64] = "U64",
    [RINGSIDE_BFLOAT16] = "BF16",
};

static int parse_type(const char *name, ringside_type *type, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        if (type_names[i] && strcmp(name, type_names[i]) == 0) {
            *type = (ringside_type)i;
            return 0;
        }
    }
    return fail(error, -EINVAL, "its type %s is not supported; save it as F32, F16 or BF16", name);
}

static bool parse_shape(const json_t *dims, ringside_shape *shape)
{
    if (!json_is_array(dims) || json_array_size(dims) > RINGSIDE_MAX_RANK)
        return false;
    *shape = (ringside_shape){.rank = (int32_t)json_array_size(dims)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *dim = json_array_get(dims, (size_t)axis);
        if (!json_is_integer(dim))
            return false;
        shape->dims[axis] = json_integer_value(dim);
    }
    return true;
}

/* Negative if it is not there. */
static json_int_t offset_in(const json_t *span, size_t index)
{
    const json_t *offset = json_array_get(span, index);
    return json_is_integer(offset) ? json_integer_value(offset) : -1;
}

static int read_tensor(const char *name, json_t *entry, struct bytes data, struct tensor_list *list,
                       struct error *error)
{
    const char *type_name = json_text_in(entry, "dtype");
    const json_t *dims = json_object_get(entry, "shape");
    const json_t *span = json_object_get(entry, "data_offsets");
    json_int_t begin = offset_in(span, 0);
    json_int_t end = offset_in(span, 1);
    if (!type_name || !dims || json_array_size(span) != 2 || begin < 0 || end < begin)
        return fail(error, -EINVAL, "its entry needs a valid dtype, shape and data_offsets");
    ringside_type type;
    if (parse_type(type_name, &type, error) < 0)
        return -EINVAL;
    ringside_shape shape;
    size_t bytes;
    if (!parse_shape(dims, &shape) || !shape_bytes(&shape, type, &bytes))
        return fail(error, -EINVAL, "its shape is not a list of at most %d sizes",
                    RINGSIDE_MAX_RANK);
    if (bytes != (size_t)(end - begin))
        return fail(error, -EINVAL, "%s %s takes %zu bytes, but its data_offsets span %zu",
                    ringside_type_name(type), shape_text(&shape).text, bytes,
                    (size_t)(end - begin));
    if ((size_t)end > data.size)
        return fail(error, -EINVAL,
                    "the file is truncated: the tensor ends at byte %zu of the data, which has "
                    "%zu; finish writing or copying it first",
                    (size_t)end, data.size);
    struct named_tensor *tensor = tensor_list_add(list, name, type, &shape, error);
    if (!tensor)
        return -ENOMEM;
    tensor->data = data.data + begin;
    return 0;
}

static int compare_positions(const void *left, const void *right)
{
    const struct named_tensor *a = left;
    const struct named_tensor *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    return (a->info.bytes > b->info.bytes) - (a->info.bytes < b->info.bytes);
}

/* The format demands that each byte belong to exactly one tensor. Sorts them into file order. */
static int check_coverage(struct named_tensor *tensors, size_t count, struct bytes data,
                          struct error *error)
{
    if (count)
        qsort(tensors, count, sizeof *tensors, compare_positions);
    const uint8_t *covered = data.data;
    for (size_t i = 0; i < count && (const uint8_t *)tensors[i].data <= covered; i++) {
        if (tensors[i].data != covered)
            return fail(error, -EINVAL, "tensors \"%s\" and \"%s\" overlap; save the file again",
                        tensors[i - 1].info.name, tensors[i].info.name);
        covered += tensors[i].info.bytes;
    }
    if (covered != data.data + data.size)
        return fail(error, -EINVAL,
                    "byte %zu of its data belongs to no tensor, as when a file is partly "
                    "overwritten; save it again",
                    (size_t)(covered - data.data));
    return 0;
}

static int parse_header(struct bytes contents, json_t **header, struct bytes *data,
                        struct error *error)
{
    uint64_t length = 0;
    if (contents.size >= sizeof length)
        memcpy(&length, contents.data, sizeof length);
    if (length > MAX_HEADER_BYTES)
        return fail(error, -EINVAL,
                    "it is not a safetensors file: its header would have %zu bytes, and the "
                    "format's limit is %d",
                    (size_t)length, MAX_HEADER_BYTES);
    if (!range_fits(sizeof length, length, contents.size))
        return fail(error, -EINVAL,
                    "it is truncated inside its header; finish writing or copying it first");
    int status = memory_check(PARSING_COST * length, error);
    if (status < 0)
        return status;
    const uint8_t *text = contents.data + sizeof length;
    struct error cause;
    if (json_parse(text, length, JSON_REJECT_DUPLICATES, header, &cause) == -ENOMEM)
        return fail_memory(error);
    *data = (struct bytes){text + length, contents.size - sizeof length - length};
    if (json_is_object(*header))
        return 0;
    return fail(error, -EINVAL, "its safetensors header is damaged (%s); save the file again",
                *header ? "not a JSON object" : cause.message);
}

static int read_tensors(json_t *header, struct bytes data, struct tensor_list *list,
                        struct error *error)
{
    size_t first = list->count;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        int status = strcmp(name, METADATA_KEY) ? read_tensor(name, entry, data, list, error) : 0;
        if (status < 0)
            return fail_within(error, status, "tensor \"%s\"", name);
    }
    size_t count = list->count - first;
    return check_coverage(count ? &list->items[first] : NULL, count, data, error);
}

/* The format allows only strings. */
static int share_metadata(json_t *header, json_t **metadata, struct error *error)
{
    json_t *entries = json_object_get(header, METADATA_KEY);
    const char *key;
    json_t *value;
    json_object_foreach (entries, key, value)
        if (!json_is_string(value))
            return fail(error, -EINVAL, "its metadata \"%.200s\" is not a string", key);
    *metadata = json_object_size(entries) ? json_incref(entries) : NULL;
    return 0;
}

int safetensors_read_with_metadata(struct bytes contents, struct tensor_list *list,
                                   json_t **metadata, struct error *error)
{
    json_t *header = NULL;
    struct bytes data;
    int status = parse_header(contents, &header, &data, error);
    if (status == 0)
        status = read_tensors(header, data, list, error);
    if (status == 0 && metadata)
        status = share_metadata(header, metadata, error);
    json_decref(header);
    return status;
}

int safetensors_read(struct bytes contents, struct tensor_list *list, struct error *error)
{
    return safetensors_read_with_metadata(contents, list, NULL, error);
}

static int describe_tensor(json_t *header, const ringside_tensor *tensor, size_t *offset,
                           struct error *error)
{
    if (json_object_get(header, tensor->name) || strcmp(tensor->name, METADATA_KEY) == 0)
        return fail(error, -EINVAL, "the name \"%s\" is taken in the safetensors header",
                    tensor->name);
    json_int_t begin = (json_int_t)*offset;
    *offset += tensor->bytes;
    json_t *entry =
        json_pack("{ss so s[II]}", "dtype", type_names[tensor->type], "shape",
                  json_shape(&tensor->shape), "data_offsets", begin, (json_int_t)*offset);
    if (!entry)
        return fail_memory(error);
    errno = 0;
    if (json_object_set_new(header, tensor->name, entry) == 0)
        return 0;
    return errno == ENOMEM
               ? fail_memory(error)
               : fail(error, -EINVAL, "cannot write the name \"%s\": safetensors needs UTF-8",
                      tensor->name);
}

static int write_header(int fd, const json_t *header, struct error *error)
{
    char *text = json_print(header, JSON_COMPACT);
    if (!text)
        return fail_memory(error);
    size_t length = strlen(text);
    size_t padding = -length % LARGEST_ELEMENT;
    uint64_t padded = length + padding;
    int status = file_write(fd, &padded, sizeof padded, error);
    if (status == 0)
        status = file_write(fd, text, length, error);
    free(text);
    return status < 0 ? status : file_write(fd, "        ", padding, error);
}

/* Wider types come first, which aligns every tensor without a gap. */
static const struct named_tensor **order_by_width(const struct tensor_list *list)
{
    const struct named_tensor **order = calloc(list->count + 1, sizeof *order);
    size_t count = 0;
    for (size_t size = LARGEST_ELEMENT; order && size; size /= 2)
        for (size_t i = 0; i < list->count; i++)
            if (ringside_type_size(list->items[i].info.type) == size)
                order[count++] = &list->items[i];
    return order;
}

int safetensors_write(int fd, const struct tensor_list *list, struct error *error)
{
    const struct named_tensor **order = order_by_width(list);
    json_t *header = json_object();
    int status = order && header ? 0 : fail_memory(error);
    size_t offset = 0;
    for (size_t i = 0; status == 0 && order[i]; i++)
        status = describe_tensor(header, &order[i]->info, &offset, error);
    if (status == 0)
        status = write_header(fd, header, error);
    for (size_t i = 0; status == 0 && order[i]; i++)
        status = file_write(fd, order[i]->data, order[i]->info.bytes, error);
    json_decref(header);
    free(order);
    return status;
}
