/* The internal operators that run convolutions on the kernels. */
#include "engine/kernels/activation/activation.h"
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>
#include <string.h>

static int pack_run(const struct op_call *call)
{
    const struct filter_layout *layout = call->params;
    const float *weights = call->inputs[0]->data;
    float *packed = call->outputs[0]->data;
    size_t block_size = layout->taps * layout->inputs * FILTER_BLOCK;
    memset(packed, 0, tensor_bytes(call->outputs[0]));
    for (size_t group = 0; group < layout->groups; group++) {
        for (size_t output = 0; output < layout->outputs; output++) {
            float *lane = packed + output / FILTER_BLOCK * block_size + output % FILTER_BLOCK;
            for (size_t input = 0; input < layout->inputs; input++) {
                const float *filter = weights + filter_offset(layout, group, output, input);
                for (size_t tap = 0; tap < layout->taps; tap++)
                    lane[(tap * layout->inputs + input) * FILTER_BLOCK] = filter[tap];
            }
        }
        packed += filter_blocks(layout->outputs) * block_size;
    }
    return 0;
}

static int pack_prepare(struct op_prepare *prepare)
{
    struct filter_layout *layout = prepare->params;
    int status = filter_layout_of(layout, prepare->node, &prepare->inputs[0]->shape,
                                  node_int(prepare->node, "transposed", 0), prepare->error);
    if (status < 0)
        return status;
    prepare->run = pack_run;
    return op_output(prepare, 0,
                     &(ringside_shape){5,
                                       {layout->groups, filter_blocks(layout->outputs),
                                        layout->taps, layout->inputs, FILTER_BLOCK}});
}

struct direct_params {
    const struct convolution_kernels *kernels;
    struct activation activation; /* what is left after the kernels' clipping */
    size_t images, input_size, output_size;

    /* Planned, unless it is a strided transposed one. That is done a phase at a time, into the
     * scratch at `phase_output`. */
    struct convolution convolution;
    bool in_phases;
    size_t phase_output;
};

static bool plan_phase(const struct convolution *whole, ptrdiff_t row, ptrdiff_t column,
                       struct convolution *phase)
{
    *phase = *whole;
    phase->rows = axis_phase(&whole->rows, row);
    phase->columns = axis_phase(&whole->columns, column);
    return convolution_plan(phase);
}

static ptrdiff_t phase_count(const struct window_axis *axis)
{
    return axis->stride < axis->output ? axis->stride : axis->output;
}

static void interleave_phase(const struct convolution *whole, float *output, const float *phase,
                             ptrdiff_t first_row, ptrdiff_t first_column)
{
    const struct window_axis rows = whole->rows, columns = whole->columns;
    for (size_t channel = 0; channel < whole->groups * whole->outputs; channel++) {
        for (ptrdiff_t row = first_row; row < rows.output; row += rows.stride)
            for (ptrdiff_t column = first_column; column < columns.output; column += columns.stride)
                output[row * columns.output + column] = *phase++;
        output += rows.output * columns.output;
    }
}

static void convolve_phases(const struct direct_params *params, struct convolution_data data)
{
    const struct convolution *whole = &params->convolution;
    float *output = data.output;
    data.output = (float *)((char *)data.scratch + params->phase_output);
    for (ptrdiff_t row = 0; row < phase_count(&whole->rows); row++) {
        for (ptrdiff_t column = 0; column < phase_count(&whole->columns); column++) {
            struct convolution phase;
            plan_phase(whole, row, column, &phase);
            params->kernels->run(&phase, &data);
            interleave_phase(whole, output, data.output, row, column);
        }
    }
}

static int direct_run(const struct op_call *call)
{
    const struct direct_params *params = call->params;
    struct convolution_data data = {
        .output = call->outputs[0]->data,
        .input = call->inputs[0]->data,
        .filters = call->inputs[1]->data,
        .bias = call->inputs[2] ? call->inputs[2]->data : NULL,
        .scratch = call->scratch,
    };
    for (size_t image = 0; image < params->images; image++) {
        if (params->in_phases)
            convolve_phases(params, data);
        else
            params->kernels->run(&params->convolution, &data);
        if (params->activation.kind != ACTIVATION_NONE)
            activate(&params->activation, data.output, data.output, params->output_size);
        data.input += params->input_size;
        data.output += params->output_size;
    }
    return 0;
}

static void fuse_activation(struct direct_params *params, const struct activation *activation)
{
    params->convolution.low = -INFINITY;
    params->convolution.high = INFINITY;
    if (activation->kind == ACTIVATION_RELU) {
        params->convolution.low = 0;
    } else if (activation->kind == ACTIVATION_CLIP) {
        params->convolution.low = activation->alpha;
        params->convolution.high = activation->beta;
    } else {
        params->activation = *activation;
    }
}

/* False if some phase's scratch would overflow. */
static bool measure_phases(const struct convolution *whole, size_t *scratch_bytes,
                           size_t *positions)
{
    struct convolution phase;
    for (ptrdiff_t row = 0; row < phase_count(&whole->rows); row++) {
        for (ptrdiff_t column = 0; column < phase_count(&whole->columns); column++) {
            if (!plan_phase(whole, row, column, &phase))
                return false;
            if (phase.scratch_bytes > *scratch_bytes)
                *scratch_bytes = phase.scratch_bytes;
            if (!row && !column)
                *positions = phase.rows.output * phase.columns.output;
        }
    }
    return true;
}

static int plan(struct op_prepare *prepare, bool transposed)
{
    struct direct_params *params = prepare->params;
    struct convolution *convolution = &params->convolution;
    const struct convolution whole = *convolution;
    params->in_phases = transposed && (whole.rows.stride > 1 || whole.columns.stride > 1);
    size_t bytes = 0, positions = 0, offset;
    bool fits = params->in_phases ? measure_phases(&whole, &bytes, &positions)
                : transposed      ? plan_phase(&whole, 0, 0, convolution)
                                  : convolution_plan(convolution);
    if (!fits)
        return fail(prepare->error, -EINVAL, "it needs too much working memory");
    int status = op_scratch(prepare, bytes + convolution->scratch_bytes, 1, &offset);
    if (status == 0 && params->in_phases)
        status = op_scratch(prepare, positions * whole.groups * whole.outputs, sizeof(float),
                            &params->phase_output);
    return status;
}

static int direct_prepare(struct op_prepare *prepare)
{
    struct conv_geometry geometry;
    prepare->run = direct_run;
    int status = conv_prepare_geometry(prepare, &geometry);
    if (status < 0 || !prepare->outputs[0]->count)
        return status;
    const struct filter_layout *layout = &geometry.layout;
    const struct window *window = &geometry.window;
    struct direct_params *params = prepare->params;
    *params = (struct direct_params){
        .kernels = is_depthwise(layout->inputs, layout->outputs) ? ISA_TABLE(depthwise_kernels)
                                                                 : ISA_TABLE(direct_kernels),
        .images = window->output.dims[0],
        .input_size = layout->groups * layout->inputs * window->input_size,
        .output_size = layout->groups * layout->outputs * window->output_size,
        .convolution = {.rows = window_rows(window),
                        .columns = window_columns(window),
                        .groups = layout->groups,
                        .inputs = layout->inputs,
                        .outputs = layout->outputs,
                        .filter_taps = layout->taps},
    };
    fuse_activation(params, node_bytes(prepare->node, "activation", NULL));
    return plan(prepare, layout->transposed);
}

#define DIRECT_CONVOLUTION                                                                         \
    .domain = DOMAIN_INTERNAL, .inputs = "F F F?", .outputs = "F",                                 \
    .params_size = sizeof(struct direct_params), .infer = conv_infer, .prepare = direct_prepare

const struct op direct_conv_ops[] = {
    {.name = "DirectConv", .variant = CONV_FORWARD, DIRECT_CONVOLUTION},
    {.name = "DirectConvTranspose", .variant = CONV_TRANSPOSED, DIRECT_CONVOLUTION},
    {.name = "PackFilters",
     .domain = DOMAIN_INTERNAL,
     .inputs = "F",
     .outputs = "F",
     .params_size = sizeof(struct filter_layout),
     .prepare = pack_prepare},
    {0},
};
