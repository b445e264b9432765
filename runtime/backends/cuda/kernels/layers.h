/* Small dense layers, with a team for each output, and recurrent cells, with a thread for each. */
#pragma once

#include "backends/cuda/kernels/pointwise.h"

ON_DEVICE const float *factor_line(const struct gpu_factor *factor, uint32_t batch, uint32_t line)
{
    return factor->data + (walk_offset(&factor->batches, batch) + line * factor->line_stride);
}

ON_DEVICE void dense_kernel(const struct gpu_dense *dense, struct gpu_thread thread)
{
    uint32_t position = team_number(thread);
    if (position >= dense->count)
        return;
    if (thread.phase == 0) {
        uint32_t row = position / dense->columns, batch = row / dense->rows;
        const float *left = factor_line(&dense->left, batch, row % dense->rows);
        const float *right = factor_line(&dense->right, batch, position % dense->columns);
        float sum = 0;
        for (uint32_t i = team_member(thread); i < dense->depth; i += GPU_TEAM_THREADS)
            sum += left[i * dense->left.depth_stride] * right[i * dense->right.depth_stride];
        team_offer(thread, sum);
    } else if (team_member(thread) == 0) {
        float sum = dense->alpha * team_result(thread, 0, REDUCE_SUM);
        if (dense->addend.data)
            sum += dense->beta * operand_at(&dense->addend, position);
        dense->to[position] = activated(dense->activation, sum);
    }
}

/* This thread's element of one gate of one input. */
ON_DEVICE float cell_input(const struct gpu_cell *step, uint32_t position, int input, uint32_t gate)
{
    uint32_t units = (uint32_t)step->cell.units;
    return step
        ->inputs[input][position / units * step->widths[input] + gate * units + position % units];
}

ON_DEVICE float gated(const struct cell *cell, struct activation function, float x)
{
    return activated(function, clipped(x, -cell->clip, cell->clip));
}

ON_DEVICE float lstm_gate(const struct gpu_cell *step, uint32_t position, uint32_t gate,
                          float memory)
{
    float sum = cell_input(step, position, 0, gate);
    if (step->inputs[2]) /* the peepholes, one row for the whole batch */
        sum += memory * cell_input(step, position % (uint32_t)step->cell.units, 2, gate);
    return gated(&step->cell, step->cell.gate, sum);
}

ON_DEVICE float lstm_hidden(const struct gpu_cell *step, uint32_t position)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    const struct cell *cell = &step->cell;
    float memory = step->inputs[1][position];
    float admitted = lstm_gate(step, position, INPUT, memory);
    float kept = cell->couples_forget ? 1 - admitted : lstm_gate(step, position, FORGET, memory);
    float candidate = gated(cell, cell->candidate, cell_input(step, position, 0, CANDIDATE));
    memory = kept * memory + admitted * candidate;
    if (step->outputs[1])
        step->outputs[1][position] = memory;
    return lstm_gate(step, position, OUTPUT, memory) * activated(cell->output, memory);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

ON_DEVICE float gru_gate(const struct gpu_cell *step, uint32_t position, uint32_t gate)
{
    return gated(&step->cell, step->cell.gate,
                 cell_input(step, position, 0, gate) + cell_input(step, position, 2, gate));
}

ON_DEVICE float gru_hidden(const struct gpu_cell *step, uint32_t position)
{
    float from_state = step->inputs[3] ? step->inputs[3][position]
                                       : gru_gate(step, position, GRU_RESET) *
                                             cell_input(step, position, 2, GRU_CANDIDATE);
    float candidate = gated(&step->cell, step->cell.candidate,
                            cell_input(step, position, 0, GRU_CANDIDATE) + from_state);
    float kept = gru_gate(step, position, GRU_UPDATE);
    return (1 - kept) * candidate + kept * step->inputs[1][position];
}

ON_DEVICE void cell_kernel(const struct gpu_cell *step, struct gpu_thread thread)
{
    uint32_t position = thread_number(thread);
    if (position >= step->count)
        return;
    float hidden;
    if (step->kind == GPU_CELL_LSTM)
        hidden = lstm_hidden(step, position);
    else if (step->kind == GPU_CELL_GRU)
        hidden = gru_hidden(step, position);
    else if (step->kind == GPU_CELL_GRU_RESET)
        hidden = gru_gate(step, position, GRU_RESET) * step->inputs[1][position];
    else
        hidden = gated(&step->cell, step->cell.gate, step->inputs[0][position]);
    if (step->outputs[0])
        step->outputs[0][position] = hidden;
}
