/* Winograd's method along the columns, at the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity. The
 * inputs of each tile become 8 points, each point is a product over the channels and the row taps,
 * and those give the tile's outputs.
 *
 * In pairs, the method runs down the image too, at 0, 1, -1 and infinity. Four rows of inputs
 * become four planes, whose products are over the channels alone, and those give two rows of
 * outputs. */
#include "engine/kernels/convolution/parts.h"
#include "engine/kernels/vector_math.h"

#include <math.h>

#define MAX_TILE_OUTPUTS 6

/* Rounding errors are shared within a tile, so no output may be this much smaller than the rest. */
#define WIDEST_RANGE 256.0f

/* Steps through the first outputs of a row's tiles. */
struct tile_cursor {
    ptrdiff_t column, phase;
};

VEC_INLINE void next_tile(const struct window_axis *columns, struct tile_cursor *cursor)
{
    cursor->column++;
    if (++cursor->phase == columns->dilation) {
        cursor->phase = 0;
        cursor->column += (winograd_tile_outputs(columns) - 1) * columns->dilation;
    }
}

VEC_INLINE vec scaled_sum(float scale, vec x, vec addend)
{
    return vec_fma(vec_splat(scale), x, addend);
}

VEC_INLINE void inputs_to_points(const vec x[WINOGRAD_POINTS], vec points[WINOGRAD_POINTS])
{
    vec even[] = {scaled_sum(-4.25f, x[4], x[2] + x[6]),
                  scaled_sum(-1.25f, x[4], scaled_sum(0.25f, x[2], x[6])),
                  scaled_sum(-5, x[4], scaled_sum(4, x[2], x[6]))};
    vec odd[] = {scaled_sum(-4.25f, x[3], x[1] + x[5]),
                 scaled_sum(-2.5f, x[3], scaled_sum(2, x[5], 0.5f * x[1])),
                 scaled_sum(-2.5f, x[3], scaled_sum(2, x[1], 0.5f * x[5]))};
    points[0] = scaled_sum(5.25f, x[4] - x[2], x[0] - x[6]);
    UNROLLED
    for (int pair = 0; pair < 3; pair++) {
        points[1 + 2 * pair] = even[pair] + odd[pair];
        points[2 + 2 * pair] = even[pair] - odd[pair];
    }
    points[7] = scaled_sum(5.25f, x[3] - x[5], x[7] - x[1]);
}

VEC_INLINE vec output_of_points(const vec points[WINOGRAD_POINTS], int output, bool is_last,
                                vec bias)
{
    float sign = output % 2 ? -1 : 1, power = (float)(1 << output);
    vec sum = (output == 0 ? bias + points[0]
               : is_last   ? bias + points[7]
                           : bias) +
              scaled_sum(sign, points[2], points[1]);
    sum = scaled_sum(power, scaled_sum(sign, points[4], points[3]), sum);
    return scaled_sum(1 / power, scaled_sum(sign, points[6], points[5]), sum);
}

/* A row of inputs, or a weighted sum of two. */
struct line {
    const float *rows[2];
    float weights[2];
};

VEC_INLINE vec load_line(const struct line *line, ptrdiff_t at, size_t lanes, bool paired)
{
    vec x = vec_load_first(line->rows[0] + at, lanes);
    if (!paired)
        return x;
    return scaled_sum(line->weights[1], vec_load_first(line->rows[1] + at, lanes),
                      line->weights[0] * x);
}

VEC_INLINE void transform_tile(const struct window_axis *columns, ptrdiff_t column,
                               ptrdiff_t channels, struct line line, float *to, size_t point_pitch,
                               ptrdiff_t channel, size_t lanes, bool paired)
{
    vec x[WINOGRAD_POINTS], points[WINOGRAD_POINTS];
    UNROLLED
    for (ptrdiff_t i = 0; i < WINOGRAD_POINTS; i++) {
        ptrdiff_t at = columns->first + column + i * columns->dilation;
        x[i] = axis_has(columns, at) ? load_line(&line, at * channels + channel, lanes, paired)
                                     : vec_zero();
    }
    inputs_to_points(x, points);
    UNROLLED
    for (size_t i = 0; i < WINOGRAD_POINTS; i++)
        vec_store_lanes(to + i * point_pitch + channel, points[i], lanes);
}

/* Writes [tile][channel] for each point, `point_pitch` apart. */
VEC_INLINE void transform_line(const struct convolution *band, float *to, size_t point_pitch,
                               struct line line, bool paired)
{
    const struct window_axis columns = band->columns;
    ptrdiff_t channels = band->inputs, whole = channels - channels % VEC_WIDTH;
    for (struct tile_cursor tile = {0}; tile.column < columns.output; next_tile(&columns, &tile)) {
        for (ptrdiff_t channel = 0; channel < whole; channel += VEC_WIDTH)
            transform_tile(&columns, tile.column, channels, line, to, point_pitch, channel,
                           VEC_WIDTH, paired);
        if (whole < channels)
            transform_tile(&columns, tile.column, channels, line, to, point_pitch, whole,
                           channels - whole, paired);
        to += channels;
    }
}

static const float *input_row(const struct convolution *band, const float *input, ptrdiff_t row)
{
    row += band->rows.first;
    return axis_has(&band->rows, row) ? input + row * band->columns.input * band->inputs : NULL;
}

/* Its rows are NULL if it is all padding. */
static struct line line_of_plane(const struct convolution *band, const float *input, ptrdiff_t pair,
                                 size_t plane)
{
    static const ptrdiff_t rows[PAIR_PLANES][2] = {{0, 2}, {1, 2}, {2, 1}, {1, 3}};
    const float *first = input_row(band, input, 2 * pair + rows[plane][0]);
    const float *second = input_row(band, input, 2 * pair + rows[plane][1]);
    float sign = plane == 1 ? 1 : -1;
    return (struct line){{first ? first : second, second ? second : first},
                         {first ? 1 : 0, second ? sign : 0}};
}

static void transform_inputs(const struct convolution *band, const struct convolution_data *data,
                             size_t row_pitch, size_t point_pitch)
{
    bool paired = band->winograd == WINOGRAD_PAIRS;
    for (ptrdiff_t row = 0; row < winograd_input_rows(band); row++) {
        for (size_t plane = 0; plane < (paired ? PAIR_PLANES : 1); plane++) {
            float *to =
                (float *)data->scratch + plane * WINOGRAD_POINTS * point_pitch + row * row_pitch;
            struct line line = paired ? line_of_plane(band, data->input, row, plane)
                                      : (struct line){.rows = {input_row(band, data->input, row)}};
            if (line.rows[0] && paired)
                transform_line(band, to, point_pitch, line, true);
            else if (line.rows[0])
                transform_line(band, to, point_pitch, line, false);
            for (size_t i = 0; !line.rows[0] && i < WINOGRAD_POINTS; i++)
                memset(to + i * point_pitch, 0, row_pitch * sizeof *to);
        }
    }
}

/* Some output channels of one tile. */
struct tile_results {
    float *points; /* [plane][point][WINOGRAD_OUTPUTS] */
    ptrdiff_t first_channel, channels;
    ptrdiff_t row, column;
};

/* Leaves the points of the upper row in the first plane, and those of the lower in the second. */
VEC_INLINE void planes_to_rows(struct tile_results tile)
{
    const ptrdiff_t plane = (ptrdiff_t)WINOGRAD_POINTS * WINOGRAD_OUTPUTS;
    for (float *point = tile.points; point < tile.points + plane; point += WINOGRAD_OUTPUTS) {
        for (float *at = point; at < point + tile.channels; at += VEC_WIDTH) {
            vec at_one = vec_load(at + plane), at_minus_one = vec_load(at + 2 * plane);
            vec_store(at, vec_load(at) + (at_one + at_minus_one));
            vec_store(at + plane, at_one - at_minus_one - vec_load(at + 3 * plane));
        }
    }
}

/* Magnitudes, summed over the channels that share a lane. */
struct tile_sizes {
    vec each[MAX_TILE_OUTPUTS], total;
};

VEC_INLINE void finish_channels(const struct convolution *band, const struct convolution_data *to,
                                struct tile_results tile, ptrdiff_t count, ptrdiff_t channel,
                                size_t lanes, struct tile_sizes *sizes)
{
    const struct window_axis *columns = &band->columns;
    ptrdiff_t first =
        (tile.row * columns->output + tile.column) * band->outputs + tile.first_channel + channel;
    vec points[WINOGRAD_POINTS];
    UNROLLED
    for (size_t i = 0; i < WINOGRAD_POINTS; i++)
        points[i] = vec_load_first(tile.points + i * WINOGRAD_OUTPUTS + channel, lanes);
    vec bias =
        to->bias ? vec_load_first(to->bias + tile.first_channel + channel, lanes) : vec_zero();
    UNROLLED
    for (int i = 0; i < MAX_TILE_OUTPUTS; i++) {
        if (i >= count)
            break;
        vec y = output_of_points(points, i, i == count - 1, bias);
        sizes->each[i] += vec_abs(y);
        if (tile.row >= band->rows.output || tile.column + i * columns->dilation >= columns->output)
            continue;
        ptrdiff_t at = first + i * columns->dilation * band->outputs;
        if (to->addend)
            y += vec_load_first(to->addend + at, lanes);
        vec_store_lanes(to->output + at, vec_clip(y, vec_splat(band->low), vec_splat(band->high)),
                        lanes);
    }
}

VEC_INLINE struct tile_sizes finish_row(const struct convolution *band,
                                        const struct convolution_data *to, struct tile_results tile,
                                        ptrdiff_t count)
{
    struct tile_sizes sizes = {0};
    ptrdiff_t whole = tile.channels - tile.channels % VEC_WIDTH;
    for (ptrdiff_t channel = 0; channel < whole; channel += VEC_WIDTH)
        finish_channels(band, to, tile, count, channel, VEC_WIDTH, &sizes);
    if (whole < tile.channels)
        finish_channels(band, to, tile, count, whole, tile.channels - whole, &sizes);
    UNROLLED
    for (int i = 0; i < MAX_TILE_OUTPUTS; i++)
        sizes.total += sizes.each[i];
    return sizes;
}

VEC_INLINE bool finish_tile(const struct convolution *band, const struct convolution_data *to,
                            struct tile_results tile, ptrdiff_t count)
{
    const struct window_axis *columns = &band->columns;
    ptrdiff_t rows = band->winograd == WINOGRAD_PAIRS ? 2 : 1;
    if (rows == 2)
        planes_to_rows(tile);
    struct tile_sizes sizes[2];
    vec total = vec_zero();
    for (ptrdiff_t r = 0; r < rows; r++) {
        struct tile_results row = tile;
        row.points += r * WINOGRAD_POINTS * WINOGRAD_OUTPUTS;
        row.row += r;
        sizes[r] = finish_row(band, to, row, count);
        total = vec_max_or_nan(total, sizes[r].total);
    }
    bool exact = !vec_mask_bits(vec_is_nan(total * 0.0f));
    for (ptrdiff_t r = 0; r < smaller(rows, band->rows.output - tile.row); r++)
        for (int i = 0; i < count && tile.column + i * columns->dilation < columns->output; i++)
            exact &= vec_mask_bits(vec_less_equal(total, sizes[r].each[i] * WIDEST_RANGE)) != 0;
    return exact;
}

/* The copies show the compiler that the stores do not change them. */
VEC_INLINE bool finish_tiles(struct convolution band, struct convolution_data data,
                             struct tile_results results, ptrdiff_t count)
{
    for (results.row = 0; results.row < band.rows.output;
         results.row += band.winograd == WINOGRAD_PAIRS ? 2 : 1) {
        for (struct tile_cursor tile = {0}; tile.column < band.columns.output;
             next_tile(&band.columns, &tile)) {
            results.column = tile.column;
            if (!finish_tile(&band, &data, results, count))
                return false;
            results.points += winograd_result_pitch(band.winograd);
        }
    }
    return true;
}

static __attribute__((noinline)) bool finish_band(const struct convolution *band,
                                                  const struct convolution_data *data,
                                                  struct tile_results results)
{
    ptrdiff_t count = winograd_tile_outputs(&band->columns);
    return count == MAX_TILE_OUTPUTS ? finish_tiles(*band, *data, results, MAX_TILE_OUTPUTS)
                                     : finish_tiles(*band, *data, results, count);
}

/* All that the products of a band share. */
static struct pixel_product band_product(const struct convolution *band, struct tap_offsets *taps)
{
    const struct window_axis *rows = &band->rows;
    bool paired = band->winograd == WINOGRAD_PAIRS;
    size_t tiles = winograd_tiles(&band->columns), row_pitch = tiles * band->inputs;
    size_t tap_pitch = band->inputs * FILTER_BLOCK;
    for (ptrdiff_t tap = 0; tap < rows->taps; tap++) {
        ptrdiff_t filter_row = (rows->first_weight + tap * rows->weight_step) / band->columns.taps;
        taps[tap] = (struct tap_offsets){tap * rows->dilation * row_pitch, filter_row * tap_pitch};
    }
    return (struct pixel_product){
        .taps = taps,
        .tap_count = paired ? 1 : rows->taps,
        .inputs = band->inputs,
        .rows = winograd_result_rows(band),
        .columns = tiles,
        .row_pitch = rows->stride * row_pitch,
        .column_pitch = band->inputs,
        .channel_pitch = 1,
        .output_pitch = winograd_result_pitch(band->winograd),
        .block_pitch = (paired ? 1 : band->filter_taps / band->columns.taps) * tap_pitch,
        .low = -INFINITY,
        .high = INFINITY,
    };
}

static bool convolve_band(const struct convolution *band, const struct convolution_data *data,
                          size_t first_channel, size_t end_channel)
{
    struct pixel_product product = band_product(band, tap_table(band, data));
    size_t products = winograd_products(band->winograd), row_pitch = product.columns * band->inputs;
    size_t input_pitch = odd_lines(winograd_input_rows(band) * row_pitch);
    float *inputs = data->scratch, *results = inputs + products * input_pitch;
    transform_inputs(band, data, row_pitch, input_pitch);

    product.filters =
        data->winograd_filters + filter_blocks(first_channel) * products * product.block_pitch;
    for (size_t first = first_channel; first < end_channel; first += WINOGRAD_OUTPUTS) {
        product.outputs = smaller(end_channel - first, WINOGRAD_OUTPUTS);
        for (size_t i = 0; i < products; i++) {
            product.output = results + i * WINOGRAD_OUTPUTS;
            product.input = inputs + i * input_pitch;
            product.upcoming =
                product.filters + filter_blocks(product.outputs) * product.block_pitch;
            ISA_NAME(pixel_kernels).multiply(&product);
            product.filters = product.upcoming;
        }
        struct tile_results all = {results, first, .channels = product.outputs};
        if (!finish_band(band, data, all))
            return false;
    }
    return true;
}

const struct winograd_kernels ISA_NAME(winograd_kernels) = {convolve_band};
