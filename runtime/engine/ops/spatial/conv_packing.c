/* PackFilters, which is folded. With the attributes `winograd` and `width`, it packs the filters of
 * that form of the method. */
#include "engine/ops/spatial/conv.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

struct packing {
    struct filter_layout layout;
    struct winograd_filters winograd;
    size_t packed_taps;
};

static void pack_filter(const struct packing *packing, float *group, size_t output, size_t input,
                        const float *filter)
{
    if (packing->winograd.form != WINOGRAD_NONE)
        return winograd_pack_filter(&packing->winograd, group, output, input, filter);
    size_t taps = packing->layout.taps, pitch = packing->layout.inputs * FILTER_BLOCK;
    group += output / FILTER_BLOCK * taps * pitch + input * FILTER_BLOCK + output % FILTER_BLOCK;
    for (size_t tap = 0; tap < taps; tap++)
        group[tap * pitch] = filter[tap];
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
        for (size_t output = 0; output < layout->outputs; output++)
            for (size_t input = 0; input < layout->inputs; input++)
                pack_filter(packing, packed, output, input,
                            weights + filter_offset(layout, group, output, input));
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
    packing->winograd = (struct winograd_filters){
        .form = (enum winograd)node_int(prepare->node, "winograd", WINOGRAD_NONE),
        .inputs = layout->inputs,
        .outputs = layout->outputs,
        .taps = layout->taps,
        .width = node_int(prepare->node, "width", 0),
    };
    packing->packed_taps =
        packing->winograd.form != WINOGRAD_NONE ? winograd_taps(&packing->winograd) : layout->taps;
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
