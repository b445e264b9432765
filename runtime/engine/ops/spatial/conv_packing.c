/* PackFilters, which is folded. With the attribute `winograd`, the number of taps in a row, it
 * packs the points that stand for each row. */
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

struct packing {
    struct filter_layout layout;
    size_t winograd_taps;
    size_t packed_taps;
};

static void pack_filter(const struct packing *packing, float *to, const float *filter)
{
    size_t pitch = packing->layout.inputs * FILTER_BLOCK, width = packing->winograd_taps;
    for (size_t tap = 0; !width && tap < packing->layout.taps; tap++)
        to[tap * pitch] = filter[tap];
    for (size_t tap = 0; width && tap < packing->layout.taps; tap += width) {
        float points[WINOGRAD_POINTS];
        winograd_transform_filter(points, filter + tap, width);
        for (size_t i = 0; i < WINOGRAD_POINTS; i++, to += pitch)
            *to = points[i];
    }
}

static int pack_run(const struct op_call *call)
{
    const struct packing *packing = call->params;
    const struct filter_layout *layout = &packing->layout;
    const float *weights = call->inputs[0]->data;
    float *packed = call->outputs[0]->data;
    size_t block_size = packing->packed_taps * layout->inputs * FILTER_BLOCK;
    memset(packed, 0, tensor_bytes(call->outputs[0]));
    for (size_t group = 0; group < layout->groups; group++) {
        for (size_t output = 0; output < layout->outputs; output++) {
            float *lane = packed + output / FILTER_BLOCK * block_size + output % FILTER_BLOCK;
            for (size_t input = 0; input < layout->inputs; input++)
                pack_filter(packing, lane + input * FILTER_BLOCK,
                            weights + filter_offset(layout, group, output, input));
        }
        packed += filter_blocks(layout->outputs) * block_size;
    }
    return 0;
}

static int pack_prepare(struct op_prepare *prepare)
{
    struct packing *packing = prepare->params;
    struct filter_layout *layout = &packing->layout;
    int status = filter_layout_of(layout, prepare->node, &prepare->inputs[0]->shape,
                                  node_int(prepare->node, "transposed", 0), prepare->error);
    if (status < 0)
        return status;
    size_t width = packing->winograd_taps = node_int(prepare->node, "winograd", 0);
    packing->packed_taps = width ? layout->taps / width * WINOGRAD_POINTS : layout->taps;
    prepare->run = pack_run;
    return op_output(prepare, 0,
                     &(ringside_shape){5,
                                       {layout->groups, filter_blocks(layout->outputs),
                                        packing->packed_taps, layout->inputs, FILTER_BLOCK}});
}

const struct op conv_packing_ops[] = {
    {.name = "PackFilters",
     .domain = DOMAIN_INTERNAL,
     .inputs = "F",
     .outputs = "F",
     .params_size = sizeof(struct packing),
     .prepare = pack_prepare},
    {0},
};
