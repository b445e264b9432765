/* All that the AOTInductor backend reads of a .pt2 before it would load the code. */
#include "target.h"

#include "backends/aoti/program.h"
#include "formats/format.h"
#include "shm/tensor.h"

#include <stdlib.h>

static bool declare(const struct package *package, const char *key, struct declarations *list)
{
    struct error error = {""};
    return succeeded(package_declarations(package, key, list, &error), &error);
}

static void check_shapes(const struct declarations *inputs, size_t size)
{
    struct run_tensor *tensors = calloc(inputs->count + 1, sizeof *tensors);
    require(tensors);
    for (size_t i = 0; i < inputs->count; i++) {
        ringside_shape *shape = &tensors[i].shape;
        *shape = inputs->tensors[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] == RINGSIDE_DYNAMIC)
                shape->dims[axis] = (int64_t)((size >> (i + (size_t)axis) % 8) % 4);
    }
    struct error error = {""};
    succeeded(declarations_check(inputs, tensors, &error), &error);
    free(tensors);
}

/* The code would give these two; here they are keys of the metadata. */
static void read_call_structure(const struct package *package, const struct declarations *inputs,
                                const struct declarations *outputs)
{
    struct program program = {.inputs = inputs->tensors,
                              .input_count = inputs->count,
                              .outputs = outputs->tensors,
                              .output_count = outputs->count};
    free(describe_call(package_text(package, "in_spec"), package_text(package, "out_spec"),
                       &program));
}

static void read_metadata(const struct package *package, size_t size)
{
    struct declarations inputs = {0}, outputs = {0}, state = {0};
    if (declare(package, "ringside.inputs", &inputs) &&
        declare(package, "ringside.outputs", &outputs)) {
        check_shapes(&inputs, size);
        read_call_structure(package, &inputs, &outputs);
    }
    struct error error = {""};
    json_t *entries;
    succeeded(package_state_dict(package, &state, &entries, &error), &error);
    json_decref(entries);
    declarations_free(&inputs);
    declarations_free(&outputs);
    declarations_free(&state);
}

static void run_package(struct bytes input)
{
    struct error error = {""};
    enum file_format format;
    succeeded(format_detect(input, &format, &error), &error);
    struct package package;
    if (succeeded(package_read(input, &package, &error), &error)) {
        touch(package.code.data, package.code.size);
        read_metadata(&package, input.size);
        accepted_inputs++;
    }
    package_free(&package);
}

static void mutate_json(struct mutation *mutation)
{
    mutate_text(mutation,
                "float16|bfloat16|float64|bool|int8|uint64|?|n=1..|..|=|[]|1,|:|null|{}|"
                "AVX2|AVX512|NEON|DEFAULT|cuda|nodes|node|target|dict|list|tuple|\\u0000");
}

static void mutate_package(struct mutation *mutation)
{
    mutate_zip(mutation, mutate_json);
}

const struct fuzz_target pt2_target = {"pt2", .run = run_package, .mutate = mutate_package};
