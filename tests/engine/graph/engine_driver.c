/* Drives the native backend for the Python tests, one call at a time.
 *
 *   engine_driver MODEL FOLDER [KEY VALUE]...
 *
 * Each line of input is a command, and gets a line of JSON. Tensors are input_N.npy and
 * output_N.npy in FOLDER.
 *
 *   ahead SLICES    at most so many of the work ahead, which sees only states and past rows
 *   go_on SLICES    the same, from where that stopped
 *   run BYTES       with that much room for each output
 *   set INDEX       input_0.npy becomes that constant, in a new generation
 *   starve          loads the model again and again, with each allocation failing in turn
 *   replan
 *   constants
 *
 * And through a session, whose requests have the inputs that are not states:
 *
 *   open KEYS
 *   tick KEY
 *   skip KEY        its rows enter the windows without a run
 *   reset KEY
 *   idle SLICES     at most so many */
#include "backends/native/program.h"
#include "base/checked.h"
#include "base/files/file.h"
#include "base/fpmode.h"
#include "container/compiled.h"
#include "container/session.h"
#include "container/state/frames.h"
#include "engine/graph/region.h"
#include "engine/ops/batch.h"
#include "formats/tensor_files.h"

#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_TENSORS 32
#define MAX_STEPS (1 << 17)

static size_t allocations;
static size_t failing_allocation;

void *__real_region_allocate(struct region *region, size_t count, size_t size);
void *__wrap_region_allocate(struct region *region, size_t count, size_t size);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
int __real_posix_memalign(void **memory, size_t alignment, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size);

/* Those of the engine's pools count, so that each of their callers meets a failure. */
static bool may_allocate(void)
{
    return ++allocations != failing_allocation;
}

void *__wrap_region_allocate(struct region *region, size_t count, size_t size)
{
    return may_allocate() ? __real_region_allocate(region, count, size) : NULL;
}

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size)
{
    return may_allocate() ? __real_posix_memalign(memory, alignment, size) : ENOMEM;
}

static struct {
    struct compiled_model *model;
    struct program *program;
    struct model_source source;
    struct model_options options;
    struct carry carry;
    struct region region;
    void **constants;
    struct executable *executable;
    struct instance *instance;
    struct ahead_job job;
    struct pooled_instance pooled;
    struct session session;
    struct run request;
    uint64_t generation;
    size_t largest_batch; /* since a command began */
    int folder;
    struct error error;
} driver;

static void require(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "%s\n", driver.error.message);
    _exit(1);
}

static void *allocate(size_t bytes)
{
    void *memory = region_allocate(&driver.region, 1, bytes + TENSOR_ALIGNMENT);
    require(memory);
    return memory;
}

/* In memory of exactly its size, so that a sanitizer sees an overrun. */
static struct run_tensor read_input(size_t index)
{
    char name[32];
    snprintf(name, sizeof name, "input_%zu.npy", index);
    struct bytes contents;
    struct tensor_list list = {0};
    require(file_read_path(driver.folder, name, &contents, &driver.error) == 0);
    require(npy_read(contents, name, &list, &driver.error) == 0);
    const ringside_tensor *info = &list.items[0].info;
    struct run_tensor tensor = {malloc(info->bytes), info->bytes, info->shape};
    require(tensor.data);
    memcpy(tensor.data, list.items[0].data, info->bytes);
    tensor_list_free(&list);
    bytes_free(&contents);
    return tensor;
}

static void write_output(size_t index, const struct run_tensor *output)
{
    char name[32];
    snprintf(name, sizeof name, "output_%zu.npy", index);
    struct named_tensor tensor = {driver.program->outputs[index], output->data, NULL};
    tensor.info.shape = output->shape;
    require(shape_bytes(&output->shape, tensor.info.type, &tensor.info.bytes));
    int fd = openat(driver.folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    require(fd >= 0 && npy_write(fd, &tensor, &driver.error) == 0);
    close(fd);
}

static json_t *describe_call(int status, size_t allocations_before)
{
    json_int_t made = (json_int_t)(allocations - allocations_before);
    struct program_usage usage;
    native_backend.usage(driver.program, &usage);
    return json_pack("{si ss sI sI sI}", "status", status, "message",
                     status < 0 ? driver.error.message : "", "allocations", made, "overflows",
                     (json_int_t)usage.overflows, "arena_bytes", (json_int_t)usage.arena_bytes);
}

static json_t *run(size_t capacity)
{
    const struct program *program = driver.program;
    struct run_tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS];
    for (size_t i = 0; i < program->input_count; i++)
        inputs[i] = read_input(i);
    for (size_t i = 0; i < program->output_count; i++) {
        size_t bytes = program->outputs[i].bytes ? program->outputs[i].bytes : capacity;
        outputs[i] = (struct run_tensor){malloc(bytes), bytes, program->outputs[i].shape};
        require(outputs[i].data);
    }
    size_t before = allocations;
    int status = native_backend.run(
        driver.executable, driver.instance,
        &(struct run){inputs, outputs, driver.job.ahead, .error = &driver.error});
    json_t *answer = describe_call(status, before);
    json_t *shapes = json_array();
    for (size_t i = 0; i < program->output_count; i++) {
        json_array_append_new(shapes, json_string(shape_text(&outputs[i].shape).text));
        if (status == 0)
            write_output(i, &outputs[i]);
        free(outputs[i].data);
    }
    for (size_t i = 0; i < program->input_count; i++)
        free(inputs[i].data);
    json_object_set_new(answer, "shapes", shapes);
    return answer;
}

static void spoil_last_row(const struct carried_input *window, char *data)
{
    ringside_tensor whole = driver.program->inputs[window->input];
    require(shape_bytes(&window->shape, whole.type, &whole.bytes));
    struct window_layout layout = window_layout_of(window, whole.type);
    char *rows = window->history.frames ? allocate(whole.bytes) : data;
    if (rows != data)
        frames_unarrange(&window->history, &whole, rows, data);
    for (size_t lane = 1; lane <= layout.lanes; lane++)
        memset(rows + (lane * layout.rows - 1) * layout.row_bytes, 0xff, layout.row_bytes);
    if (rows != data)
        frames_arrange(&window->history, &whole, data, rows);
}

/* A step that goes in pieces is counted by its products. */
static double piece_arithmetic;
static bool is_in_pieces[MAX_STEPS];

bool __real_batch_multiply(struct op_batch *batch, struct matrix_product *products, size_t first,
                           unsigned threads);
__typeof__(batch_multiply) __wrap_batch_multiply;

bool __wrap_batch_multiply(struct op_batch *batch, struct matrix_product *products, size_t first,
                           unsigned threads)
{
    size_t piece = batch->piece;
    is_in_pieces[driver.job.step] = true;
    bool is_done = __real_batch_multiply(batch, products, first, threads);
    if (batch->piece > piece) {
        size_t columns = products->end_column - products->first_column;
        piece_arithmetic += (double)(batch->count * products->rows * products->depth * columns);
        driver.largest_batch = MAX(driver.largest_batch, batch->count);
    }
    return is_done;
}

/* Gives its multiply-adds. */
static double run_slice(void)
{
    const struct body *body = &((struct machine *)driver.instance)->frame->bodies[BLOCK_AHEAD];
    size_t first = driver.job.step, steps = (size_t)(body->end - body->first);
    uint32_t rows =
        MIN(driver.job.lag.rows, ((struct machine *)driver.instance)->schedule->ahead_passes);
    require(steps < MAX_STEPS);
    piece_arithmetic = 0;
    native_backend.work_ahead(driver.executable, driver.instance,
                              &(struct ahead_job *){&driver.job}, 1, false);
    double sum = piece_arithmetic;
    for (; rows > 0 && rows >= driver.job.lag.rows; rows--, first = 0) {
        for (size_t i = first; i < (rows > driver.job.lag.rows ? steps : driver.job.step); i++) {
            const struct scheduled_node *step = body->first[i].scheduled;
            sum += is_in_pieces[i] || step->passes < rows ? 0 : node_arithmetic(step->node);
            is_in_pieces[i] = false;
        }
    }
    return sum;
}

static json_t *work_ahead(bool restart, size_t most)
{
    struct run_tensor inputs[MAX_TENSORS] = {0};
    size_t count = driver.program->input_count;
    for (size_t i = 0; i < count; i++) {
        const struct carried_input *item = carry_find_input(&driver.carry, i);
        if (item)
            inputs[i] = read_input(i);
        if (item && item->is_window)
            spoil_last_row(item, inputs[i].data);
    }
    if (restart || driver.job.status != RUN_PENDING)
        driver.job = (struct ahead_job){.ahead = driver.job.ahead, .lag = AHEAD_FROM_NOTHING};
    driver.job.inputs = inputs;
    driver.job.error = &driver.error;
    driver.job.status = RUN_PENDING;
    json_t *costs = json_array();
    size_t before = allocations;
    while (driver.job.status == RUN_PENDING && json_array_size(costs) < most)
        json_array_append_new(costs, json_real(run_slice()));
    driver.job.inputs = NULL;
    json_t *answer = describe_call(driver.job.status, before);
    json_object_set_new(answer, "arithmetic", costs);
    for (size_t i = 0; i < count; i++)
        free(inputs[i].data);
    return answer;
}

static struct runner runner(void)
{
    driver.pooled.instance = driver.instance;
    driver.pooled.ahead = driver.job.ahead;
    return (struct runner){&native_backend,   driver.program,      driver.executable,
                           driver.constants,  &driver.pooled,      driver.generation,
                           driver.generation, .keeps_states = true};
}

static json_t *open_session(uint32_t keys)
{
    size_t bytes;
    session_destroy(&driver.session);
    session_free_run(&driver.request);
    require(session_plan(&driver.session, &driver.model->signature, keys, driver.program, &bytes,
                         &driver.error) == 0);
    require(session_allocate(&driver.session, -1, &driver.error) == 0);
    require(session_create_run(&driver.session, &driver.request, &driver.error) == 0);
    return json_integer((json_int_t)bytes);
}

static json_t *tick(uint32_t key, bool runs)
{
    const struct signature *signature = &driver.model->signature;
    struct run *request = &driver.request;
    void *sent[MAX_TENSORS];
    for (size_t i = 0; i < signature->inputs.count; i++) {
        size_t index = signature->inputs.program_index[i];
        request->inputs[index].data = sent[i] = read_input(index).data;
    }
    for (size_t i = 0; i < signature->outputs.count; i++) {
        struct run_tensor *output = &request->outputs[signature->outputs.program_index[i]];
        output->data = allocate(output->capacity = signature->outputs.tensors[i].bytes);
    }
    struct runner now = runner();
    const struct key *record = &driver.session.state->store.keys[key];
    bool was_ready = key_has_work_ahead(record, &now);
    size_t before = allocations;
    int status = runs ? session_begin(&driver.session, &now, key, request)
                      : session_skip(&driver.session, &now, key, request);
    if (status == 0 && runs)
        status = session_run(&now, request);
    if (status == 0 && runs)
        status = session_commit(&driver.session, key, request);
    json_t *answer = describe_call(status, before);
    json_object_set_new(answer, "was_ready", json_boolean(was_ready));
    for (size_t i = 0; status == 0 && runs && i < signature->outputs.count; i++) {
        size_t index = signature->outputs.program_index[i];
        write_output(index, &request->outputs[index]);
    }
    for (size_t i = 0; i < signature->inputs.count; i++)
        free(sent[i]);
    return answer;
}

static json_t *reset(uint32_t key)
{
    struct runner now = runner();
    keyed_state_reset(driver.session.state, &now, key);
    return json_null();
}

static json_t *idle(size_t most)
{
    struct runner now = runner();
    size_t before = allocations, slices = 0;
    double longest = 0;
    driver.largest_batch = 0;
    for (; slices < most; slices++) {
        piece_arithmetic = 0;
        if (!keyed_state_work(driver.session.state, &now))
            break;
        longest = fmax(longest, piece_arithmetic);
    }
    return json_pack("{sI sI sI sf}", "slices", (json_int_t)slices, "allocations",
                     (json_int_t)(allocations - before), "largest_batch",
                     (json_int_t)driver.largest_batch, "longest_pieces", longest);
}

/* With the stored constants of the last one, if there is one. */
static void allocate_generation(void)
{
    const struct program *program = driver.program;
    void **constants = allocate(program->constant_count * sizeof *constants);
    for (size_t i = 0; i < program->constant_count; i++) {
        size_t bytes = program->constants[i].tensor.bytes;
        constants[i] = allocate(bytes);
        if (!driver.constants)
            continue;
        if (program->constants[i].kind != CONSTANT_FOLDED)
            memcpy(constants[i], driver.constants[i], bytes);
        memset(driver.constants[i], 0xff, bytes);
    }
    driver.constants = constants;
    driver.generation++;
}

static json_t *set_constant(size_t index)
{
    allocate_generation();
    struct run_tensor tensor = read_input(0);
    require(tensor.capacity == driver.program->constants[index].tensor.bytes);
    memcpy(driver.constants[index], tensor.data, tensor.capacity);
    free(tensor.data);
    native_backend.destroy_executable(driver.executable);
    require(native_backend.fold(driver.program, driver.constants, &driver.executable,
                                &driver.error) == 0);
    return json_null();
}

static json_t *replan(void)
{
    bool changed;
    require(native_backend.replan(driver.program, &changed, &driver.error) == 0);
    if (changed) {
        native_backend.destroy_instance(driver.instance);
        require(native_backend.create_instance(driver.program, -1, &driver.instance,
                                               &driver.error) == 0);
    }
    return json_boolean(changed);
}

static json_t *list_constants(void)
{
    static const char *const kinds[] = {"parameter", "buffer", "fixed", "folded"};
    json_t *list = json_array();
    for (size_t i = 0; i < driver.program->constant_count; i++) {
        const struct constant *constant = &driver.program->constants[i];
        json_array_append_new(list, json_pack("{ss ss sI}", "name", constant->tensor.name, "kind",
                                              kinds[constant->kind], "bytes",
                                              (json_int_t)constant->tensor.bytes));
    }
    return list;
}

static int compile(struct compiled_model **model)
{
    return compiled_model_create(&(struct backend_choice){.preferred = &native_backend},
                                 &driver.source, &driver.options, model, &driver.error);
}

/* Gives the results other than -ENOMEM, up to the first load that met no failure. */
static json_t *starve(void)
{
    json_t *surprises = json_array();
    for (size_t spared = 0;; spared++) {
        struct compiled_model *model = NULL;
        failing_allocation = allocations + spared + 1;
        int status = compile(&model);
        bool has_failed = allocations >= failing_allocation;
        failing_allocation = 0;
        compiled_model_release(model);
        if (!has_failed)
            return json_pack("{sI so}", "loads", (json_int_t)spared, "surprises", surprises);
        if (status != -ENOMEM)
            json_array_append_new(surprises,
                                  json_string(status < 0 ? driver.error.message : "loaded"));
    }
}

static void load(const char *path, char **words)
{
    for (; words[0] && words[1]; words += 2)
        require(model_options_set(&driver.options, words[0], words[1], &driver.error) == 0);
    require(file_read_path(AT_FDCWD, path, &driver.source.contents, &driver.error) == 0);
    require(compile(&driver.model) == 0);
    struct program *program = driver.program = driver.model->program;
    require(program->input_count <= MAX_TENSORS && program->output_count <= MAX_TENSORS);
    require(carry_resolve(program, &driver.options, &driver.carry, &driver.error) == 0);
    allocate_generation();
    require(native_backend.read_weights(program, driver.constants, &driver.error) == 0);
    require(native_backend.fold(program, driver.constants, &driver.executable, &driver.error) == 0);
    require(native_backend.create_instance(program, -1, &driver.instance, &driver.error) == 0);
    driver.job.ahead = allocate(program->ahead_bytes);
}

static json_t *obey(const char *line)
{
    size_t argument = strtoul(line + strcspn(line, " "), NULL, 10);
    if (strncmp(line, "ahead ", 6) == 0 || strncmp(line, "go_on ", 6) == 0)
        return work_ahead(line[0] == 'a', argument);
    if (strncmp(line, "run ", 4) == 0)
        return run(argument);
    if (strncmp(line, "set ", 4) == 0)
        return set_constant(argument);
    if (strncmp(line, "open ", 5) == 0)
        return open_session((uint32_t)argument);
    if (strncmp(line, "tick ", 5) == 0 || strncmp(line, "skip ", 5) == 0)
        return tick((uint32_t)argument, line[0] == 't');
    if (strncmp(line, "reset ", 6) == 0)
        return reset((uint32_t)argument);
    if (strncmp(line, "idle ", 5) == 0)
        return idle(argument);
    if (strcmp(line, "starve\n") == 0)
        return starve();
    return strcmp(line, "replan\n") == 0 ? replan() : list_constants();
}

static void reply(json_t *answer)
{
    require(json_dumpf(answer, stdout, JSON_ENCODE_ANY) == 0);
    putchar('\n');
    fflush(stdout);
    json_decref(answer);
}

int main(int count, char **words)
{
    require(count >= 3);
    fp_mode_flush_denormals();
    driver.folder = open(words[2], O_DIRECTORY | O_RDONLY);
    load(words[1], words + 3);
    reply(json_integer((json_int_t)driver.program->ahead_bytes));
    for (char line[64]; fgets(line, sizeof line, stdin);)
        reply(obey(line));
    session_destroy(&driver.session);
    session_free_run(&driver.request);
    native_backend.destroy_instance(driver.instance);
    native_backend.destroy_executable(driver.executable);
    compiled_model_release(driver.model);
    free(driver.carry.items);
    bytes_free(&driver.source.contents);
    model_options_free(&driver.options);
    region_free(&driver.region);
    return 0;
}
