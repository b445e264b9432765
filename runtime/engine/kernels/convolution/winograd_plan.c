/* Where Winograd's method pays, and what it needs beforehand. */
#include "base/checked.h"
#include "engine/kernels/convolution/parts.h"

#include <stdint.h>

/* With fewer channels the transforms outweigh the products, and with fewer tiles fetching the
 * larger filters does. */
#define MIN_CHANNELS 16
#define MIN_PAIRED_CHANNELS 32
#define MIN_TILES 20

/* The share of the direct method's products that it must not exceed. */
#define MAX_PRODUCTS 0.7

static bool can_pair_rows(const struct convolution *unplanned, const struct convolution *simple)
{
    const struct window_axis *rows = &simple->rows;
    return unplanned->rows.taps == 3 && unplanned->columns.taps > 1 && rows->taps == 3 &&
           rows->stride == 1 && rows->dilation == 1 && rows->output > 3 &&
           simple->inputs >= MIN_PAIRED_CHANNELS && simple->outputs >= MIN_PAIRED_CHANNELS;
}

bool winograd_suits(const struct convolution *convolution)
{
    struct convolution simple = convolution_simplified(convolution);
    const struct window_axis *columns = &simple.columns;
    ptrdiff_t width = winograd_width(convolution);
    if (simple.winograd == WINOGRAD_NONE || simple.layout != LAYOUT_CHANNELS_LAST ||
        simple.groups != 1 || simple.inputs < MIN_CHANNELS || simple.outputs < MIN_CHANNELS ||
        !simple.rows.taps || columns->taps != width || columns->weight_step != 1 ||
        columns->stride != 1 || width < 3 || width >= WINOGRAD_POINTS ||
        (simple.winograd == WINOGRAD_PAIRS && !can_pair_rows(convolution, &simple)))
        return false;
    ptrdiff_t tiles = winograd_tiles(columns);
    return tiles * winograd_result_rows(&simple) >= MIN_TILES &&
           (double)(tiles * WINOGRAD_POINTS) <= MAX_PRODUCTS * (double)(columns->output * width);
}

enum winograd winograd_choice(const struct convolution *convolution)
{
    struct convolution tried = *convolution;
    tried.winograd = WINOGRAD_PAIRS;
    while (tried.winograd != WINOGRAD_NONE && !winograd_suits(&tried))
        tried.winograd--;
    return tried.winograd;
}

bool winograd_scratch(const struct convolution *band, size_t *floats)
{
    size_t tiles = winograd_tiles(&band->columns), inputs, results;
    return checked_multiply(winograd_input_rows(band), tiles, &inputs) &&
           checked_multiply(inputs, band->inputs, &inputs) && inputs < SIZE_MAX / 4 &&
           checked_multiply(odd_lines(inputs), winograd_products(band->winograd), &inputs) &&
           checked_multiply(winograd_result_rows(band) * tiles,
                            winograd_result_pitch(band->winograd), &results) &&
           checked_add(inputs, results, floats);
}

size_t winograd_taps(const struct winograd_filters *filters)
{
    size_t rows = filters->form == WINOGRAD_PAIRS ? PAIR_PLANES : filters->taps / filters->width;
    return rows * WINOGRAD_POINTS;
}

/* In pairs, the rows are the filter's own as a polynomial at 0, 1, -1 and infinity. */
static double tap_of_row(const struct winograd_filters *filters, const float *taps, size_t row,
                         size_t column)
{
    const float *tap = taps + column;
    size_t width = filters->width;
    if (filters->form != WINOGRAD_PAIRS || row == 0)
        return tap[row * width];
    if (row == PAIR_PLANES - 1)
        return tap[2 * width];
    return ((double)tap[0] + (row == 1 ? tap[width] : -tap[width]) + tap[2 * width]) / 2;
}

/* A row as a polynomial at a point, with the scale that the other transforms leave out. */
static float row_at_point(const struct winograd_filters *filters, const float *taps, size_t row,
                          size_t point)
{
    static const double places[] = {0, 1, -1, 2, -2, 0.5, -0.5};
    static const double scales[] = {1, -2. / 9, -2. / 9, 1. / 90, 1. / 90, 32. / 45, 32. / 45};
    if (point == WINOGRAD_POINTS - 1)
        return (float)tap_of_row(filters, taps, row, filters->width - 1);
    double sum = 0;
    for (size_t column = filters->width; column--;)
        sum = sum * places[point] + tap_of_row(filters, taps, row, column);
    return (float)(sum * scales[point]);
}

/* They lie in the order in which they are read: for every WINOGRAD_OUTPUTS channels, the packed
 * filters of each product. Without pairs, those have a tap for each row. */
void winograd_pack_filter(const struct winograd_filters *filters, float *packed, size_t output,
                          size_t input, const float *taps)
{
    size_t count = winograd_taps(filters), products = winograd_products(filters->form);
    size_t tap_pitch = filters->inputs * FILTER_BLOCK, block_pitch = count / products * tap_pitch;
    size_t within = output % WINOGRAD_OUTPUTS, first = output - within;
    size_t blocks = filter_blocks(smaller(filters->outputs - first, WINOGRAD_OUTPUTS));
    packed += (filter_blocks(first) * products + within / FILTER_BLOCK) * block_pitch +
              input * FILTER_BLOCK + output % FILTER_BLOCK;
    for (size_t i = 0; i < count; i++)
        packed[i % products * blocks * block_pitch + i / products * tap_pitch] =
            row_at_point(filters, taps, i / WINOGRAD_POINTS, i % WINOGRAD_POINTS);
}
