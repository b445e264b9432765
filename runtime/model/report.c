#include "model/report.h"

#include "base/json.h"
#include "container/contract.h"

static json_t *report_values(const struct model_options *options, const char *key)
{
    json_t *values = json_array();
    for (size_t i = 0; model_option(options, key, i); i++)
        values = json_append(values, json_text(model_option(options, key, i)));
    return values;
}

json_t *report_options(const struct model_options *options)
{
    json_t *report = json_object();
    for (const struct option_spec *spec = model_option_specs; spec->key; spec++) {
        const char *value = model_option(options, spec->key, 0);
        if (value)
            report =
                json_put(report, spec->key,
                         spec->repeatable ? report_values(options, spec->key) : json_text(value));
    }
    return report;
}

int option_from_report(struct model_options *options, const char *key, const json_t *value,
                       struct error *error)
{
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    int status = 0;
    for (size_t i = 0; i < count && status == 0; i++) {
        const char *text =
            json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        status = text ? model_options_set(options, key, text, error)
                      : fail(error, -EINVAL, "its saved option \"%s\" is damaged", key);
    }
    return status;
}

static json_t *report_carry(const struct compiled_model *model, bool windows)
{
    const struct signature *signature = &model->signature;
    json_t *list = json_array();
    for (size_t i = 0; i < signature->carry.count; i++) {
        const struct carried_input *item = &signature->carry.items[i];
        const ringside_tensor *tensor = &signature->carried[i];
        if (item->is_window != windows)
            continue;
        json_t *entry =
            json_pack("{so ss so}", "input", json_text(tensor->name), "type",
                      ringside_type_name(tensor->type), "shape", json_shape(&tensor->shape));
        entry = windows ? json_put(entry, "axis", json_integer(item->axis))
                        : json_put(entry, "output",
                                   json_text(model->program->outputs[item->output].name));
        if (item->history.frames)
            entry = json_put(entry, "frames", json_integer(item->history.frames));
        list = json_append(list, entry);
    }
    return list;
}

static json_t *report_metadata(const struct generation *generation, bool contract_only)
{
    json_t *all = generation_all_metadata(generation);
    json_t *report = all ? json_object() : NULL;
    const char *name;
    json_t *value;
    json_object_foreach (all, name, value) {
        if (contract_only && !contract_holds(&generation->model->options, name))
            continue;
        json_t *key = json_text(name);
        report = json_put(report, json_string_value(key), json_text(json_string_value(value)));
        json_decref(key);
    }
    json_decref(all);
    return report;
}

json_t *report_number(uint64_t number)
{
    return json_integer((json_int_t)number);
}

static json_t *report_change(const struct output_change *change)
{
    if (!change->is_measured)
        return json_null();
    return json_pack("{sf sf}", "absolute", change->absolute, "relative", change->relative);
}

json_t *report_program(const struct generation *generation)
{
    const struct compiled_model *model = generation->model;
    const struct signature *signature = &model->signature;
    const char *device = model_option(&model->options, "device", 0);
    int64_t run_ns = atomic_load(&generation->run_ns);
    struct program_usage usage = compiled_model_usage(model);

    json_t *report = json_pack("{ss}", "backend", model->backend->name);
    report = json_put(report, "backend_reason", json_text(model->reason));
    report = json_put(report, "device", json_text(device ? device : "cpu"));
    report = json_put(report, "options", report_options(&model->options));
    report = json_put(report, "inputs",
                      json_tensors(signature->inputs.tensors, signature->inputs.count));
    report = json_put(report, "outputs",
                      json_tensors(signature->outputs.tensors, signature->outputs.count));
    report = json_put(report, "states", report_carry(model, false));
    report = json_put(report, "windows", report_carry(model, true));
    report = json_put(report, "metadata", report_metadata(generation, false));
    report = json_put(report, "contract", report_metadata(generation, true));
    report = json_put(report, "weight_bytes", report_number(generation->blob.size));
    report = json_put(report, "weight_type_change", report_change(&generation->narrowing));
    report = json_put(report, "arena_bytes", report_number(usage.arena_bytes));
    report = json_put(report, "overflows", report_number(usage.overflows));
    return json_put(report, "run_ns", run_ns ? json_integer(run_ns) : json_null());
}

json_t *report_constants(const struct generation *generation)
{
    static const char *const kinds[] = {
        [CONSTANT_PARAMETER] = "parameter",
        [CONSTANT_BUFFER] = "buffer",
        [CONSTANT_FIXED] = "fixed",
        [CONSTANT_FOLDED] = "folded",
    };
    const struct program *program = generation->model->program;
    json_t *list = json_array();
    for (size_t i = 0; i < program->constant_count; i++) {
        const struct constant *constant = &program->constants[i];
        const ringside_tensor *tensor = &constant->tensor;
        const char *original = constant->original_name ? constant->original_name : tensor->name;
        list = json_append(
            list, json_pack("{so so ss ss so so sb}", "name", json_text(tensor->name),
                            "original_name", json_text(original), "kind", kinds[constant->kind],
                            "type", ringside_type_name(tensor->type), "shape",
                            json_shape(&tensor->shape), "bytes", report_number(tensor->bytes),
                            "folded", constant->kind == CONSTANT_FOLDED));
    }
    return list;
}

json_t *report_onnx(const struct generation *generation)
{
    return generation->model->onnx ? json_incref(generation->model->onnx) : json_null();
}

json_t *report_generation(const struct generation *generation, const char *role)
{
    return json_pack("{so ss so ss sb sO?}", "number", report_number(generation->number), "role",
                     role, "source", json_text(generation->source), "digest",
                     generation->digest.hex, "folded", atomic_load(&generation->folded), "together",
                     generation->together);
}
