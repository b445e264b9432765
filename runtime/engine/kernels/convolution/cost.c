/* Estimates in cycles, for a core that starts two multiply-adds in each. They count the lanes that
 * each kernel leaves idle and the copies that it makes, which is where the layouts differ. */
#include "engine/kernels/convolution/parts.h"

#include <math.h>

#define MULTIPLY_ADD 0.5
#define COPY 2.0
#define CALL 150.0
#define PLANAR_TAP 8.0 /* finding the edges of a strip */

/* Beyond L1, a planar tile takes so much longer, since it touches a few lines of every plane. */
#define L1_FLOATS 8192
#define SCATTERED_PLANES 1.2

/* A planar tile has at least this many output channels. */
#define PLANAR_CHANNELS 4

static double vectors(double floats)
{
    return ceil(floats / (double)ISA_TABLE(pixel_kernels)->lanes);
}

static double pixels_of(const struct convolution *convolution)
{
    return (double)convolution->rows.output * (double)convolution->columns.output;
}

static double depthwise_cost(const struct convolution *convolution, double taps)
{
    const struct window_axis *columns = &convolution->columns;
    double channels = (double)convolution->groups;
    if (convolution->layout != LAYOUT_PLANAR)
        return pixels_of(convolution) * vectors(channels) * (taps * MULTIPLY_ADD + COPY);
    double loads =
        columns->stride > 2 ? (double)ISA_TABLE(pixel_kernels)->lanes : (double)columns->stride;
    size_t tiles = convolution->groups / PLANES_AT_ONCE + convolution->groups % PLANES_AT_ONCE;
    if (slides_down_planes(convolution))
        tiles = 0;
    return (double)convolution->rows.output * vectors((double)columns->output) * taps *
           (channels * loads + (double)tiles * PLANAR_TAP);
}

/* Of one group, with vectors along the output channels. */
static double pixel_cost(const struct convolution *convolution, double depth)
{
    return pixels_of(convolution) * vectors((double)convolution->outputs) *
           (depth * MULTIPLY_ADD + COPY);
}

static double planar_cost(const struct convolution *convolution, double depth)
{
    const struct window_axis *rows = &convolution->rows, *columns = &convolution->columns;
    double pixels = pixels_of(convolution), outputs = (double)convolution->outputs;
    double wide = vectors(pixels) * ceil(outputs / PLANAR_CHANNELS) * PLANAR_CHANNELS *
                  (depth * MULTIPLY_ADD + COPY);
    if (pixels * (double)convolution->inputs > L1_FLOATS)
        wide *= SCATTERED_PLANES;
    double deep = pixel_cost(convolution, depth) + pixels * outputs;
    double copies = 0;
    if (reads_padding(rows) || reads_padding(columns) || columns->stride > 1)
        copies = (double)convolution->inputs * (double)columns->taps * (double)axis_extent(rows) *
                 vectors((double)columns->output * (double)columns->stride);
    return fmin(wide, deep) + copies * COPY;
}

double convolution_cost(const struct convolution *convolution)
{
    struct convolution simple = convolution_simplified(convolution);
    double taps = (double)simple.rows.taps * (double)simple.columns.taps;
    if (is_depthwise(simple.inputs, simple.outputs))
        return depthwise_cost(&simple, taps);
    double depth = taps * (double)simple.inputs;
    if (simple.layout == LAYOUT_PLANAR)
        return (double)simple.groups * planar_cost(&simple, depth);
    if (!winograd_suits(convolution))
        return (double)simple.groups * pixel_cost(&simple, depth);
    double points = (double)winograd_result_rows(&simple) *
                    (double)winograd_tiles(&simple.columns) *
                    (double)winograd_products(simple.winograd);
    double transforms = 2 * COPY * vectors((double)(simple.inputs + simple.outputs));
    depth /= simple.winograd == WINOGRAD_PAIRS ? taps : (double)simple.columns.taps;
    return points * transforms + pixel_cost(&simple, depth * points / pixels_of(&simple));
}

double channelwise_gain(double pixels, double channels, double taps)
{
    return (channels * vectors(pixels) * 2 - pixels * vectors(channels)) * (taps + COPY);
}

double transposition_cost(double floats)
{
    return CALL + 2 * COPY * vectors(floats);
}
