#include "engine/ops/dense/narrow.h"

#include "engine/kernels/matrix/narrow.h"
#include "engine/ops/dense/elements.h"
#include "engine/ops/dense/family.h"
#include "engine/ops/dense/quantized_matrix.h"
#include "engine/ops/dense/strided_view.h"

enum { NARROW_ELEMENTS, NARROW_SCALES, NARROW_ZEROS };

/* Where reading less gains more than widening costs. Bytes take more widening. */
#define MIN_HALF_WEIGHTS ((size_t)16 << 10)
#define MAX_HALF_ROWS 32
#define MIN_BYTE_WEIGHTS ((size_t)256 << 10)
#define MAX_BYTE_ROWS 1

/* Where a matrix lies in the tensor that is packed, and where its scales and zero points start. It
 * is PackNarrowMatrix's attribute "place". */
struct narrow_place {
    size_t depth, columns, first, depth_stride, column_stride, first_scale;
};

struct narrow_packing {
    struct narrow_source source;
    size_t first, first_scale;
};

static int narrow_run(const struct op_call *call)
{
    static const uint8_t no_zero = 0;
    const struct tensor *elements = call->inputs[NARROW_ELEMENTS];
    const struct tensor *scales = call->inputs[NARROW_SCALES], *zeros = call->inputs[NARROW_ZEROS];
    const struct narrow_packing *packing = call->params;
    struct narrow_source source = packing->source;
    source.elements = (char *)elements->data + packing->first * ringside_type_size(elements->type);
    source.scales = scales ? floats_of(scales) + packing->first_scale * source.scale_stride : NULL;
    source.zeros =
        zeros ? (uint8_t *)zeros->data + packing->first_scale * source.zero_stride : &no_zero;
    float overflow = narrow_pack(call->outputs[0]->data, &source);
    if (overflow != 0)
        return fail(call->error, -EDOM, "a weight of %g is too large for the weight-type %s",
                    overflow, source.layout == MATRIX_FLOAT16 ? "float16" : "bfloat16");
    return 0;
}

static int narrow_prepare(struct op_prepare *prepare)
{
    const struct tensor *elements = prepare->inputs[NARROW_ELEMENTS];
    const struct tensor *scales = prepare->inputs[NARROW_SCALES];
    const struct tensor *zeros = prepare->inputs[NARROW_ZEROS];
    const struct narrow_place *place = node_bytes(prepare->node, "place", NULL);
    struct narrow_packing *packing = prepare->params;
    struct narrow_source *source = &packing->source;
    packing->first = place->first;
    packing->first_scale = place->first_scale;
    *source = (struct narrow_source){
        .layout = (enum matrix_layout)node_int(prepare->node, "layout", 0),
        .depth = place->depth,
        .columns = place->columns,
        .depth_stride = place->depth_stride,
        .column_stride = place->column_stride,
        .scale_stride = scales && scales->count > 1,
        .zero_stride = zeros && zeros->count > 1,
        .is_signed = elements->type == RINGSIDE_INT8,
    };
    prepare->run = narrow_run;
    size_t floats = narrow_bytes(source->layout, source->depth, source->columns) / sizeof(float);
    return op_output(prepare, 0, &(ringside_shape){1, {(int64_t)floats}});
}

/* A dynamic batch counts as 1, but a dynamic length as long. */
static size_t likely_rows(const ringside_shape *input)
{
    size_t rows = 1;
    for (int axis = 0; axis < input->rank - 1; axis++) {
        size_t dynamic = axis == 0 ? 1 : MAX_HALF_ROWS;
        if (!checked_multiply(rows, input->dims[axis] < 0 ? dynamic : (size_t)input->dims[axis],
                              &rows))
            return SIZE_MAX;
    }
    return rows;
}

static struct narrow_place place_of(const struct strided_view *view, bool transposed)
{
    return (struct narrow_place){.depth = (size_t)view->shape.dims[transposed],
                                 .columns = (size_t)view->shape.dims[!transposed],
                                 .first = view->first,
                                 .depth_stride = view->strides[transposed],
                                 .column_stride = view->strides[!transposed]};
}

/* The DequantizeLinear of which the weights are a part with one scale in each column, or NULL. */
static const struct node *find_bytes(struct value *weights, bool transposed,
                                     struct narrow_place *place)
{
    struct strided_view view = view_of_value(weights);
    while (view_step_back(&view))
        continue;
    const struct node *node = value_producer(view.source);
    *place = place_of(&view, transposed);
    if (!dequantizes_bytes(node))
        return NULL;
    size_t scales = value_elements(node->inputs[1]);
    if (scales == 1)
        return node;
    const ringside_shape *shape = &view.source->shape;
    int axis = (int)((node_int(node, "axis", 1) + shape->rank) % shape->rank);
    size_t inner = shape_product(shape, axis + 1, shape->rank);
    place->first_scale = place->first / inner % scales;
    bool keeps_scale = place->depth_stride % (inner * scales) == 0 ||
                       place->first % inner + (place->depth - 1) * place->depth_stride < inner;
    return keeps_scale && place->column_stride == inner &&
                   place->first_scale + place->columns <= scales
               ? node
               : NULL;
}

/* What they were cast from, before any nodes that only moved them. */
static ringside_type stored_type(struct value *weights)
{
    for (struct strided_view view = view_of_value(weights); view_step_back(&view);
         view = view_of_value(weights))
        weights = view.source;
    const struct node *cast = value_producer(weights);
    return node_is(cast, "Cast") ? cast->inputs[0]->type : RINGSIDE_FLOAT32;
}

enum matrix_layout narrow_layout(struct value *weights, bool transposed, size_t rows)
{
    size_t count = value_elements(weights), columns = (size_t)weights->shape.dims[!transposed];
    size_t padding = (PANEL_COLUMNS - columns % PANEL_COLUMNS) % PANEL_COLUMNS;
    if (count < MIN_HALF_WEIGHTS || 2 * padding > columns)
        return MATRIX_PACKED;
    struct narrow_place place;
    if (count >= MIN_BYTE_WEIGHTS && rows <= MAX_BYTE_ROWS &&
        find_bytes(weights, transposed, &place))
        return MATRIX_INT8;

    ringside_type type = stored_type(weights);
    if (type != RINGSIDE_FLOAT16 && type != RINGSIDE_BFLOAT16)
        type = weights->graph->model->weight_type;
    else if (rows > MAX_HALF_ROWS)
        return MATRIX_PACKED;
    return type == RINGSIDE_FLOAT16    ? MATRIX_FLOAT16
           : type == RINGSIDE_BFLOAT16 ? MATRIX_BFLOAT16
                                       : MATRIX_PACKED;
}

struct value *insert_narrow_pack(struct node *place, struct value *weights, bool transposed,
                                 enum matrix_layout layout)
{
    struct strided_view whole = view_of_value(weights);
    struct narrow_place matrix = place_of(&whole, transposed);
    const struct node *bytes =
        layout == MATRIX_INT8 ? find_bytes(weights, transposed, &matrix) : NULL;
    struct value *packed = INSERT(place, "PackNarrowMatrix", bytes ? bytes->inputs[0] : weights,
                                  node_input(bytes, 1), node_input(bytes, 2));
    node_set_bytes(value_producer(packed), "place", &matrix, sizeof matrix);
    node_set_int(value_producer(packed), "layout", layout);
    return packed;
}

int narrow_dense(struct node *node, struct error *error)
{
    (void)error;
    struct dense_layer layer = dense_layer_of(node);
    enum matrix_layout layout =
        narrow_layout(layer.weights, layer.transposed, likely_rows(&layer.input->shape));
    if (layout == MATRIX_PACKED)
        return 0;
    struct value *packed = insert_narrow_pack(node, layer.weights, layer.transposed, layout);
    value_replace(node->outputs[0], insert_packed_dense(node, &layer, packed));
    return 0;
}

const struct op narrow_ops[] = {
    {.name = "PackNarrowMatrix",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "A F? A?",
     .outputs = "F",
     .params_size = sizeof(struct narrow_packing),
     .prepare = narrow_prepare},
    {0},
};
