/* MaxPool, AveragePool and LpPool, and the first two for images with their channels last. */
#include "engine/ops/cost.h"
#include "engine/ops/element.h"
#include "engine/ops/spatial/conv_share.h"
#include "engine/ops/spatial/sliding_window.h"
#include "engine/ops/spatial/spatial.h"

#include <math.h>

struct pool_params {
    struct sliding_window window;
    enum pool_kind kind;
    size_t planes;
    unsigned threads;
    bool is_tuned; /* a kernel computes the values, if not the indices */
    bool channels_last;
    bool counts_padding;
    bool column_major; /* of the indices */
    double power;
};

/* How many taps of one output an average counts along one axis. */
static ptrdiff_t counted_taps(const struct pool_params *params, int index, ptrdiff_t output)
{
    struct window_axis axis = params->window.axes[index];
    if (params->counts_padding) {
        axis.input += params->window.end_pads[index] - axis.first;
        axis.first = 0;
    }
    ptrdiff_t taps = axis_trim(axis_part(axis, output, 1)).taps;
    return taps ? taps : 1;
}

static int tuned_run(const struct op_call *call)
{
    const struct pool_params *params = call->params;
    const struct sliding_window *window = &params->window;
    struct pooling pooling = {.rows = axis_trim(window_rows(window)),
                              .columns = axis_trim(window_columns(window)),
                              .channels = params->channels_last ? (size_t)window->output.dims[1]
                                                                : params->planes};
    if (params->kind == POOL_AVERAGE) {
        float *rows = call->scratch, *columns = rows + pooling.rows.output;
        for (ptrdiff_t i = 0; i < pooling.rows.output; i++)
            rows[i] = window->rank == 2 ? (float)counted_taps(params, 0, i) : 1;
        for (ptrdiff_t i = 0; i < pooling.columns.output; i++)
            columns[i] = (float)counted_taps(params, window->rank - 1, i);
        pooling.row_counts = rows;
        pooling.column_counts = columns;
    }
    for (size_t plane = 0; plane < params->planes; plane += pooling.channels) {
        float *output = (float *)call->outputs[0]->data + plane * window->output_size;
        const float *input = (const float *)call->inputs[0]->data + plane * window->input_size;
        if (params->channels_last)
            share_pooling(&pooling, output, input, params->threads);
        else
            ISA_TABLE(pool_kernels)->windows(&pooling, output, input);
    }
    return 0;
}

static int64_t column_major_index(const struct sliding_window *window, int64_t index)
{
    int64_t reversed = 0;
    for (int i = window->rank - 1; i >= 0; i--) {
        reversed = reversed * window->axes[i].input + index % window->axes[i].input;
        index /= window->axes[i].input;
    }
    return reversed;
}

/* Where one output position reads in each plane. */
struct pool_taps {
    size_t position, count;
    const size_t *places;
};

/* The first tap with the largest element, or the last with NaN. */
static size_t find_largest(const struct tensor *input, size_t first, struct pool_taps taps,
                           double *largest)
{
    size_t winner = 0;
    *largest = -INFINITY;
    for (size_t i = 0; i < taps.count; i++) {
        double x = element_get(input, first + taps.places[i]);
        if (x > *largest || isnan(x)) {
            *largest = x;
            winner = i;
        }
    }
    return winner;
}

/* The same, given that element, which is not NaN. A branch would be unpredictable. */
static size_t find_known_largest(const float *plane, struct pool_taps taps, float largest)
{
    size_t winner = 0;
    for (size_t i = taps.count; i-- > 0;)
        winner = plane[taps.places[i]] >= largest ? i : winner;
    return winner;
}

static void pool_maximum(const struct op_call *call, size_t plane, struct pool_taps taps)
{
    const struct pool_params *params = call->params;
    const struct tensor *input = call->inputs[0];
    size_t first = plane * params->window.input_size, winner;
    size_t index = plane * params->window.output_size + taps.position;
    float known = params->is_tuned ? ((const float *)call->outputs[0]->data)[index] : NAN;
    if (isnan(known)) {
        double largest;
        winner = find_largest(input, first, taps, &largest);
        element_set(call->outputs[0], index, largest);
    } else {
        winner = find_known_largest((const float *)input->data + first, taps, known);
    }
    if (!call->outputs[1])
        return;
    int64_t best = taps.count ? (int64_t)taps.places[winner] : -1;
    if (params->column_major && best >= 0)
        best = column_major_index(&params->window, best);
    ((int64_t *)call->outputs[1]->data)[index] = best < 0 ? best : (int64_t)first + best;
}

static void pool_sum(const struct op_call *call, size_t plane, struct pool_taps taps,
                     double divisor)
{
    const struct pool_params *params = call->params;
    const struct sliding_window *window = &params->window;
    double sum = 0;
    for (size_t i = 0; i < taps.count; i++) {
        double x = element_get(call->inputs[0], plane * window->input_size + taps.places[i]);
        sum += params->kind == POOL_LP ? norm_term(x, params->power) : x;
    }
    element_set(call->outputs[0], plane * window->output_size + taps.position,
                params->kind == POOL_LP ? norm_of_total(sum, params->power) : sum / divisor);
}

static double counted_window(const struct pool_params *params, size_t position)
{
    double count = 1;
    for (int i = params->window.rank - 1; i >= 0; position /= params->window.axes[i--].output)
        count *=
            (double)counted_taps(params, i, (ptrdiff_t)position % params->window.axes[i].output);
    return count;
}

/* Finding a window's taps costs more than reading them, so the planes share that. */
static int plain_run(const struct op_call *call)
{
    const struct pool_params *params = call->params;
    size_t *places = call->scratch;
    if (params->is_tuned)
        tuned_run(call);
    for (size_t position = 0; position < params->window.output_size; position++) {
        struct pool_taps taps = {.position = position, .places = places};
        struct window_cursor tap;
        for (cursor_start(&tap, &params->window, position); !tap.done; cursor_advance(&tap))
            places[taps.count++] = (size_t)tap.input;
        double divisor = params->kind == POOL_AVERAGE ? counted_window(params, position) : 1;
        for (size_t plane = 0; plane < params->planes; plane++) {
            if (params->kind == POOL_MAX)
                pool_maximum(call, plane, taps);
            else
                pool_sum(call, plane, taps, divisor);
        }
    }
    return 0;
}

/* A bound on the taps of a window that do not read padding. */
static size_t most_taps(const struct sliding_window *window)
{
    return window->taps < window->input_size ? window->taps : window->input_size;
}

/* The kernels try every tap at every position, which a window of mostly padding would make slow. */
static bool suits_kernels(const struct sliding_window *window)
{
    for (int i = 0; i < window->rank; i++)
        if (axis_trim(window->axes[i]).taps > 2 * window->axes[i].input)
            return false;
    return window->rank <= 2;
}

static bool has_channels_last(const struct node *node)
{
    return node->op->domain != NULL;
}

static int resolve(struct sliding_window *window, const struct node *node, ringside_shape input,
                   ringside_shape *output, struct error *error)
{
    input = has_channels_last(node) ? shape_planar(input) : input;
    int status = window_resolve(window, node, &input, NULL, false, error);
    if (status == 0)
        *output = has_channels_last(node) ? shape_channels_last(window->output) : window->output;
    return status;
}

static int pool_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    const struct tensor *input = prepare->inputs[0];
    struct pool_params *params = prepare->params;
    struct sliding_window *window = &params->window;
    params->kind = node->op->variant;
    params->counts_padding = node_int(node, "count_include_pad", 0);
    params->column_major = node_int(node, "storage_order", 0);
    params->channels_last = has_channels_last(node);
    params->threads = share_threads(prepare);
    ringside_shape shape;
    int status = node_power(node, &params->power, prepare->error);
    if (status == 0)
        status = resolve(window, node, input->shape, &shape, prepare->error);
    if (status == 0)
        status = op_output(prepare, 0, &shape);
    bool has_indices = params->kind == POOL_MAX && prepare->outputs[1];
    if (status == 0 && has_indices)
        status = op_output(prepare, 1, &shape);
    if (status < 0)
        return status;

    params->planes = shape_product(&window->output, 0, 2);
    params->is_tuned = params->channels_last || (input->type == RINGSIDE_FLOAT32 &&
                                                 suits_kernels(window) && params->kind != POOL_LP);
    prepare->run = params->is_tuned && !has_indices ? tuned_run : plain_run;
    size_t offset;
    if (prepare->run == plain_run)
        return op_scratch(prepare, most_taps(window), sizeof(size_t), &offset);
    if (params->kind != POOL_AVERAGE)
        return 0;
    return op_scratch(prepare, window_rows(window).output + window_columns(window).output,
                      sizeof(float), &offset);
}

static int pool_infer(struct node *node, struct error *error)
{
    (void)error;
    struct sliding_window window;
    ringside_shape shape;
    if (resolve(&window, node, node->inputs[0]->shape, &shape, NULL) == 0)
        for (size_t i = 0; i < node->output_count; i++)
            node->outputs[i]->shape = shape;
    return 0;
}

static double pool_cost(const struct node *node)
{
    size_t count;
    const int64_t *kernel = node_ints(node, "kernel_shape", &count);
    double cost = cost_elements(node->outputs[0]);
    for (size_t i = 0; i < count; i++)
        cost *= fmin((double)kernel[i], cost_dimension(node->inputs[0], 2 + (int)i));
    return cost;
}

#define POOLING                                                                                    \
    .since = 1, .inputs = "T", .params_size = sizeof(struct pool_params), .infer = pool_infer,     \
    .prepare = pool_prepare, .cost = pool_cost

#define CHANNELS_LAST .domain = DOMAIN_INTERNAL, .types = TYPES_FLOAT32, POOLING

const struct op pool_ops[] = {
    {.name = "AveragePool",
     .version = 22,
     .attributes = "auto_pad:s ceil_mode:i count_include_pad:i dilations:i kernel_shape:i pads:i"
                   " strides:i",
     .outputs = "T",
     .types = TYPES_FLOAT,
     .variant = POOL_AVERAGE,
     POOLING},
    {.name = "LpPool",
     .version = 22,
     .attributes = "auto_pad:s ceil_mode:i dilations:i kernel_shape:i p:f p:i pads:i strides:i",
     .outputs = "T",
     .types = TYPES_FLOAT,
     .variant = POOL_LP,
     POOLING},
    {.name = "MaxPool",
     .version = 22,
     .attributes = "auto_pad:s ceil_mode:i dilations:i kernel_shape:i pads:i storage_order:i "
                   "strides:i",
     .outputs = "T L?",
     .types = TYPES_FLOAT | TYPE_BIT(RINGSIDE_INT8) | TYPE_BIT(RINGSIDE_UINT8),
     .variant = POOL_MAX,
     POOLING},
    {.name = "ChannelsLastAveragePool", .outputs = "T", .variant = POOL_AVERAGE, CHANNELS_LAST},
    {.name = "ChannelsLastMaxPool", .outputs = "T L?", .variant = POOL_MAX, CHANNELS_LAST},
    {0},
};
