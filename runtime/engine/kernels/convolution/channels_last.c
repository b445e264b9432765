/* Cuts a convolution with the channels last into bands that stay in L2, and hands each to a kernel.
 */
#include "base/checked.h"
#include "engine/kernels/convolution/parts.h"

#include <string.h>

/* What a band reads and writes. It also has enough pixels to be worth fetching the filters. */
#define BAND_FLOATS (48 * 1024)
#define BAND_PIXELS 192
#define BAND_TILES 32 /* of two rows */

/* A band of one row holds whole register tiles. */
#define BAND_COLUMNS 24

static struct window_axis *axis_to_cut(struct convolution *band)
{
    return (struct window_axis *)banded_axis(band);
}

static bool is_padded(const struct convolution *band)
{
    return band->rows.taps && band->columns.taps &&
           (reads_padding(&band->rows) || reads_padding(&band->columns));
}

/* Two cores can share an even number of bands. */
static ptrdiff_t choose_paired_band(const struct convolution *convolution)
{
    ptrdiff_t pairs = winograd_result_rows(convolution);
    ptrdiff_t bands = pairs / pieces(BAND_TILES, winograd_tiles(&convolution->columns));
    return 2 * pieces(pairs, larger(bands / 2 * 2, 1));
}

static ptrdiff_t choose_band(const struct convolution *convolution, const struct window_axis *axis)
{
    if (convolution->winograd == WINOGRAD_PAIRS)
        return choose_paired_band(convolution);
    const struct window_axis *columns = &convolution->columns;
    ptrdiff_t channels = convolution->groups * (convolution->inputs + convolution->outputs);
    ptrdiff_t pixels = larger(BAND_FLOATS / channels, BAND_PIXELS);
    ptrdiff_t halo = (axis->taps - 1) * axis->dilation / axis->stride;
    ptrdiff_t min = larger(axis == columns ? pixels : pieces(pixels, columns->output), 2 * halo);
    ptrdiff_t band = pieces(axis->output, larger(axis->output / min, 1));
    if (axis != columns)
        return band;
    ptrdiff_t unit =
        convolution->winograd ? winograd_tile_outputs(columns) * columns->dilation : BAND_COLUMNS;
    return smaller(pieces(band, unit) * unit, axis->output);
}

bool plan_channels_last(struct convolution *convolution, size_t *floats)
{
    convolution->band = choose_band(convolution, banded_axis(convolution));
    struct convolution band = *convolution;
    axis_to_cut(&band)->output = band.band;
    size_t padded = 0, points = 0;
    if (!is_depthwise(band.inputs, band.outputs) && is_padded(convolution) &&
        !(checked_multiply(axis_extent(&band.rows), axis_extent(&band.columns), &padded) &&
          checked_multiply(padded, band.groups * band.inputs, &padded)))
        return false;
    if (band.winograd && !winograd_scratch(&band, &points))
        return false;
    *floats = padded > points ? padded : points;
    return checked_add(*floats, *floats % 2, floats); /* aligns the table of taps */
}

/* Copies what the band reads of a plane whose pixels have `size` floats, with its padding. */
static float *pad_plane(const struct convolution *band, float *to, const float *from,
                        ptrdiff_t size)
{
    const struct window_axis *rows = &band->rows, *columns = &band->columns;
    ptrdiff_t width = axis_extent(columns), before = larger(-columns->first, 0);
    ptrdiff_t inside = smaller(width, columns->input - columns->first) - before;
    const float *cleared = to;
    for (ptrdiff_t row = rows->first; row < rows->first + axis_extent(rows); row++) {
        if (axis_has(rows, row) && inside > 0) {
            float *start = to + before * size;
            memset((float *)cleared, 0, (start - cleared) * sizeof *to);
            memcpy(start, from + (row * columns->input + columns->first + before) * size,
                   inside * size * sizeof *to);
            cleared = start + inside * size;
        }
        to += width * size;
    }
    memset((float *)cleared, 0, (to - cleared) * sizeof *to);
    return to;
}

/* Makes the band read a padded copy in the scratch instead. */
static void pad_input(struct convolution *band, struct convolution_data *data)
{
    size_t channels = band->groups * band->inputs, plane = band->rows.input * band->columns.input;
    float *to = data->scratch;
    if (band->layout == LAYOUT_CHANNELS_LAST)
        pad_plane(band, to, data->input, channels);
    for (size_t channel = 0; band->layout == LAYOUT_FROM_PLANAR && channel < channels; channel++)
        to = pad_plane(band, to, data->input + channel * plane, 1);
    data->input = data->scratch;
    band->rows.input = axis_extent(&band->rows);
    band->columns.input = axis_extent(&band->columns);
    band->rows.first = band->columns.first = 0;
}

/* Taps that follow each other both in the input and in the filters are listed as one, with more
 * channels. */
static void list_taps(const struct convolution *band, ptrdiff_t pixel_pitch,
                      struct tap_offsets *taps, struct pixel_product *product)
{
    const struct window_axis *rows = &band->rows, *columns = &band->columns;
    bool joined = band->layout == LAYOUT_CHANNELS_LAST && band->groups == 1 &&
                  columns->dilation == 1 && columns->weight_step == 1 && columns->taps;
    ptrdiff_t across = joined ? 1 : columns->taps;
    product->taps = taps;
    product->tap_count = rows->taps * across;
    product->inputs = joined ? band->inputs * columns->taps : band->inputs;
    for (ptrdiff_t row = 0; row < rows->taps; row++) {
        ptrdiff_t pixel = (rows->first + row * rows->dilation) * columns->input + columns->first;
        ptrdiff_t weight = rows->first_weight + row * rows->weight_step + columns->first_weight;
        for (ptrdiff_t column = 0; column < across; column++)
            *taps++ = (struct tap_offsets){(pixel + column * columns->dilation) * pixel_pitch,
                                           (weight + column * columns->weight_step) * band->inputs *
                                               FILTER_BLOCK};
    }
}

static void convolve_directly(struct convolution band, struct convolution_data data,
                              const struct convolution_part *part)
{
    if (is_padded(&band))
        pad_input(&band, &data);
    bool planar = band.layout == LAYOUT_FROM_PLANAR;
    size_t pixel_pitch = planar ? 1 : band.groups * band.inputs;
    size_t block_pitch = band.filter_taps * band.inputs * FILTER_BLOCK, first = part->first_channel;
    struct pixel_product product = {
        .output = data.output + first,
        .input = data.input,
        .filters = data.filters + first / FILTER_BLOCK * block_pitch,
        .bias = data.bias ? data.bias + first : NULL,
        .addend = data.addend ? data.addend + first : NULL,
        .outputs = part->end_channel - first,
        .rows = band.rows.output,
        .columns = band.columns.output,
        .row_pitch = band.rows.stride * band.columns.input * pixel_pitch,
        .column_pitch = band.columns.stride * pixel_pitch,
        .channel_pitch = planar ? band.rows.input * band.columns.input : 1,
        .output_pitch = band.groups * band.outputs,
        .block_pitch = block_pitch,
        .low = band.low,
        .high = band.high,
    };
    const struct pixel_kernels *kernels = ISA_TABLE(pixel_kernels);
    list_taps(&band, pixel_pitch, tap_table(&band, &data), &product);
    for (size_t group = 0; group < band.groups; group++) {
        product.upcoming =
            product.filters + filter_blocks(kernels->panel_outputs) * product.block_pitch;
        kernels->multiply(&product);
        product.output += band.outputs;
        product.input += band.inputs * product.channel_pitch;
        product.filters += filter_blocks(band.outputs) * product.block_pitch;
        product.bias = product.bias ? product.bias + band.outputs : NULL;
        product.addend = product.addend ? product.addend + band.outputs : NULL;
    }
}

static void activate_channels(const struct convolution *band, float *output,
                              const struct convolution_part *part)
{
    float *end = output + band->rows.output * band->columns.output * band->outputs;
    for (; band->activation.kind != ACTIVATION_NONE && output < end; output += band->outputs)
        activate(&band->activation, output + part->first_channel, output + part->first_channel,
                 part->end_channel - part->first_channel);
}

static bool convolve_band(const struct convolution *band, const struct convolution_data *data,
                          const struct convolution_part *part)
{
    bool has_all_channels = part->end_channel - part->first_channel == band->outputs;
    if (is_depthwise(band->inputs, band->outputs)) {
        ISA_TABLE(channelwise_kernels)->convolve(band, data);
    } else if (!band->winograd) {
        convolve_directly(*band, *data, part);
    } else if (!ISA_TABLE(winograd_kernels)
                    ->convolve(band, data, part->first_channel, part->end_channel)) {
        if (!has_all_channels)
            return false;
        convolve_directly(*band, *data, part);
    }
    if (has_all_channels)
        finish_activation(band, data->output);
    else
        activate_channels(band, data->output, part);
    return true;
}

bool convolve_part(const struct convolution *convolution, const struct convolution_data *data,
                   const struct convolution_part *part)
{
    struct convolution band = *convolution;
    struct window_axis *axis = axis_to_cut(&band);
    const struct window_axis whole = *axis;
    size_t pitch = (axis == &band.rows ? band.columns.output : 1) * band.groups * band.outputs;
    for (ptrdiff_t start = part->start; start < part->end; start += band.band) {
        *axis = axis_part(whole, start, smaller(part->end - start, band.band));
        struct convolution_data placed = *data;
        placed.output += start * pitch;
        placed.addend = data->addend ? data->addend + start * pitch : NULL;
        if (!convolve_band(&band, &placed, part))
            return false;
    }
    return true;
}

void pool_channels_last(const struct pooling *pooling, float *output, const float *input)
{
    ISA_TABLE(channelwise_kernels)->pool(pooling, output, input);
}
