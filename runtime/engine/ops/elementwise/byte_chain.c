/* The commonest chains of quantized models, in one pass each and with the bits that their steps
 * would give. Their scales and zero points are single values, and nothing else is broadcast. */
#include "engine/kernels/integer/integer.h"
#include "engine/ops/elementwise/elementwise.h"

#define BYTE_VALUES (UINT8_MAX + 1)

/* From here on it pays to compute a table first. */
#define MIN_LOOKUPS ((size_t)4 * BYTE_VALUES)

static bool is_byte(ringside_type type)
{
    return type == RINGSIDE_INT8 || type == RINGSIDE_UINT8;
}

/* Past any casts, which only the chain's inputs and its output have. */
static uint8_t uncast(const struct chain *chain, uint8_t slot)
{
    while (slot >= CHAIN_INPUTS && chain->steps[slot - CHAIN_INPUTS].operation == OPERATION_COPY)
        slot = chain->steps[slot - CHAIN_INPUTS].sources[0];
    return slot;
}

/* The step that gives the slot its value; NULL for an input. */
static const struct chain_step *step_of(const struct chain *chain, uint8_t slot)
{
    slot = uncast(chain, slot);
    return slot < CHAIN_INPUTS ? NULL : &chain->steps[slot - CHAIN_INPUTS];
}

static const struct chain_step *last_step(const struct chain *chain)
{
    return step_of(chain, CHAIN_INPUTS + chain->step_count - 1);
}

static const struct chain *chain_of(const struct op_call *call)
{
    return &((const struct elementwise_params *)call->params)->chain;
}

static float scalar_of(const struct op_call *call, const struct chain_step *step, size_t source)
{
    return *(const float *)call->inputs[step->sources[source]]->data;
}

static struct requantization result_levels(const struct op_call *call,
                                           const struct chain_step *step)
{
    float lowest = step->operation == OPERATION_QUANTIZE_SIGNED ? INT8_MIN : 0;
    return (struct requantization){scalar_of(call, step, 1), scalar_of(call, step, 2), lowest,
                                   true};
}

static struct scaled_bytes operand_of(const struct op_call *call, const struct chain_step *step)
{
    const struct tensor *levels = call->inputs[uncast(chain_of(call), step->sources[0])];
    return (struct scaled_bytes){levels->data, scalar_of(call, step, 1), scalar_of(call, step, 2),
                                 levels->type == RINGSIDE_INT8};
}

static int run_quantize(const struct op_call *call)
{
    const struct chain_step *step = last_step(chain_of(call));
    ISA_TABLE(integer_kernels)
        ->quantize(call->outputs[0]->data, call->inputs[step->sources[0]]->data,
                   result_levels(call, step), call->outputs[0]->count);
    return 0;
}

static int run_dequantize(const struct op_call *call)
{
    ISA_TABLE(integer_kernels)
        ->dequantize(call->outputs[0]->data, operand_of(call, last_step(chain_of(call))),
                     call->outputs[0]->count);
    return 0;
}

static int run_combine(const struct op_call *call)
{
    const struct chain *chain = chain_of(call);
    const struct chain_step *last = last_step(chain), *both = step_of(chain, last->sources[0]);
    struct scaled_bytes operands[] = {operand_of(call, step_of(chain, both->sources[0])),
                                      operand_of(call, step_of(chain, both->sources[1]))};
    ISA_TABLE(integer_kernels)
        ->combine(call->outputs[0]->data, operands, both->operation == OPERATION_MULTIPLY,
                  result_levels(call, last), call->outputs[0]->count);
    return 0;
}

/* Any chain from one tensor of bytes to another runs on each value of a byte just once. */
static int run_table(const struct op_call *call)
{
    const struct chain *chain = chain_of(call);
    uint8_t table[BYTE_VALUES], *to = call->outputs[0]->data;
    const uint8_t *from = to;
    for (size_t i = 0; i < BYTE_VALUES; i++)
        table[i] = (uint8_t)i;
    struct chain_slot slots[CHAIN_SLOTS];
    for (size_t i = 0; i < chain->input_count; i++) {
        bool varies = call->inputs[i]->count > 1;
        slots[i] = (struct chain_slot){varies ? table : call->inputs[i]->data, 0, varies};
        from = varies ? call->inputs[i]->data : from;
    }
    ISA_TABLE(chain_kernels)->run(chain, slots, table, 1, BYTE_VALUES, call->scratch);
    size_t count = call->outputs[0]->count;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        to[i] = table[from[i]];
    return 0;
}

static bool has_single_range(const struct op_prepare *prepare, const struct chain_step *step)
{
    for (size_t i = 1; i < STEP_SOURCES; i++)
        if (step->sources[i] >= CHAIN_INPUTS || prepare->inputs[step->sources[i]]->count != 1)
            return false;
    return true;
}

/* NULL unless the slot is an input with an element for each of the output's. */
static const struct tensor *whole_input(const struct op_prepare *prepare, uint8_t slot)
{
    const struct tensor *input = slot < CHAIN_INPUTS ? prepare->inputs[slot] : NULL;
    return input && input->count == prepare->outputs[0]->count ? input : NULL;
}

static bool dequantizes_input(const struct op_prepare *prepare, const struct chain *chain,
                              const struct chain_step *step)
{
    if (!step || step->operation != OPERATION_DEQUANTIZE || !has_single_range(prepare, step))
        return false;
    const struct tensor *levels = whole_input(prepare, uncast(chain, step->sources[0]));
    return levels && is_byte(levels->type);
}

static bool maps_bytes(const struct op_prepare *prepare)
{
    size_t varying = 0;
    for (size_t i = 0; i < prepare->input_count; i++) {
        if (prepare->inputs[i]->count > 1 && !is_byte(prepare->inputs[i]->type))
            return false;
        varying += prepare->inputs[i]->count > 1;
    }
    return varying == 1 && prepare->outputs[0]->count >= MIN_LOOKUPS;
}

static op_run *find_run(const struct op_prepare *prepare, const struct chain *chain)
{
    const struct chain_step *last = last_step(chain);
    if (chain->output_type == RINGSIDE_FLOAT32)
        return dequantizes_input(prepare, chain, last) ? run_dequantize : NULL;
    if (!is_byte(chain->output_type) || !last)
        return NULL;
    if ((last->operation == OPERATION_QUANTIZE_SIGNED ||
         last->operation == OPERATION_QUANTIZE_UNSIGNED) &&
        has_single_range(prepare, last)) {
        const struct chain_step *both = step_of(chain, last->sources[0]);
        if (whole_input(prepare, last->sources[0]))
            return run_quantize;
        if (both && (both->operation == OPERATION_ADD || both->operation == OPERATION_MULTIPLY) &&
            dequantizes_input(prepare, chain, step_of(chain, both->sources[0])) &&
            dequantizes_input(prepare, chain, step_of(chain, both->sources[1])))
            return run_combine;
    }
    return maps_bytes(prepare) ? run_table : NULL;
}

int byte_chain_prepare(struct op_prepare *prepare)
{
    const struct chain *chain = &((const struct elementwise_params *)prepare->params)->chain;
    op_run *run = find_run(prepare, chain);
    size_t offset;
    prepare->run = run ? run : prepare->run;
    return run == run_table
               ? op_scratch(prepare, chain_temporaries(chain), BYTE_VALUES * sizeof(float), &offset)
               : 0;
}
