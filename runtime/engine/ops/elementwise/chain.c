/* Running a chain over broadcast inputs, and the internal operator that fusion makes. */
#include "engine/ops/elementwise/elementwise.h"

#include <string.h>

/* Temporaries take up to this many floats, a part of any L1 cache. */
#define SCRATCH_FLOATS 4096

/* Passing over an element takes as long as so many multiply-adds. */
#define ELEMENT_WORK 8

static struct chain_slot input_slot(const struct op_call *call, size_t index)
{
    const struct elementwise_params *params = call->params;
    const struct tensor *input = call->inputs[index] ? call->inputs[index] : call->inputs[0];
    return (struct chain_slot){input->data, params->walk.axes[1].strides[index],
                               params->walk.axes[0].strides[index]};
}

static int run_one_tile(const struct op_call *call)
{
    const struct elementwise_params *params = call->params;
    struct chain_slot slots[CHAIN_SLOTS];
    for (size_t i = 0; i < params->chain.input_count; i++)
        slots[i] = input_slot(call, i);
    ISA_TABLE(chain_kernels)
        ->run(&params->chain, slots, call->outputs[0]->data, params->walk.tile_rows,
              params->walk.tile_columns, call->scratch);
    return 0;
}

static size_t byte_offset(ringside_type type, size_t index)
{
    return index * (type == RINGSIDE_FLOAT32 ? sizeof(float) : ringside_type_size(type));
}

static void run_some_tiles(const void *context, struct team_part part)
{
    const struct op_call *call = context;
    const struct elementwise_params *params = call->params;
    const struct chain *chain = &params->chain;
    float *scratch = sharing_call(&params->sharing, call, part).scratch;
    struct cut_range tiles = {0, params->walk.tile_count};
    if (part.count > 1)
        tiles = cut_range((struct cut){tiles.end, 1}, part);
    for (size_t index = tiles.first; index < tiles.end; index++) {
        struct walk_tile tile;
        walk_find_tile(&params->walk, index, &tile);
        struct chain_slot slots[CHAIN_SLOTS];
        for (size_t i = 0; i < chain->input_count; i++) {
            slots[i] = input_slot(call, i);
            slots[i].data = (const char *)slots[i].data +
                            byte_offset(chain->input_types[i], tile.input_first[i]);
        }
        char *to = call->outputs[0]->data;
        ISA_TABLE(chain_kernels)
            ->run(chain, slots, to + byte_offset(chain->output_type, tile.output_first), tile.rows,
                  tile.columns, scratch);
    }
}

static int run_tiles(const struct op_call *call)
{
    const struct elementwise_params *params = call->params;
    struct cut tiles = {params->walk.tile_count, 1};
    team_run(cut_parts(tiles, params->sharing.max_parts), run_some_tiles, call);
    return 0;
}

int chain_prepare(struct op_prepare *prepare, const struct tensor *const *inputs)
{
    struct elementwise_params *params = prepare->params;
    struct chain *chain = &params->chain;
    const struct tensor *output = prepare->outputs[0];
    chain->output_type = output->type;
    chain->converts = output->type != RINGSIDE_FLOAT32;
    for (size_t i = 0; i < chain->input_count; i++) {
        chain->input_types[i] = inputs[i]->type;
        chain->converts |= inputs[i]->type != RINGSIDE_FLOAT32;
        prepare->in_place |= (uint32_t)(prepare->inputs[i] != NULL) << i;
    }

    size_t temporaries = chain_temporaries(chain), offset;
    size_t tile = temporaries ? chain_temporary_floats(SCRATCH_FLOATS / temporaries) : PTRDIFF_MAX;
    double work = (double)output->count * ELEMENT_WORK;
    if (!temporaries && share_count(share_threads(prepare), work) > 1)
        tile = SCRATCH_FLOATS;
    struct walk *walk = &params->walk;
    walk_plan(walk, &output->shape, inputs, chain->input_count, tile);
    prepare->run = walk->tile_count == 1 ? run_one_tile : run_tiles;
    size_t floats = temporaries * chain_temporary_floats(walk->tile_rows * walk->tile_columns);
    int status = op_scratch(prepare, floats, sizeof(float), &offset);
    return status < 0 ? status : sharing_prepare(prepare, work, &params->sharing);
}

static int fused_infer(struct node *node, struct error *error)
{
    (void)error;
    node->outputs[0]->type = (ringside_type)node_int(node, "to", RINGSIDE_FLOAT32);
    return 0;
}

static size_t count_uses(const struct chain *chain, size_t slot)
{
    size_t count = 0;
    for (size_t i = 0; i < chain->step_count; i++)
        count += memchr(chain->steps[i].sources, (int)slot, STEP_SOURCES) != NULL;
    return count;
}

static bool is_one_per_row(const struct walk *walk, size_t slot)
{
    return slot < CHAIN_INPUTS && walk->axes[0].strides[slot] == 0;
}

/* (x - mean) * factor, for each row, is one pass with the same bits. The copy that is left is free.
 */
static void join_centering(struct chain *chain, const struct walk *walk)
{
    for (size_t i = 0; i + 1 < chain->step_count; i++) {
        struct chain_step *first = &chain->steps[i], *second = first + 1;
        uint8_t x = first->sources[0], mean = first->sources[1], factor = second->sources[1];
        if (first->operation != OPERATION_SUBTRACT || second->operation != OPERATION_MULTIPLY ||
            second->sources[0] != CHAIN_INPUTS + i || count_uses(chain, CHAIN_INPUTS + i) != 1 ||
            !is_one_per_row(walk, mean) || !is_one_per_row(walk, factor))
            continue;
        *first = (struct chain_step){.operation = OPERATION_COPY, .sources = {x, x, x}};
        *second =
            (struct chain_step){.operation = OPERATION_DEQUANTIZE, .sources = {x, factor, mean}};
    }
}

static int fused_prepare(struct op_prepare *prepare)
{
    struct elementwise_params *params = prepare->params;
    size_t size;
    const void *steps = node_bytes(prepare->node, "steps", &size);
    memcpy(params->chain.steps, steps, size);
    params->chain.step_count = size / sizeof(struct chain_step);
    params->chain.input_count = prepare->input_count;
    int status = elementwise_output(prepare);
    if (status == 0)
        status = chain_prepare(prepare, prepare->inputs);
    if (status == 0)
        status = byte_chain_prepare(prepare);
    if (status == 0)
        join_centering(&params->chain, &params->walk);
    return status;
}

const struct op chain_ops[] = {
    {.name = "Chain",
     .domain = DOMAIN_INTERNAL,
     .since = 1,
     .inputs = "A*",
     .outputs = "A",
     .flags = OP_BROADCASTS,
     .params_size = sizeof(struct elementwise_params),
     .infer = fused_infer,
     .prepare = fused_prepare},
    {0},
};
