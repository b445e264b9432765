/* The internal operators that run convolutions on the kernels. */
#include "engine/kernels/pointwise/move.h"
#include "engine/ops/cost.h"
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/conv_share.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>

struct direct_params {
    size_t images, input_size, output_size;

    /* Planned, unless it is a strided transposed one. That is done a phase at a time, into the
     * scratch at `phase_output`. */
    struct convolution convolution;
    bool in_phases;
    size_t phase_output;

    struct sharing sharing;
    bool shares_images; /* rather than the work on each */

    /* For a run that needs corrections, which come before the addend and the activation. */
    struct window_axis rows, columns; /* with all their taps */
    int64_t multiplying;
    struct activation activation;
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
    const struct window_axis *rows = &whole->rows, *columns = &whole->columns;
    size_t channels = whole->groups * whole->outputs;
    size_t planes = whole->layout == LAYOUT_PLANAR ? channels : 1;
    ptrdiff_t pixel = channels / planes * sizeof(float), line = columns->output * pixel;
    size_t width = (columns->output - first_column - 1) / columns->stride + 1;
    size_t height = (rows->output - first_row - 1) / rows->stride + 1;
    struct move_axis axes[] = {{width, columns->stride * pixel, pixel},
                               {height, rows->stride * line, width * pixel}};
    char *to = (char *)output + first_row * line + first_column * pixel;
    for (size_t plane = 0; plane < planes; plane++)
        ISA_TABLE(move_kernels)
            ->copy(to + plane * rows->output * line,
                   (const char *)phase + plane * height * width * pixel, pixel, axes);
}

static void convolve_phases(const struct direct_params *params, struct convolution_data data,
                            const struct sharing *sharing)
{
    const struct convolution *whole = &params->convolution;
    float *output = data.output;
    data.output = (float *)((char *)data.scratch + params->phase_output);
    for (ptrdiff_t row = 0; row < phase_count(&whole->rows); row++) {
        for (ptrdiff_t column = 0; column < phase_count(&whole->columns); column++) {
            struct convolution phase;
            plan_phase(whole, row, column, &phase);
            share_convolution(&phase, &data, sharing);
            interleave_phase(whole, output, data.output, row, column);
        }
    }
}

static const float *floats_of(const struct op_call *call, enum conv_input input)
{
    return call->inputs[input] ? call->inputs[input]->data : NULL;
}

struct images_job {
    const struct op_call *call;
    const struct direct_params *params;
    const float *addend;
};

static void convolve_some_images(const void *context, struct team_part part)
{
    const struct images_job *job = context;
    const struct direct_params *params = job->params;
    const struct op_call call = sharing_call(&params->sharing, job->call, part);
    const struct sharing each = params->shares_images ? (struct sharing){0} : params->sharing;
    struct cut_range images = cut_range((struct cut){params->images, 1}, part);
    for (size_t image = images.first; image < images.end; image++) {
        struct convolution_data data = {
            .output = (float *)call.outputs[0]->data + image * params->output_size,
            .input = floats_of(&call, CONV_IMAGE) + image * params->input_size,
            .filters = floats_of(&call, CONV_FILTERS),
            .winograd_filters = floats_of(&call, CONV_WINOGRAD),
            .bias = floats_of(&call, CONV_BIAS),
            .addend = job->addend ? job->addend + image * params->output_size : NULL,
            .scratch = call.scratch,
        };
        if (params->in_phases)
            convolve_phases(params, data, &each);
        else
            share_convolution(&params->convolution, &data, &each);
    }
}

static void convolve_images(const struct op_call *call, const struct direct_params *params,
                            const float *addend)
{
    team_run(params->shares_images ? params->sharing.max_parts : 1, convolve_some_images,
             &(struct images_job){call, params, addend});
}

static size_t channel_count(const struct direct_params *params)
{
    return params->convolution.groups * params->convolution.outputs;
}

/* Where an element lies in the output for one image. */
static size_t output_offset(const struct direct_params *params, size_t channel, size_t pixel)
{
    if (params->convolution.layout == LAYOUT_PLANAR)
        return channel * (size_t)(params->rows.output * params->columns.output) + pixel;
    return pixel * channel_count(params) + channel;
}

static bool reads_padding(const struct window_axis *axis, ptrdiff_t output, ptrdiff_t tap)
{
    ptrdiff_t input = axis->first + output * axis->stride + tap * axis->dilation;
    return input < 0 || input >= axis->input;
}

static void apply_padding_terms(const struct direct_params *params, const struct tensor *terms,
                                float *image)
{
    const struct window_axis *rows = &params->rows, *columns = &params->columns;
    size_t taps = params->convolution.filter_taps;
    for (size_t i = 0; terms && i < terms->count; i++) {
        if (!isnan(((const float *)terms->data)[i]))
            continue;
        ptrdiff_t tap = (ptrdiff_t)(i % taps);
        for (ptrdiff_t pixel = 0; pixel < rows->output * columns->output; pixel++)
            if (reads_padding(rows, pixel / columns->output, tap / columns->taps) ||
                reads_padding(columns, pixel % columns->output, tap % columns->taps))
                image[output_offset(params, i / taps, (size_t)pixel)] = NAN;
    }
}

static void apply_leftovers(const struct direct_params *params, const struct tensor *leftovers,
                            float *image)
{
    size_t channels = channel_count(params), pixels = params->output_size / channels;
    for (size_t i = 0; leftovers && i < leftovers->count; i++) {
        size_t channel = i % channels;
        bool multiplies = params->multiplying >> (i / channels) & 1;
        float operand = ((const float *)leftovers->data)[i];
        if (operand == (multiplies ? 1.0f : 0.0f))
            continue;
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            float *y = image + output_offset(params, channel, pixel);
            *y = multiplies ? *y * operand : *y + operand;
        }
    }
}

static void run_with_corrections(const struct op_call *call)
{
    struct direct_params bare = *(const struct direct_params *)call->params;
    bare.convolution.activation = (struct activation){0};
    bare.convolution.low = -INFINITY;
    bare.convolution.high = INFINITY;
    convolve_images(call, &bare, NULL);

    float *output = call->outputs[0]->data;
    size_t count = call->outputs[0]->count;
    for (size_t first = 0; first < count; first += bare.output_size) {
        apply_padding_terms(&bare, call->inputs[CONV_PADDING_TERMS], output + first);
        apply_leftovers(&bare, call->inputs[CONV_LEFTOVERS], output + first);
    }
    const float *addend = floats_of(call, CONV_ADDEND);
    for (size_t i = 0; addend && i < count; i++)
        output[i] += addend[i];
    activate(&bare.activation, output, output, count);
}

static int direct_run(const struct op_call *call)
{
    const float *correction = floats_of(call, CONV_CORRECTION);
    if (correction && *correction != 0)
        run_with_corrections(call);
    else
        convolve_images(call, call->params, floats_of(call, CONV_ADDEND));
    return 0;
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

static int plan_sharing(struct op_prepare *prepare)
{
    struct direct_params *params = prepare->params;
    double each = convolution_work(&params->convolution);
    int status = sharing_prepare(prepare, (double)params->images * each, &params->sharing);
    unsigned parts = params->sharing.max_parts;
    struct cut images = {params->images, 1}, within = {share_count(parts, each), 1};
    params->shares_images = cut_favours(images, within, parts, true);
    if (params->shares_images)
        params->sharing.max_parts = cut_parts(images, parts);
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
    const struct sliding_window *window = &geometry.window;
    struct direct_params *params = prepare->params;
    *params = (struct direct_params){
        .images = window->output.dims[0],
        .input_size = layout->groups * layout->inputs * window->input_size,
        .output_size = layout->groups * layout->outputs * window->output_size,
        .convolution = conv_describe(&geometry, node_int(prepare->node, "layout", LAYOUT_PLANAR)),
        .rows = window_rows(window),
        .columns = window_columns(window),
        .multiplying = node_int(prepare->node, "multiplying", 0),
        .activation = *(const struct activation *)node_bytes(prepare->node, "activation", NULL),
    };
    params->convolution.activation = params->activation;
    params->convolution.winograd =
        (enum winograd)node_int(prepare->node, "winograd", WINOGRAD_NONE);
    status = plan(prepare, layout->transposed);
    return status < 0 ? status : plan_sharing(prepare);
}

/* As Conv's and ConvTranspose's, from the shape that the filters had before they were packed. */
static double direct_cost(const struct node *node)
{
    size_t rank;
    const int64_t *filters = node_ints(node, "filters", &rank);
    bool is_transposed = node->op->variant == CONV_TRANSPOSED;
    double cost = cost_elements(is_transposed ? node->inputs[CONV_IMAGE] : node->outputs[0]);
    for (size_t axis = 1; axis < rank; axis++)
        cost *= (double)filters[axis];
    return cost;
}

#define DIRECT_CONVOLUTION                                                                         \
    .domain = DOMAIN_INTERNAL, .inputs = "F F F? F? F? F? F? F?", .outputs = "F",                  \
    .params_size = sizeof(struct direct_params), .infer = conv_infer, .prepare = direct_prepare,   \
    .cost = direct_cost

const struct op direct_conv_ops[] = {
    {.name = "DirectConv", .variant = CONV_FORWARD, DIRECT_CONVOLUTION},
    {.name = "DirectConvTranspose", .variant = CONV_TRANSPOSED, DIRECT_CONVOLUTION},
    {.name = "ChannelsLastConv", .variant = CONV_FORWARD, DIRECT_CONVOLUTION},
    {.name = "ChannelsLastConvTranspose", .variant = CONV_TRANSPOSED, DIRECT_CONVOLUTION},
    {0},
};
