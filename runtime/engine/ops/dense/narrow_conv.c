/* A convolution with few output positions takes as long as reading its filters. If those can stay
 * narrow, it becomes a Dense node with a row for each window. */
#include "engine/ops/dense/dense.h"
#include "engine/ops/dense/family.h"
#include "engine/ops/dense/narrow.h"
#include "engine/ops/spatial/conv.h"

/* With more, the arithmetic takes the time. */
#define MAX_WINDOWS 3

#define MAX_TAPS 32

/* Where in a plane each tap of each window reads. Padding is one place after the plane. */
struct window_places {
    int64_t places[MAX_WINDOWS * MAX_TAPS];
    bool reads_padding;
    bool is_in_order; /* the taps read the whole plane, as it lies */
};

/* False if most taps read padding, which the convolution's own kernels skip. */
static bool list_places(const struct sliding_window *window, struct window_places *list)
{
    size_t count = window->output_size * window->taps, inside = 0;
    for (size_t i = 0; i < count; i++)
        list->places[i] = (int64_t)window->input_size;
    for (size_t position = 0; position < window->output_size; position++) {
        struct window_cursor tap;
        for (cursor_start(&tap, window, position); !tap.done; cursor_advance(&tap), inside++)
            list->places[position * window->taps + (size_t)tap.weight] = tap.input;
    }
    list->reads_padding = inside < count;
    list->is_in_order = count == window->input_size;
    for (size_t i = 0; i < count; i++)
        list->is_in_order &= list->places[i] == (int64_t)i;
    return 2 * inside > count;
}

/* [batch, windows, channels * taps] */
static struct value *insert_windows(struct node *conv, const struct conv_geometry *geometry,
                                    const struct window_places *list)
{
    const struct sliding_window *window = &geometry->window;
    int64_t batch = window->output.dims[0], channels = (int64_t)geometry->layout.inputs;
    int64_t windows = (int64_t)window->output_size, taps = (int64_t)window->taps;
    struct value *x = conv->inputs[0];
    if (!list->is_in_order) {
        x = insert_reshape(conv, x,
                           &(ringside_shape){3, {batch, channels, (int64_t)window->input_size}});
        if (list->reads_padding)
            x = INSERT(conv, "Pad", x,
                       graph_literal_ints(conv->graph, (int64_t[]){0, 0, 0, 0, 0, 1}, 6));
        x = INSERT(conv, "Gather", x,
                   graph_literal_ints(conv->graph, list->places, (size_t)(windows * taps)));
        node_set_int(value_producer(x), "axis", 2);
    }
    if (windows > 1) {
        x = insert_reshape(conv, x, &(ringside_shape){4, {batch, channels, windows, taps}});
        x = insert_transpose(conv, x, (int64_t[]){0, 2, 1, 3}, 4);
    }
    return insert_reshape(conv, x, &(ringside_shape){3, {batch, windows, channels * taps}});
}

/* Only the batch can be dynamic, and then counts as 1. Returns the windows in all, or 0. */
static size_t count_windows(const struct node *conv, struct conv_geometry *geometry)
{
    const struct value *image = conv->inputs[0], *filters = conv->inputs[1],
                       *bias = node_input(conv, 2);
    for (int axis = 1; axis < image->shape.rank; axis++)
        if (image->shape.dims[axis] <= 0)
            return 0;
    if (!filters->is_constant || !conv_float_filters(conv, &geometry->layout) ||
        geometry->layout.groups != 1 ||
        (bias && value_elements(bias) != geometry->layout.outputs) ||
        conv_resolve(geometry, conv, &image->shape, &filters->shape, NULL) < 0)
        return 0;
    size_t batch = image->shape.dims[0] < 0 ? 1 : (size_t)image->shape.dims[0];
    const struct sliding_window *window = &geometry->window;
    bool is_small = batch <= MAX_WINDOWS && window->output_size <= MAX_WINDOWS &&
                    batch * window->output_size <= MAX_WINDOWS && window->taps <= MAX_TAPS;
    return is_small ? batch * window->output_size : 0;
}

int narrow_conv(struct node *node, struct error *error)
{
    struct conv_geometry geometry;
    struct window_places list;
    size_t windows = count_windows(node, &geometry);
    if (windows == 0 || !list_places(&geometry.window, &list))
        return 0;
    ringside_shape matrix = {2, {(int64_t)geometry.layout.outputs, RINGSIDE_DYNAMIC}};
    struct dense_layer layer = {.weights = insert_reshape(node, node->inputs[1], &matrix),
                                .transposed = true,
                                .bias = node_input(node, 2)};
    int status = infer_inserted(node, error);
    if (status < 0 || !layer.weights ||
        narrow_layout(layer.weights, true, windows) == MATRIX_PACKED)
        return status;
    layer.input = insert_windows(node, &geometry, &list);
    struct value *result = insert_dense(node, &layer);
    if (geometry.window.output_size > 1)
        result = insert_transpose(node, result, (int64_t[]){0, 2, 1}, 3);
    value_replace(node->outputs[0], insert_reshape(node, result, &geometry.window.output));
    return 0;
}
