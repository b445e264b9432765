/* Tensors, in each of ONNX's encodings. */
#include "base/checked.h"
#include "base/text.h"
#include "formats/onnx/reader.h"

#include <inttypes.h>
#include <string.h>

int read_element_type(int32_t number, ringside_type *type, struct error *error)
{
    static const char *const unsupported[] = {
        [8] = "string",          [14] = "complex64",      [15] = "complex128",
        [17] = "float8e4m3fn",   [18] = "float8e4m3fnuz", [19] = "float8e5m2",
        [20] = "float8e5m2fnuz", [21] = "uint4",          [22] = "int4",
        [23] = "float4e2m1",     [24] = "float8e8m0",     [25] = "uint2",
        [26] = "int2",
    };
    if (number <= 0)
        return fail(error, -EINVAL, "it has no element type");
    if ((size_t)number >= COUNT_OF(unsupported))
        return fail(error, -ENOTSUP, "the element type numbered %d is not supported", number);
    if (unsupported[number])
        return fail(error, -ENOTSUP, "the element type %s is not supported", unsupported[number]);
    *type = (ringside_type)number;
    return 0;
}

int check_rank(size_t rank, struct error *error)
{
    if (rank > RINGSIDE_MAX_RANK)
        return fail(error, -ENOTSUP, "rank %zu is not supported; the limit is %d", rank,
                    RINGSIDE_MAX_RANK);
    return 0;
}

static int read_shape(const int64_t *dims, size_t rank, struct file_tensor *tensor, size_t *bytes,
                      struct error *error)
{
    int result = check_rank(rank, error);
    if (result < 0)
        return result;
    tensor->shape = (ringside_shape){.rank = (int32_t)rank};
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return fail(error, -EINVAL, "dimension %zu of its shape is %" PRId64, i, dims[i]);
        tensor->shape.dims[i] = dims[i];
    }
    if (!shape_bytes(&tensor->shape, tensor->type, bytes))
        return fail(error, -EINVAL, "its shape %s is too large", shape_text(&tensor->shape).text);
    return 0;
}

static int refuse_size(const struct file_tensor *tensor, size_t needed, size_t found,
                       const char *unit, struct error *error)
{
    return fail(
        error, -EINVAL, "its data does not fit its shape: %s %s needs %zu %s, and it has %zu",
        ringside_type_name(tensor->type), shape_text(&tensor->shape).text, needed, unit, found);
}

static const char *external_entry(const Onnx__Tensor *fields, const char *key, const char *fallback)
{
    for (size_t i = 0; i < fields->n_external_data; i++)
        if (strcmp(fields->external_data[i]->key, key) == 0)
            return fields->external_data[i]->value;
    return fallback;
}

int read_external(struct reader *reader, const Onnx__Tensor *fields,
                  const struct file_tensor *tensor, struct bytes *data)
{
    struct error *error = reader->error;
    const char *location = external_entry(fields, "location", "");
    int64_t offset;
    int64_t length;
    if (!*location)
        return fail(error, -EINVAL, "its external data has no location");
    if (parse_integer(external_entry(fields, "offset", "0"), 0, INT64_MAX, &offset, error) < 0 ||
        parse_integer(external_entry(fields, "length", "0"), 0, INT64_MAX, &length, error) < 0)
        return fail_within(error, -EINVAL, "the offset or length of its external data");
    size_t bytes = (size_t)length;
    if (tensor && shape_bytes(&tensor->shape, tensor->type, &bytes) && length != 0 &&
        (size_t)length != bytes)
        return refuse_size(tensor, bytes, (size_t)length, "bytes", error);
    if (!reader->source->external)
        return fail(error, -EINVAL, "its external data \"%s\" is not available", location);

    struct bytes file;
    int result = reader->source->external(reader->source->context, location, &file, error);
    if (result < 0)
        return result;
    if (!tensor && length == 0 && (size_t)offset <= file.size)
        bytes = file.size - (size_t)offset;
    if (!range_fits((size_t)offset, bytes, file.size))
        return fail(error, -EINVAL,
                    "its external data \"%s\" is truncated or belongs to another model: it has %zu "
                    "bytes, and the tensor needs %zu from offset %" PRId64,
                    location, file.size, bytes, offset);
    *data = (struct bytes){bytes ? file.data + offset : (const void *)"", bytes};
    return 0;
}

static struct number_list typed_field(struct bytes message, ringside_type type)
{
    switch (type) {
    case RINGSIDE_FLOAT32:
        return (struct number_list){message, FIELD_TENSOR_FLOATS, WIRE_FIXED32};
    case RINGSIDE_FLOAT64:
        return (struct number_list){message, FIELD_TENSOR_DOUBLES, WIRE_FIXED64};
    case RINGSIDE_INT64:
        return (struct number_list){message, FIELD_TENSOR_INT64S, WIRE_VARINT};
    case RINGSIDE_UINT32:
    case RINGSIDE_UINT64:
        return (struct number_list){message, FIELD_TENSOR_UINT64S, WIRE_VARINT};
    default: /* also the bits of float16 and bfloat16 */
        return (struct number_list){message, FIELD_TENSOR_INT32S, WIRE_VARINT};
    }
}

static int read_typed(struct reader *reader, struct bytes message, size_t bytes,
                      struct file_tensor *tensor)
{
    struct number_list list = typed_field(message, tensor->type);
    size_t size = ringside_type_size(tensor->type);
    size_t count;
    if (!wire_numbers(list, NULL, size, &count))
        return reader_failure(reader, "its data");
    if (count != bytes / size)
        return refuse_size(tensor, bytes / size, count, "values", reader->error);

    struct bytes packed;
    if (list.type != WIRE_VARINT && wire_last(message, list.number, &packed) &&
        packed.size == bytes) {
        tensor->data = packed.data;
        return 0;
    }
    void *data = model_allocate_weights(reader->model, bytes);
    if (!data)
        return fail_memory(reader->error);
    wire_numbers(list, data, size, &count);
    tensor->data = data;
    return 0;
}

static int read_contents(struct reader *reader, const Onnx__Tensor *fields, struct bytes message,
                         struct file_tensor *tensor)
{
    size_t bytes = 0;
    int result = read_element_type(fields->type, &tensor->type, reader->error);
    if (result == 0)
        result = read_shape(fields->dims, fields->n_dims, tensor, &bytes, reader->error);
    if (result < 0)
        return result;
    struct bytes raw = {0};
    if (fields->location == LOCATION_EXTERNAL) {
        result = read_external(reader, fields, tensor, &raw);
        tensor->data = raw.data;
        return result;
    }
    if (!wire_last(message, FIELD_TENSOR_RAW, &raw) || raw.size == 0)
        return read_typed(reader, message, bytes, tensor);
    if (raw.size != bytes)
        return refuse_size(tensor, bytes, raw.size, "bytes", reader->error);
    tensor->data = raw.data;
    return 0;
}

int read_tensor(struct reader *reader, struct bytes message, struct file_tensor *tensor)
{
    const Onnx__Tensor *fields = reader_unpack(reader, &onnx__tensor__descriptor, message);
    if (!fields)
        return reader_failure(reader, "a tensor");
    tensor->name = fields->name;
    int result = read_contents(reader, fields, message, tensor);
    if (result < 0 && *fields->name)
        return fail_within(reader->error, result, "tensor \"%s\"", fields->name);
    return result;
}

/* `indices` has one flat position for each value, or one coordinate for each axis. */
static bool sparse_position(const struct file_tensor *indices, size_t value,
                            const ringside_shape *dense, size_t *position)
{
    size_t elements;
    shape_elements(dense, &elements);
    ringside_shape flat = {1, {(int64_t)elements}};
    const ringside_shape *shape = indices->shape.rank == 1 ? &flat : dense;
    *position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t index;
        memcpy(&index, (const char *)indices->data + (value * shape->rank + axis) * sizeof index,
               sizeof index);
        if (index < 0 || index >= shape->dims[axis])
            return false;
        *position = *position * shape->dims[axis] + index;
    }
    return true;
}

static int densify(struct reader *reader, const Onnx__SparseTensor *fields,
                   const struct file_tensor *values, const struct file_tensor *indices,
                   struct file_tensor *tensor)
{
    size_t bytes;
    *tensor = *values;
    int result = read_shape(fields->dims, fields->n_dims, tensor, &bytes, reader->error);
    if (result == 0)
        result = reader_expand(reader, bytes);
    if (result < 0)
        return result;
    ringside_shape coordinates = {2, {values->shape.dims[0], tensor->shape.rank}};
    if (values->shape.rank != 1 || indices->type != RINGSIDE_INT64 ||
        !(shape_equal(&indices->shape, &values->shape) ||
          shape_equal(&indices->shape, &coordinates)))
        return fail(reader->error, -EINVAL, "%s indices %s do not fit values %s",
                    ringside_type_name(indices->type), shape_text(&indices->shape).text,
                    shape_text(&values->shape).text);
    char *data = model_allocate_weights(reader->model, bytes);
    if (!data)
        return fail_memory(reader->error);
    size_t size = ringside_type_size(tensor->type);
    for (size_t i = 0, position; i < (size_t)values->shape.dims[0]; i++) {
        if (!sparse_position(indices, i, &tensor->shape, &position))
            return fail(reader->error, -EINVAL, "the index of value %zu is outside its shape %s", i,
                        shape_text(&tensor->shape).text);
        memcpy(data + position * size, (const char *)values->data + i * size, size);
    }
    tensor->data = data;
    return 0;
}

int read_sparse_tensor(struct reader *reader, struct bytes message, struct file_tensor *tensor)
{
    const Onnx__SparseTensor *fields =
        reader_unpack(reader, &onnx__sparse_tensor__descriptor, message);
    struct bytes part;
    if (!fields || !wire_last(message, FIELD_SPARSE_VALUES, &part))
        return reader_failure(reader, "a sparse tensor");
    struct file_tensor values;
    struct file_tensor indices = {.type = RINGSIDE_INT64, .shape = {1, {0}}};
    int result = read_tensor(reader, part, &values);
    if (result == 0 && wire_last(message, FIELD_SPARSE_INDICES, &part))
        result = read_tensor(reader, part, &indices);
    if (result < 0)
        return result;
    result = densify(reader, fields, &values, &indices, tensor);
    return result < 0 ? fail_within(reader->error, result, "sparse tensor \"%s\"", values.name) : 0;
}
