/* ConvInteger. It becomes IntegerConv, which also takes its filters packed. That copies the windows
 * of a few positions into rows, and multiplies those. It needs an image's channels last, which for
 * ChannelsLastIntegerConv they already are, as are those of its result. */
#include "engine/ops/dense/elements.h"
#include "engine/ops/movement/strided_copy.h"
#include "engine/ops/quantized/quantized.h"
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/spatial.h"

#include <sys/param.h>

/* A multiple of the rows of every tile. */
#define POSITION_STEP 8

/* A depthwise multiply-add takes as long as so many others. */
#define DEPTHWISE_WORK 8

struct integer_conv {
    struct conv_geometry geometry;
    bool has_channels_last;
    bool is_pointwise; /* the pixels are the windows */
    bool is_depthwise; /* the layout then has one group, whose windows are not summed over the
                          channels */
    bool cuts_columns;
    ptrdiff_t inside, beyond;      /* the outputs of the last axis that read no padding along it */
    struct strided_copy to_pixels; /* from planes to [position, channel] */
    size_t pixels, windows, rows;  /* offsets in the scratch; the parts share the pixels */
    struct requantization levels;
    struct sharing sharing;
};

/* Neighbours along the last axis, whose windows meet the same padding. */
struct window_stretch {
    const struct integer_conv *conv;
    ptrdiff_t position[WINDOW_MAX_RANK];
    size_t count, depth;
    uint8_t padding;
};

/* Copies the taps along axis `index` and the later ones, which take `bytes` of each window, from a
 * part of the image that takes `extent`. */
static void gather_axis(const struct window_stretch *stretch, int index, uint8_t *to, size_t bytes,
                        const uint8_t *from, size_t extent)
{
    const struct sliding_window *window = &stretch->conv->geometry.window;
    const struct window_axis *axis = &window->axes[index];
    size_t tap_bytes = bytes / (size_t)axis->taps,
           step = axis->input ? extent / (size_t)axis->input : 0;
    bool is_last = index == window->rank - 1;
    ptrdiff_t at = axis->first + stretch->position[index] * axis->stride;
    for (ptrdiff_t tap = 0, taps = 1; tap < axis->taps; tap += taps, at += taps * axis->dilation) {
        uint8_t *target = to + (size_t)tap * tap_bytes;
        taps = 1;
        if (at < 0 || at >= axis->input) {
            for (size_t i = 0; i < stretch->count; i++)
                memset(target + i * stretch->depth, stretch->padding, tap_bytes);
        } else if (!is_last) {
            gather_axis(stretch, index + 1, target, tap_bytes, from + (size_t)at * step, step);
        } else {
            if (axis->dilation == 1 && step == tap_bytes)
                taps = MIN(axis->taps - tap, axis->input - at);
            copy_rows(target, stretch->depth, from + (size_t)at * step, (size_t)axis->stride * step,
                      (size_t)taps * tap_bytes, stretch->count);
        }
    }
}

/* Of the product's rows, from position `first` on. Padding is the zero point. */
static void gather_windows(const struct integer_conv *conv, const struct integer_product *product,
                           uint8_t *to, const uint8_t *pixels, size_t first)
{
    const struct sliding_window *window = &conv->geometry.window;
    const struct filter_layout *layout = &conv->geometry.layout;
    struct window_stretch stretch = {conv, .depth = layout->inputs * layout->taps,
                                     .padding = *product->a_zeros.levels};
    for (size_t row = 0; stretch.depth && row < product->rows; row += stretch.count) {
        size_t rest = first + row;
        for (int i = window->rank - 1; i >= 0; rest /= (size_t)window->axes[i--].output)
            stretch.position[i] = (ptrdiff_t)(rest % (size_t)window->axes[i].output);
        ptrdiff_t x = stretch.position[window->rank - 1];
        stretch.count = x < conv->inside || x >= conv->beyond
                            ? 1
                            : MIN((size_t)(conv->beyond - x), product->rows - row);
        gather_axis(&stretch, 0, to + row * stretch.depth, stretch.depth, pixels,
                    window->input_size * layout->groups * layout->inputs);
    }
}

static struct cut by_positions(const struct integer_conv *conv)
{
    return (struct cut){conv->geometry.window.output_size, POSITION_STEP};
}

static struct cut by_filters(const struct integer_conv *conv)
{
    return (struct cut){conv->geometry.layout.outputs, MATRIX_COLUMN_STEP};
}

static struct cut chosen_cut(const struct integer_conv *conv)
{
    return conv->cuts_columns ? by_filters(conv) : by_positions(conv);
}

struct image_call {
    const struct op_call *call;
    const uint8_t *pixels;
    char *output;
};

static void convolve_group(const struct image_call *image, size_t group, struct team_part part)
{
    const struct integer_conv *conv = image->call->params;
    const struct op_call call = sharing_call(&conv->sharing, image->call, part);
    const struct filter_layout *layout = &conv->geometry.layout;
    const struct tensor *zeros = call.inputs[PRODUCT_B_ZEROS];
    size_t positions = conv->geometry.window.output_size;
    size_t depth = (conv->is_depthwise ? 1 : layout->inputs) * layout->taps;
    size_t stride = zeros && zeros->count > 1, channel = group * layout->outputs;
    struct requantization levels = conv->levels;
    struct integer_product product = {
        .columns = layout->outputs,
        .depth = depth,
        .b = (const uint8_t *)call.inputs[PRODUCT_PACKED]->data +
             group * integer_packed_bytes(depth, layout->outputs),
        .a_has_slack = !conv->is_pointwise,
        .a_zeros = zero_points_of(call.inputs[PRODUCT_A], call.inputs[PRODUCT_A_ZEROS], 0, 0),
        .b_zeros = zero_points_of(call.inputs[PRODUCT_B], zeros, channel * stride, stride),
        .c_row_stride = conv->has_channels_last ? layout->groups * layout->outputs : 1,
        .c_column_stride = conv->has_channels_last ? 1 : positions,
        .scratch = scratch_at(&call, conv->rows),
    };
    set_finishing(&product, &call, channel, &levels);
    size_t size = integer_result_bytes(&product);
    product.c = image->output + channel * product.c_column_stride * size;
    struct cut_range range = {0, positions};
    if (conv->cuts_columns)
        keep_columns(&product, cut_range(by_filters(conv), part));
    else
        range = cut_range(by_positions(conv), part);

    char *output = product.c;
    uint8_t *windows = scratch_at(&call, conv->windows);
    for (size_t first = range.first; first < range.end; first += product.rows) {
        product.rows = integer_scratch_rows(range.end - first);
        product.a = conv->is_pointwise ? image->pixels + first * depth : windows;
        product.c = output + first * product.c_row_stride * size;
        if (!conv->is_pointwise)
            gather_windows(conv, &product, windows, image->pixels + group * layout->inputs, first);
        if (conv->is_depthwise)
            ISA_TABLE(integer_products)->multiply_depthwise(&product);
        else
            integer_multiply(&product);
    }
}

static void convolve_groups(const void *context, struct team_part part)
{
    const struct image_call *image = context;
    const struct integer_conv *conv = image->call->params;
    for (size_t group = 0; group < conv->geometry.layout.groups; group++)
        convolve_group(image, group, part);
}

static int conv_run(const struct op_call *call)
{
    const struct integer_conv *conv = call->params;
    const struct tensor *input = call->inputs[PRODUCT_A], *output = call->outputs[0];
    size_t images = (size_t)input->shape.dims[0];
    for (size_t i = 0; i < images; i++) {
        struct image_call image = {call, (const uint8_t *)input->data + i * (input->count / images),
                                   (char *)output->data + i * (tensor_bytes(output) / images)};
        if (!conv->has_channels_last) {
            strided_copy_run(&conv->to_pixels, scratch_at(call, conv->pixels), image.pixels);
            image.pixels = scratch_at(call, conv->pixels);
        }
        team_run(cut_parts(chosen_cut(conv), conv->sharing.max_parts), convolve_groups, &image);
    }
    return 0;
}

static bool has_channels_last(const struct node *node)
{
    return node_is(node, "ChannelsLastIntegerConv");
}

static int resolve(struct conv_geometry *geometry, const struct node *node, ringside_shape image,
                   const ringside_shape *filters, ringside_shape *output, struct error *error)
{
    image = has_channels_last(node) ? shape_planar(image) : image;
    int status = conv_resolve(geometry, node, &image, filters, error);
    if (status == 0)
        *output = has_channels_last(node) ? shape_channels_last(geometry->window.output)
                                          : geometry->window.output;
    return status;
}

static int integer_conv_infer(struct node *node, struct error *error)
{
    const struct value *filters = node->inputs[PRODUCT_B];
    struct conv_geometry geometry;
    node->outputs[0]->type = integer_result_type(node);
    /* Shapes that do not fit are for prepare() to report: the node might never run. */
    if (!value_is_static(filters) || resolve(&geometry, node, node->inputs[PRODUCT_A]->shape,
                                             &filters->shape, &node->outputs[0]->shape, NULL) < 0)
        return infer_same_rank(node, error);
    return 0;
}

static int check_zeros(const struct op_prepare *prepare, int64_t channels)
{
    const struct tensor *of_image = prepare->inputs[PRODUCT_A_ZEROS];
    const struct tensor *of_filters = prepare->inputs[PRODUCT_B_ZEROS];
    if (of_image && of_image->count != 1)
        return fail(prepare->error, -EINVAL, "the input's zero point is %s instead of a scalar",
                    shape_text(&of_image->shape).text);
    if (of_filters && of_filters->count != 1 && of_filters->count != (size_t)channels)
        return fail(prepare->error, -EINVAL,
                    "the weights' zero points are %s, but the output has %lld channels",
                    shape_text(&of_filters->shape).text, (long long)channels);
    return 0;
}

static void plan_windows(struct integer_conv *conv)
{
    const struct sliding_window *window = &conv->geometry.window;
    struct window_axis last = window_columns(window);
    ptrdiff_t room = last.input - last.first - (last.taps - 1) * last.dilation;
    conv->inside = last.first < 0 ? (last.stride - 1 - last.first) / last.stride : 0;
    conv->beyond = room > 0 ? MIN((room + last.stride - 1) / last.stride, last.output) : 0;
    struct filter_layout *layout = &conv->geometry.layout;
    conv->is_pointwise = layout->groups == 1;
    conv->is_depthwise = layout->groups > 1 && layout->inputs == 1 && layout->outputs == 1;
    if (conv->is_depthwise)
        *layout = (struct filter_layout){1, layout->groups, layout->groups, layout->taps, false};
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[i];
        conv->is_pointwise &=
            axis->taps == 1 && axis->stride == 1 && axis->first == 0 && axis->output == axis->input;
    }
}

static int reserve_scratch(struct op_prepare *prepare)
{
    struct integer_conv *conv = prepare->params;
    const struct filter_layout *layout = &conv->geometry.layout;
    const struct sliding_window *window = &conv->geometry.window;
    size_t depth = layout->inputs * layout->taps, channels = layout->groups * layout->inputs;
    size_t rows = integer_scratch_rows(window->output_size);
    size_t terms = conv->is_depthwise ? DEPTHWISE_WORK * layout->taps : depth;
    double work =
        (double)layout->groups * product_work(window->output_size, layout->outputs, terms);
    /* The kernels read past the windows, into the rows, which have at least a line. */
    int status;
    if ((status = op_scratch(prepare, conv->is_pointwise ? 0 : rows, depth, &conv->windows)) < 0 ||
        (status = integer_scratch(prepare, rows, conv->is_depthwise ? 0 : depth, &conv->rows)) <
            0 ||
        (status = sharing_prepare(prepare, work / BYTES_PER_FLOAT_WORK, &conv->sharing)) < 0 ||
        conv->has_channels_last)
        return status;
    struct strided_range planes = {
        .rank = 2, .axes = {{window->input_size, 1}, {channels, window->input_size}}};
    struct strided_range pixels = range_packed(&planes);
    strided_copy_plan(&conv->to_pixels, &pixels, &planes, 1);
    return op_scratch(prepare, window->input_size, channels, &conv->pixels);
}

static int conv_prepare(struct op_prepare *prepare)
{
    struct integer_conv *conv = prepare->params;
    const struct sliding_window *window = &conv->geometry.window;
    ringside_shape output;
    int status = resolve(&conv->geometry, prepare->node, prepare->inputs[PRODUCT_A]->shape,
                         &prepare->inputs[PRODUCT_B]->shape, &output, prepare->error);
    if (status < 0 || (status = check_zeros(prepare, window->output.dims[1])) < 0 ||
        (status = op_output(prepare, 0, &output)) < 0)
        return status;
    prepare->run = conv_run;
    conv->has_channels_last = has_channels_last(prepare->node);
    conv->levels = requantization_of(prepare->node);
    plan_windows(conv);
    status = reserve_scratch(prepare);
    conv->cuts_columns = !conv->is_depthwise &&
                         cut_favours(by_filters(conv), by_positions(conv), conv->sharing.max_parts,
                                     conv->geometry.layout.outputs > 4 * window->output_size);
    return status;
}

static int expand_conv_integer(struct node *node, struct error *error)
{
    struct value *filters = node->inputs[PRODUCT_B];
    struct value *sums =
        INSERT(node, "IntegerConv", node->inputs[PRODUCT_A], filters,
               node_input(node, PRODUCT_A_ZEROS), node_input(node, PRODUCT_B_ZEROS),
               insert_packed_filters(node, filters, node_int(node, "group", 1)));
    node_copy_attributes(value_producer(sums), node);
    value_replace(node->outputs[0], sums);
    return check_bytes(node, PRODUCT_B, error);
}

#define INTEGER_CONV                                                                               \
    .domain = DOMAIN_INTERNAL, .inputs = PRODUCT_SIGNATURE, .outputs = "A", .types = TYPES_BYTE,   \
    .variant = CONV_FORWARD, .params_size = sizeof(struct integer_conv),                           \
    .infer = integer_conv_infer, .prepare = conv_prepare, .cost = conv_cost

const struct op integer_conv_ops[] = {
    {.name = "ConvInteger",
     .since = 10,
     .version = 10,
     .attributes = CONV_ATTRIBUTES,
     .inputs = "T U T? U?",
     .outputs = "N",
     .types = TYPES_BYTE,
     .flags = OP_QUANTIZED,
     .expand = expand_conv_integer},
    {.name = "IntegerConv", INTEGER_CONV},
    {.name = "ChannelsLastIntegerConv", INTEGER_CONV},
    {0},
};
