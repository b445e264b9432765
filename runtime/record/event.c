#include "record/event.h"

#include "base/json.h"
#include "shm/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool parse_shape(const json_t *list, ringside_shape *shape)
{
    if (json_is_null(list)) {
        shape->rank = RINGSIDE_DYNAMIC;
        return true;
    }
    if (!json_is_array(list) || json_array_size(list) > RINGSIDE_MAX_RANK)
        return false;
    shape->rank = (int32_t)json_array_size(list);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(list, (size_t)axis);
        if (!json_is_null(size) && (!json_is_integer(size) || json_integer_value(size) < 0))
            return false;
        shape->dims[axis] = json_is_null(size) ? RINGSIDE_DYNAMIC : json_integer_value(size);
    }
    return true;
}

static bool parse_tensor(const json_t *entry, ringside_tensor *tensor)
{
    const char *type = json_text_in(entry, "type");
    tensor->name = json_text_in(entry, "name");
    for (ringside_type each = RINGSIDE_FLOAT32; type && each <= RINGSIDE_BFLOAT16; each++)
        if (ringside_type_size(each) && strcmp(type, ringside_type_name(each)) == 0)
            tensor->type = each;
    return tensor->name && tensor->type &&
           parse_shape(json_object_get(entry, "shape"), &tensor->shape) &&
           (shape_is_dynamic(&tensor->shape) ||
            shape_bytes(&tensor->shape, tensor->type, &tensor->bytes));
}

static int parse_description(struct recorded_model *model, struct error *error)
{
    const json_t *inputs = json_object_get(model->description, "inputs");
    const json_t *outputs = json_object_get(model->description, "outputs");
    model->number = (uint32_t)json_integer_value(json_object_get(model->description, "number"));
    model->name = json_text_in(model->description, "name");
    model->input_count = json_array_size(inputs);
    model->output_count = json_array_size(outputs);
    size_t count = model->input_count + model->output_count;
    if (!model->name || model->number == 0 || count > MAX_RECORDED_TENSORS)
        return fail(error, -EINVAL, "the description of a model is damaged");
    model->tensors = calloc(count + 1, sizeof *model->tensors);
    model->values = calloc(count + 1, sizeof *model->values);
    if (!model->tensors || !model->values)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = i < model->input_count
                                  ? json_array_get(inputs, i)
                                  : json_array_get(outputs, i - model->input_count);
        if (!parse_tensor(entry, &model->tensors[i]))
            return fail(error, -EINVAL, "the description of model \"%s\" is damaged", model->name);
        model->values[i].info = model->tensors[i];
    }
    return 0;
}

int recorded_model_parse(struct bytes text, struct recorded_model **model_out, struct error *error)
{
    struct recorded_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    int status = json_parse(text.data, text.size, 0, &model->description, error);
    if (status == -EINVAL)
        error_prefix(error, "the description of a model is damaged");
    if (status == 0)
        status = parse_description(model, error);
    if (status < 0)
        recorded_model_destroy(model);
    else
        *model_out = model;
    return status;
}

void recorded_model_destroy(struct recorded_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; model->values && i < model->input_count + model->output_count; i++)
        free(model->values[i].owned);
    json_decref(model->description);
    free(model->tensors);
    free(model->values);
    free(model);
}

bool recorded_model_shape_value(struct recorded_model *model, size_t index,
                                const ringside_shape *shape)
{
    ringside_tensor *info = &model->values[index].info;
    size_t bytes;
    if (!shape_bytes(shape, info->type, &bytes) ||
        !shape_matches(&model->tensors[index].shape, shape))
        return false;
    info->shape = *shape;
    info->bytes = bytes;
    return true;
}

struct wall_time_text wall_time_text(int64_t time)
{
    struct wall_time_text shown = {""};
    time_t seconds = time / SECOND;
    struct tm local;
    size_t length = localtime_r(&seconds, &local)
                        ? strftime(shown.text, sizeof shown.text, "%F %T", &local)
                        : 0;
    snprintf(shown.text + length, sizeof shown.text - length, ".%06d",
             (int)(time % SECOND / MICROSECOND));
    return shown;
}
