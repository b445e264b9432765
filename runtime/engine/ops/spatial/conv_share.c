#include "engine/ops/spatial/conv_share.h"

#include "base/threads/deal.h"

#include <stdatomic.h>
#include <sys/param.h>

/* Depthwise filters reuse nothing, so a multiply-add takes as long as this many. */
#define DEPTHWISE_WORK 4

/* Parts of a single row hold whole register tiles. */
#define COLUMN_STEP 24

/* For each core. With fewer, the last item would keep the others waiting for too long. */
#define DEALT_ITEMS 3

/* Planar tiles are this many output channels deep. */
#define PLANE_STEP (2 * FILTER_BLOCK)

struct convolution_job {
    const struct convolution *convolution;
    struct convolution_data data;
    size_t scratch_pitch;
    struct cut cut;
    ptrdiff_t start, end;    /* of the band whose channels are cut */
    atomic_bool *is_inexact; /* for some of those channels */
};

double convolution_work(const struct convolution *convolution)
{
    size_t pixels = (size_t)(convolution->rows.output * convolution->columns.output);
    double work = product_work(pixels, convolution->groups * convolution->outputs,
                               convolution->inputs * convolution->filter_taps);
    return is_depthwise(convolution->inputs, convolution->outputs) ? DEPTHWISE_WORK * work : work;
}

static struct convolution_data data_for(const struct convolution_job *job, struct team_part part)
{
    struct convolution_data data = job->data;
    data.scratch = (char *)data.scratch + part.index * job->scratch_pitch;
    return data;
}

static void run_job(struct convolution_job *job, struct cut cut, unsigned parts, team_job *body)
{
    job->cut = cut;
    team_run(cut_parts(cut, parts), body, job);
}

/* Some groups of a planar convolution, or some channels of its only group, are one of their own. */
static void convolve_planes(const void *context, struct team_part part)
{
    const struct convolution_job *job = context;
    struct convolution own = *job->convolution;
    struct convolution_data data = data_for(job, part);
    struct cut_range range = cut_range(job->cut, part);
    size_t channel = range.first, filters = range.first * own.filter_taps * own.inputs;
    if (own.groups == 1) {
        own.outputs = range.end - range.first;
    } else {
        own.groups = range.end - range.first;
        channel *= own.outputs;
        if (!is_depthwise(own.inputs, own.outputs))
            filters *= filter_blocks(own.outputs) * FILTER_BLOCK;
        data.input += range.first * own.inputs * (size_t)(own.rows.input * own.columns.input);
    }
    data.output += channel * (size_t)(own.rows.output * own.columns.output);
    data.filters += filters;
    data.bias = data.bias ? data.bias + channel : NULL;
    convolve(&own, &data);
}

static void convolve_pixels(const void *context, struct team_part part)
{
    const struct convolution_job *job = context;
    struct convolution_data data = data_for(job, part);
    struct cut_range range = cut_range(job->cut, part);
    struct convolution_part pixels = {(ptrdiff_t)range.first, (ptrdiff_t)range.end, 0,
                                      job->convolution->outputs};
    pixels.end = MIN(pixels.end, banded_axis(job->convolution)->output);
    convolve_part(job->convolution, &data, &pixels);
}

static void convolve_channels(const void *context, struct team_part part)
{
    const struct convolution_job *job = context;
    struct convolution_data data = data_for(job, part);
    struct cut_range range = cut_range(job->cut, part);
    struct convolution_part channels = {job->start, job->end, range.first, range.end};
    if (!convolve_part(job->convolution, &data, &channels))
        atomic_store_explicit(job->is_inexact, true, memory_order_relaxed);
}

static void convolve_dealt_band(const void *context, struct team_part part, size_t band)
{
    const struct convolution_job *job = context;
    const struct convolution *whole = job->convolution;
    struct convolution_data data = data_for(job, part);
    ptrdiff_t start = (ptrdiff_t)band * whole->band;
    ptrdiff_t end = MIN(start + whole->band, banded_axis(whole)->output);
    convolve_part(whole, &data, &(struct convolution_part){start, end, 0, whole->outputs});
}

static void convolve_dealt_channels(const void *context, struct team_part part, size_t step)
{
    const struct convolution_job *job = context;
    const struct convolution *whole = job->convolution;
    struct convolution_data data = data_for(job, part);
    size_t first = step * CONVOLUTION_CHANNEL_STEP;
    size_t end = MIN(first + CONVOLUTION_CHANNEL_STEP, whole->outputs);
    convolve_part(whole, &data,
                  &(struct convolution_part){0, banded_axis(whole)->output, first, end});
}

/* As on one core, Winograd's method is kept or given up for all the channels of a band. */
static void share_channels(struct convolution_job *job, struct cut channels, unsigned parts)
{
    const struct convolution *convolution = job->convolution;
    struct convolution direct = *convolution;
    direct.winograd = WINOGRAD_NONE;
    ptrdiff_t end = banded_axis(convolution)->output;
    ptrdiff_t step = convolution->winograd ? convolution->band : end;
    for (job->start = 0; job->start < end; job->start += step) {
        atomic_bool is_inexact = false;
        struct convolution_job band = *job;
        band.is_inexact = &is_inexact;
        band.end = MIN(job->start + step, end);
        run_job(&band, channels, parts, convolve_channels);
        if (!is_inexact)
            continue;
        band.convolution = &direct;
        run_job(&band, channels, parts, convolve_channels);
    }
}

static void share_channels_last(struct convolution_job *job, unsigned parts)
{
    const struct convolution *convolution = job->convolution;
    const struct window_axis *axis = banded_axis(convolution);
    struct cut pixels = {(size_t)axis->output, axis == &convolution->rows ? 1 : COLUMN_STEP};
    size_t band = (size_t)convolution->band;
    size_t bands = (pixels.count + band - 1) / band;
    if (convolution->winograd)
        pixels = (struct cut){bands * band, band};
    struct cut channels = {convolution->groups == 1 ? convolution->outputs : 1,
                           CONVOLUTION_CHANNEL_STEP};
    /* Every core reads all of the input, or else all of the filters. */
    bool has_more_filters = convolution->outputs * convolution->filter_taps >
                            (size_t)(convolution->rows.input * convolution->columns.input);
    bool cuts_channels = cut_favours(channels, pixels, parts, has_more_filters);
    size_t items = cuts_channels ? (channels.count + channels.step - 1) / channels.step : bands;
    bool deals = items >= (size_t)DEALT_ITEMS * parts &&
                 convolution_work(convolution) >= (double)items * MIN_DEALT_WORK;
    if (deals && !cuts_channels)
        team_deal(parts, items, convolve_dealt_band, job);
    else if (deals && !convolution->winograd) /* or each item would transform all the inputs */
        team_deal(parts, items, convolve_dealt_channels, job);
    else if (cuts_channels)
        share_channels(job, channels, parts);
    else
        run_job(job, pixels, parts, convolve_pixels);
}

void share_convolution(const struct convolution *convolution, const struct convolution_data *data,
                       const struct sharing *sharing)
{
    unsigned parts = sharing->max_parts;
    if (parts > 1)
        parts = share_count(parts, convolution_work(convolution));
    if (parts <= 1) {
        convolve(convolution, data);
        return;
    }
    struct convolution_job job = {convolution, *data, .scratch_pitch = sharing->scratch_pitch};
    if (convolution->layout != LAYOUT_PLANAR)
        share_channels_last(&job, parts);
    else if (convolution->groups > 1)
        run_job(&job, (struct cut){convolution->groups, 1}, parts, convolve_planes);
    else
        run_job(&job, (struct cut){convolution->outputs, PLANE_STEP}, parts, convolve_planes);
}

struct pooling_job {
    const struct pooling *pooling;
    float *output;
    const float *input;
};

static void pool_rows(const void *context, struct team_part part)
{
    const struct pooling_job *job = context;
    struct pooling own = *job->pooling;
    struct cut_range rows = cut_range((struct cut){(size_t)own.rows.output, 1}, part);
    own.rows = axis_part(own.rows, (ptrdiff_t)rows.first, (ptrdiff_t)(rows.end - rows.first));
    own.row_counts = own.row_counts ? own.row_counts + rows.first : NULL;
    size_t row_floats = (size_t)own.columns.output * own.channels;
    pool_channels_last(&own, job->output + rows.first * row_floats, job->input);
}

void share_pooling(const struct pooling *pooling, float *output, const float *input,
                   unsigned threads)
{
    const struct window_axis *rows = &pooling->rows, *columns = &pooling->columns;
    double taps = (double)(rows->output * rows->taps) * (double)(columns->output * columns->taps);
    unsigned parts = share_count(threads, DEPTHWISE_WORK * taps * (double)pooling->channels);
    team_run(cut_parts((struct cut){(size_t)rows->output, 1}, parts), pool_rows,
             &(struct pooling_job){pooling, output, input});
}
