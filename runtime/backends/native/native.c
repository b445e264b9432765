#include "backends/declaration.h"
#include "backends/description.h"
#include "backends/native/program.h"
#include "base/text.h"
#include "container/costs.h"
#include "container/state/frames.h"
#include "engine/graph/ahead/ahead.h"
#include "engine/graph/edit.h"
#include "engine/graph/passes/infer.h"
#include "engine/graph/passes/passes.h"
#include "engine/graph/passes/work.h"
#include "engine/kernels/isa.h"
#include "engine/ops/signature.h"
#include "formats/catboost/catboost.h"
#include "formats/format.h"
#include "formats/lightgbm/lightgbm.h"
#include "formats/onnx/onnx.h"
#include "formats/torch/torchscript.h"
#include "formats/xgboost/xgboost.h"

#include <stdlib.h>
#include <string.h>

static int read_options(struct native_program *program, const struct model_options *options,
                        struct error *error)
{
    enum { CHECK_SEPARATE, CHECK_POISON, CHECK_NONE };
    static const char *const checks[] = {"separate", "poison", NULL};
    const char *check_name = getenv("RINGSIDE_ARENA_CHECK");
    int check = CHECK_NONE;
    if (check_name && *check_name && parse_choice(check_name, checks, &check, error) < 0)
        return fail_within(error, -EINVAL, "RINGSIDE_ARENA_CHECK");
    const char *planner_name = model_option(options, "planner", 0);
    int planner = PLANNER_REFINED;
    if (planner_name && parse_choice(planner_name, planner_names, &planner, error) < 0)
        return fail_within(error, -EINVAL, "planner");

    program->model->is_seeded = model_option(options, "seed", 0) != NULL;
    program->model->seed = (uint64_t)model_option_number(options, "seed", 0);
    program->model->threads = (unsigned)model_option_number(options, "threads", 1);
    const char *weight_type = model_option(options, "weight-type", 0);
    if (weight_type)
        program->model->weight_type =
            strcmp(weight_type, "float16") == 0 ? RINGSIDE_FLOAT16 : RINGSIDE_BFLOAT16;
    program->limits = model_limits(options);
    program->share_storage = check != CHECK_SEPARATE;
    program->planner = program->share_storage ? (enum planner)planner : PLANNER_BUMP;
    program->works_ahead = model_option_number(options, "work-ahead", 1);
    program->machine_options = (struct machine_options){
        .loop_limit = program->limits.loop,
        .run_limit_ns = program->limits.run,
        .work_limit = program->limits.work,
        .poison = check == CHECK_POISON,
    };
    return 0;
}

static ringside_type tree_input_type(const struct model_options *options)
{
    const char *name = model_option(options, "input-type", 0);
    if (!name)
        return TYPE_UNKNOWN;
    return strcmp(name, "float32") == 0 ? RINGSIDE_FLOAT32 : RINGSIDE_FLOAT64;
}

static int read_torchscript(struct bytes contents, const struct model_options *options,
                            struct model *model, struct error *error)
{
    struct declarations inputs = {0};
    int status = declarations_add_option(&inputs, options, "input", error);
    if (status == 0)
        status = torchscript_read(contents, inputs.tensors, inputs.count, model, error);
    declarations_free(&inputs);
    return status;
}

static int read_model(const struct model_source *source, const struct model_options *options,
                      struct model *model, struct error *error)
{
    enum file_format format;
    int status = format_detect(source->contents, &format, error);
    if (status < 0)
        return status;
    if (format == FORMAT_ONNX)
        status = onnx_read(source, model, error);
    else if (format == FORMAT_TORCHSCRIPT)
        status = read_torchscript(source->contents, options, model, error);
    else if (format == FORMAT_LIGHTGBM)
        status = lightgbm_read(source, tree_input_type(options), model, error);
    else if (format == FORMAT_XGBOOST)
        status = xgboost_read(source, tree_input_type(options), model, error);
    else if (format == FORMAT_CATBOOST)
        status = catboost_read(source, tree_input_type(options), model, error);
    else
        return fail(error,
                    format == FORMAT_TORCH_PACKAGE || format == FORMAT_SHARED_LIBRARY ? -ENOTSUP
                                                                                      : -EINVAL,
                    "this is %s; the native backend runs ONNX, TorchScript and tree models",
                    format_name(format));
    return status < 0 ? status : model_link(model, error);
}

static ringside_tensor describe_value(const char *name, const struct value *value)
{
    return (ringside_tensor){name, value->type, value->shape, value_bytes(value)};
}

static int describe_signature(struct native_program *program, struct error *error)
{
    struct model *model = program->model;
    const struct graph *graph = model->graph;
    size_t output_count = graph->result->input_count;
    ringside_tensor *inputs = model_allocate(model, graph->input_count, sizeof *inputs);
    ringside_tensor *outputs = model_allocate(model, output_count, sizeof *outputs);
    size_t metadata_count;
    const struct metadata_entry *metadata = list_metadata(model, &metadata_count);
    const struct declared_state *states = list_states(model);
    int *time_axes = model_allocate(model, graph->input_count, sizeof *time_axes);
    if (model->out_of_memory)
        return fail_memory(error);

    for (size_t i = 0; i < graph->input_count; i++) {
        inputs[i] = describe_value(graph->inputs[i]->name, graph->inputs[i]);
        time_axes[i] = find_time_axis(graph->inputs[i]);
    }
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = describe_value(graph->outputs[i].name, graph->result->inputs[i]);
        outputs[i].shape = advertised_shape(outputs[i].shape, &graph->outputs[i].shape);
    }
    program->base = (struct program){
        .inputs = inputs,
        .input_count = graph->input_count,
        .outputs = outputs,
        .output_count = output_count,
        .time_axes = time_axes,
        .has_generator = model->generator != NULL,
        .metadata = metadata,
        .metadata_count = metadata_count,
        .states = states,
        .state_count = model->state_count,
    };
    return 0;
}

static int infer_and_simplify(struct model *model, struct error *error)
{
    int status = graph_infer(model->graph, error);
    return status < 0 ? status : model_simplify(model, error);
}

static void native_destroy_program(struct program *base)
{
    struct native_program *program = (struct native_program *)base;
    if (!program)
        return;
    layout_destroy(&program->layout);
    model_destroy(program->model);
    free(program);
}

static int native_load(const struct model_source *source, const struct model_options *options,
                       struct program **result, struct error *error)
{
    int status = isa_check(error);
    if (status < 0)
        return status;
    struct native_program *program = calloc(1, sizeof *program);
    if (!program)
        return fail_memory(error);
    program->model = model_create();
    status = program->model ? read_options(program, options, error) : fail_memory(error);
    if (status == 0)
        status = read_model(source, options, program->model, error);
    if (status == 0)
        status = infer_and_simplify(program->model, error);
    if (status == 0)
        status = describe_signature(program, error);
    if (status == 0)
        *result = &program->base;
    else
        native_destroy_program(&program->base);
    return status;
}

static void describe_known(const struct model *model, const struct carried_input *item,
                           struct known_input *known)
{
    _Static_assert(MAX_HISTORY_TERMS <= MAX_NEWEST_SPANS, "each term is a span");
    const struct frame_layout *history = &item->history;
    known->value = model->graph->inputs[item->input];
    known->time_axis = item->is_window ? item->axis : NO_TIME_AXIS;
    for (size_t term = 0; term < history->term_count; term++) {
        int64_t start = (int64_t)frames_position(history, term, history->frames - 1);
        known->newest[known->newest_count++] =
            (struct axis_span){start, start + history->terms[term]};
    }
    if (item->is_window && !history->frames) {
        int64_t rows = item->shape.dims[item->axis];
        known->newest[known->newest_count++] = (struct axis_span){rows - 1, rows};
    }
}

static int split_work_ahead(struct native_program *program, const struct carry *carry,
                            struct error *error)
{
    struct model *model = program->model;
    program->tick_share = 1;
    if (!program->works_ahead || carry->count == 0)
        return 0;
    struct known_input *known = model_allocate(model, carry->count, sizeof *known);
    if (!known)
        return fail_memory(error);
    for (size_t i = 0; i < carry->count; i++)
        describe_known(model, &carry->items[i], &known[i]);
    return model_work_ahead(model, known, carry->count, &program->tick_share, error);
}

static int lower(struct native_program *program, const struct carry *carry, struct error *error)
{
    struct model *model = program->model;
    for (size_t i = 0; i < carry->count; i++)
        model->graph->inputs[carry->items[i].input]->shape = carry->items[i].shape;
    int status = infer_and_simplify(model, error);
    if (status == 0)
        status = model_check_work(model, program->limits.work, error);
    for (enum rewrite_stage stage = 0; stage <= STAGE_FINISH && status == 0; stage++) {
        status = model_rewrite(model, stage, error);
        if (status == 0 && stage == STAGE_SIMPLIFY)
            status = split_work_ahead(program, carry, error);
    }
    return status;
}

/* By the work ahead, or else by the tick. It takes a schedule to know which is which. */
static bool is_read(const struct model_constant *constant, bool ahead)
{
    for (const struct use *use = constant->value->uses; use; use = use->next)
        if (use->node->is_ahead == ahead && !node_is_folded(use->node) &&
            node_reads_input(use->node, use->index))
            return constant->read_by_runs;
    return false;
}

static int describe_constants(struct native_program *program, struct error *error)
{
    static const enum constant_kind kinds[] = {[STORED_PARAMETER] = CONSTANT_PARAMETER,
                                               [STORED_BUFFER] = CONSTANT_BUFFER,
                                               [STORED_FIXED] = CONSTANT_FIXED};
    const struct constant_table *table = &program->constants;
    struct constant *constants = model_allocate(program->model, table->count, sizeof *constants);
    if (!constants)
        return fail_memory(error);
    for (size_t i = 0; i < table->count; i++) {
        const struct model_constant *item = &table->items[i];
        constants[i] = (struct constant){
            .tensor = describe_value(item->name, item->value),
            .kind = item->value->producer ? CONSTANT_FOLDED : kinds[item->value->role],
            .read_by_runs = is_read(item, false),
        };
    }
    program->base.constants = constants;
    program->base.constant_count = table->count;
    return 0;
}

static bool has_dynamic_shapes(const struct native_program *program)
{
    const struct program *base = &program->base;
    bool is_dynamic = program->schedule.is_dynamic;
    for (size_t i = 0; i < base->input_count; i++)
        is_dynamic |= !value_is_static(program->model->graph->inputs[i]);
    for (size_t i = 0; i < base->output_count; i++)
        is_dynamic |= shape_is_dynamic(&base->outputs[i].shape);
    return is_dynamic;
}

/* A batch of keys reads these once, but has to keep each key's other tensors in the cache. */
static size_t weight_bytes_ahead(const struct constant_table *table)
{
    size_t bytes = 0;
    for (size_t i = 0; i < table->count; i++)
        bytes += is_read(&table->items[i], true) ? value_bytes(table->items[i].value) : 0;
    return bytes;
}

static int native_compile(struct program *base, const struct carry *carry, struct error *error)
{
    struct native_program *program = (struct native_program *)base;
    int status = lower(program, carry ? carry : &(struct carry){0}, error);
    if (status == 0)
        status = constants_collect(program->model, &program->limits, &program->constants, error);
    if (status == 0)
        status = schedule_create(program->model, &program->constants, program->share_storage,
                                 &program->schedule, error);
    if (status == 0)
        status = describe_constants(program, error);
    if (status < 0)
        return status;
    program->has_dynamic_shapes = has_dynamic_shapes(program);
    base->run_time_varies = program->schedule.has_loop;
    base->can_warm_up = !program->schedule.has_loop;
    base->can_outgrow_plan = program->has_dynamic_shapes;
    base->node_count = program->schedule.step_count;
    base->ahead_bytes = program->schedule.ahead_bytes;
    status = layout_create(&program->layout, &program->schedule, program->planner,
                           program->limits.arena, error);
    base->reuses_ahead = program->schedule.ahead_passes > 1;
    base->ahead_scratch_bytes = program->layout.ahead.bytes;
    base->batches_ahead = weight_bytes_ahead(&program->constants) > base->ahead_scratch_bytes * 2;
    return status;
}

static int native_read_weights(struct program *base, void *const *constants, struct error *error)
{
    (void)error;
    struct native_program *program = (struct native_program *)base;
    constants_copy_stored(program->model, &program->constants, constants);
    return 0;
}

static int native_fold(struct program *base, void *const *constants, struct executable **result,
                       struct error *error)
{
    struct native_program *program = (struct native_program *)base;
    int status = constants_fold(program->model, &program->constants, constants, error);
    if (status < 0)
        return status;
    struct executable *executable = malloc(sizeof *executable);
    if (!executable)
        return fail_memory(error);
    *executable = (struct executable){program, constants, ++program->executables_made,
                                      program->has_dynamic_shapes};
    *result = executable;
    return 0;
}

static void native_destroy_executable(struct executable *executable)
{
    free(executable);
}

static void native_usage(const struct program *base, struct program_usage *usage)
{
    const struct layout *layout = &((const struct native_program *)base)->layout;
    usage->arena_bytes = atomic_load_explicit(&layout->arena_bytes, memory_order_relaxed);
    usage->overflows = atomic_load_explicit(&layout->overflows, memory_order_relaxed);
}

const struct backend native_backend = {
    .name = "native",
    .load = native_load,
    .compile = native_compile,
    .destroy_program = native_destroy_program,
    .read_weights = native_read_weights,
    .fold = native_fold,
    .destroy_executable = native_destroy_executable,
    .create_instance = native_create_instance,
    .destroy_instance = native_destroy_instance,
    .run = native_run,
    .work_ahead = native_work_ahead,
    .replan = native_replan,
    .create_probe = native_create_probe,
    .measure = native_measure,
    .add_demand = native_add_demand,
    .forget_demands = native_forget_demands,
    .time_nodes = native_time_nodes,
    .usage = native_usage,
};
