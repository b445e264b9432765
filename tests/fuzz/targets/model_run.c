#include "targets/model_run.h"

#include "backends/native/native.h"
#include "base/convert.h"
#include "base/fpmode.h"
#include "base/half.h"
#include "container/compiled.h"
#include "container/state/carry.h"
#include "engine/exec/machine.h"
#include "engine/kernels/isa.h"
#include "target.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BYTES ((size_t)256 << 10)
#define MAX_NUMBERS 64
#define MAX_DYNAMIC_SIZE 300

/* A dynamic model runs its given shapes twice, with a new plan between, and then others. */
enum round { FIRST, REPEATED, GROWN, SHRUNK, ROUND_COUNT };

struct numbers {
    int64_t integers[MAX_NUMBERS];
    double reals[MAX_NUMBERS];
    size_t count;
};

/* Every buffer is an allocation of its exact size, so that a sanitizer sees its ends. */
struct engine {
    bool is_separate;
    struct compiled_model *model;
    void **constants;
    struct executable *executable;
    struct instance *instance;
    struct error error;
    struct run run;
};

static void parse_numbers(const char *text, struct numbers *numbers)
{
    char *end;
    for (numbers->count = 0; numbers->count < MAX_NUMBERS; numbers->count++, text = end) {
        numbers->integers[numbers->count] = strtoll(text, NULL, 10);
        numbers->reals[numbers->count] = strtod(text, &end);
        if (end == text)
            break;
    }
}

static void find_numbers(const struct program *program, const char *name, const char *suffix,
                         const char *fallback, struct numbers *numbers)
{
    numbers->count = 0;
    for (size_t i = 0; i < program->metadata_count; i++) {
        const char *key = program->metadata[i].key;
        if (strncmp(key, name, strlen(name)) == 0 && strcmp(key + strlen(name), suffix) == 0)
            parse_numbers(program->metadata[i].value, numbers);
    }
    if (numbers->count == 0)
        parse_numbers(fallback, numbers);
}

static void store_value(void *to, ringside_type type, int64_t integer, double real)
{
    if (type == RINGSIDE_FLOAT32)
        *(float *)to = (float)real;
    else if (type == RINGSIDE_FLOAT64)
        *(double *)to = real;
    else if (type == RINGSIDE_FLOAT16)
        *(uint16_t *)to = float16_from_float((float)real);
    else if (type == RINGSIDE_BFLOAT16)
        *(uint16_t *)to = bfloat16_from_float((float)real);
    else
        memcpy(to, &integer, ringside_type_size(type));
}

static void *allocate(size_t bytes, size_t alignment, int fill)
{
    void *memory;
    require(posix_memalign(&memory, alignment, bytes) == 0);
    return memset(memory, fill, bytes);
}

/* The two engines start from different rubbish, so an answer that depends on it differs. */
static int rubbish(const struct engine *engine)
{
    return engine->is_separate ? 0x5a : 0xff;
}

static void give_room(const struct engine *engine, struct run_tensor *tensor, size_t bytes)
{
    free(tensor->data);
    tensor->data = allocate(bytes, 16, rubbish(engine));
    tensor->capacity = bytes;
}

static void guard_arena(const struct engine *engine)
{
    const struct machine *machine = (const struct machine *)engine->instance;
    for (uint32_t i = 0; i < machine->schedule->storage_count; i++) {
        struct room room = machine->rooms[i];
        if (machine->schedule->storages[i].kind != STORAGE_ARENA)
            continue;
        memset(room.data, rubbish(engine), room.capacity);
        if (engine->is_separate)
            ASAN_POISON_MEMORY_REGION((char *)room.data + room.capacity,
                                      -room.capacity % TENSOR_ALIGNMENT);
    }
}

static void drop_instance(struct engine *engine)
{
    if (!engine->instance)
        return;
    ASAN_UNPOISON_MEMORY_REGION(engine->instance,
                                ((const struct machine *)engine->instance)->mapped_bytes);
    native_backend.destroy_instance(engine->instance);
    engine->instance = NULL;
}

static bool renew_instance(struct engine *engine)
{
    drop_instance(engine);
    if (compiled_model_usage(engine->model).arena_bytes > MAX_BYTES ||
        !succeeded(native_backend.create_instance(engine->model->program, -1, &engine->instance,
                                                  &engine->error),
                   &engine->error))
        return false;
    guard_arena(engine);
    return true;
}

static bool fold(struct engine *engine)
{
    struct program *program = engine->model->program;
    size_t total = program->ahead_bytes;
    for (size_t i = 0; i < program->constant_count && total <= MAX_BYTES; i++)
        total += program->constants[i].tensor.bytes;
    if (total > MAX_BYTES)
        return false;
    for (size_t i = 0; i < program->constant_count; i++)
        engine->constants[i] = allocate(program->constants[i].tensor.bytes, TENSOR_ALIGNMENT, 0);
    engine->run.ahead = allocate(program->ahead_bytes, TENSOR_ALIGNMENT, rubbish(engine));
    struct error *error = &engine->error;
    return succeeded(native_backend.read_weights(program, engine->constants, error), error) &&
           succeeded(native_backend.fold(program, engine->constants, &engine->executable, error),
                     error);
}

static bool engine_open(struct engine *engine, const struct model_source *source,
                        const struct model_options *options)
{
    setenv("RINGSIDE_ARENA_CHECK", engine->is_separate ? "separate" : "", true);
    int status = compiled_model_create(&(struct backend_choice){.preferred = &native_backend},
                                       source, options, &engine->model, &engine->error);
    if (!succeeded(status, &engine->error))
        return false;
    const struct program *program = engine->model->program;
    engine->constants = allocate(program->constant_count * sizeof(void *), 16, 0);
    engine->run = (struct run){
        .inputs = allocate(program->input_count * sizeof(struct run_tensor), 16, 0),
        .outputs = allocate(program->output_count * sizeof(struct run_tensor), 16, 0),
        .error = &engine->error,
        .max_temporary_bytes = MAX_BYTES,
    };
    return fold(engine) && renew_instance(engine);
}

static void engine_close(struct engine *engine)
{
    if (!engine->model)
        return;
    const struct program *program = engine->model->program;
    drop_instance(engine);
    if (engine->executable)
        native_backend.destroy_executable(engine->executable);
    for (size_t i = 0; i < program->constant_count; i++)
        free(engine->constants[i]);
    for (size_t i = 0; i < program->input_count; i++)
        free(engine->run.inputs[i].data);
    for (size_t i = 0; i < program->output_count; i++)
        free(engine->run.outputs[i].data);
    free(engine->constants);
    free(engine->run.inputs);
    free(engine->run.outputs);
    free(engine->run.ahead);
    compiled_model_release(engine->model);
}

static void choose_sizes(const struct program *program, const char *name, enum round round,
                         ringside_shape *shape)
{
    struct numbers sizes;
    find_numbers(program, name, ".shape", "3", &sizes);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != RINGSIDE_DYNAMIC)
            continue;
        int64_t size =
            (int64_t)((uint64_t)sizes.integers[(size_t)axis % sizes.count] % MAX_DYNAMIC_SIZE);
        shape->dims[axis] = round == GROWN ? size * 6 : round == SHRUNK ? size / 2 : size;
        round = FIRST; /* the other axes stay, so that the shapes may still fit together */
    }
}

static bool make_input(struct engine *engine, size_t index, enum round round)
{
    const struct program *program = engine->model->program;
    const ringside_tensor *info = &program->inputs[index];
    const struct carried_input *carried = carry_find_input(&engine->model->signature.carry, index);
    struct run_tensor *input = &engine->run.inputs[index];
    input->shape = carried ? carried->shape : info->shape;
    choose_sizes(program, info->name, round, &input->shape);
    size_t bytes;
    if (!shape_bytes(&input->shape, info->type, &bytes) || bytes > MAX_BYTES)
        return false;
    give_room(engine, input, bytes);
    struct numbers values;
    find_numbers(program, info->name, "", "1 0 -2.5 nan 2 1e30 -1 0.25 3 -inf 70", &values);
    size_t size = ringside_type_size(info->type);
    for (size_t i = 0; i < bytes / size; i++) {
        size_t at = (i + (round == SHRUNK)) % values.count;
        store_value((char *)input->data + i * size, info->type, values.integers[at],
                    values.reals[at]);
    }
    return true;
}

/* False if an output is too large to try. */
static bool size_outputs(struct engine *engine)
{
    const struct program *program = engine->model->program;
    for (size_t i = 0; i < program->output_count; i++) {
        struct run_tensor *output = &engine->run.outputs[i];
        size_t bytes;
        if (!shape_bytes(&output->shape, program->outputs[i].type, &bytes))
            bytes = 0;
        if (bytes > MAX_BYTES)
            return false;
        give_room(engine, output, bytes);
    }
    return true;
}

/* -ENOSPC is for whatever is too large to try. */
static int engine_run(struct engine *engine, enum round round)
{
    const struct program *program = engine->model->program;
    for (size_t i = 0; i < program->input_count; i++)
        if (!make_input(engine, i, round))
            return -ENOSPC;
    for (size_t i = 0; i < program->output_count; i++)
        engine->run.outputs[i].shape = program->outputs[i].shape;
    int status = -EMSGSIZE;
    for (size_t tries = 0; status == -EMSGSIZE; tries++) {
        require(tries <= program->output_count + 1);
        if (!size_outputs(engine))
            return -ENOSPC;
        struct ahead_job job = {engine->run.inputs, engine->run.ahead, .lag = AHEAD_FROM_NOTHING,
                                .error = engine->run.error,
                                .status = program->ahead_bytes ? RUN_PENDING : 0};
        while (job.status == RUN_PENDING)
            native_backend.work_ahead(engine->executable, engine->instance,
                                      &(struct ahead_job *){&job}, 1, false);
        status = job.status;
        if (status == 0)
            status = native_backend.run(engine->executable, engine->instance, &engine->run);
        succeeded(status, &engine->error);
    }
    return status;
}

static void compare_outputs(const struct engine *planned, const struct engine *separate)
{
    const struct program *program = planned->model->program;
    for (size_t i = 0; i < program->output_count; i++) {
        const struct run_tensor *a = &planned->run.outputs[i], *b = &separate->run.outputs[i];
        size_t bytes;
        require(shape_equal(&a->shape, &b->shape));
        require(shape_matches(&program->outputs[i].shape, &a->shape));
        require(shape_bytes(&a->shape, program->outputs[i].type, &bytes));
        require(bytes <= a->capacity && bytes <= b->capacity);
        if (memcmp(a->data, b->data, bytes) != 0)
            fault("output \"%s\" depends on the plan, or on memory that nothing wrote",
                  program->outputs[i].name);
    }
}

/* Without shared storage a run takes more memory, and its copies count as work. */
static bool met_a_limit(const struct engine *engine, int status)
{
    return status == -ENOSPC || (status == -EDOM && strstr(engine->error.message, "work-limit"));
}

static bool replan(struct engine *engine)
{
    bool changed;
    return succeeded(native_backend.replan(engine->model->program, &changed, &engine->error),
                     &engine->error) &&
           (!changed || renew_instance(engine));
}

static void run_both(struct engine *planned, struct engine *separate)
{
    for (enum round round = FIRST; round < ROUND_COUNT; round++) {
        int status = engine_run(planned, round);
        int other = engine_run(separate, round);
        if (met_a_limit(planned, status) || met_a_limit(separate, other))
            return;
        require((status == 0) == (other == 0));
        if (status == 0)
            compare_outputs(planned, separate);
        accepted_inputs += status == 0 && round == FIRST;
        if (!replan(planned) || !replan(separate))
            return;
    }
}

void model_run(const struct model_source *source, struct model_options *options)
{
    isa_in_use = source->contents.size % ISA_COUNT;
    while (!isa_available(isa_in_use))
        isa_in_use--;
    require(model_options_set(options, "loop-limit", "20", NULL) == 0);
    require(model_options_set(options, "arena-limit", "1MiB", NULL) == 0);
    require(model_options_set(options, "work-limit", "2e6", NULL) == 0);
    uint64_t mode = fp_mode_flush_denormals();
    struct engine planned = {.is_separate = false}, separate = {.is_separate = true};
    if (engine_open(&planned, source, options) && engine_open(&separate, source, options))
        run_both(&planned, &separate);
    engine_close(&planned);
    engine_close(&separate);
    fp_mode_set(mode);
}
