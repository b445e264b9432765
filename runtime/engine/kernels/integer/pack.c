#include "engine/kernels/integer/product.h"

#include <stdlib.h>
#include <string.h>

#define LINE_PAIRS (INTEGER_LINE_BYTES / 2)
#define SHORT_RUN_BYTES (INTEGER_SHORT_RUN * INTEGER_LINE_BYTES)

/* Of each pair in a line, over a short run. */
static void weigh_run(uint16_t *restrict weights, const uint8_t *restrict lines)
{
    for (size_t line = 0; line < SHORT_RUN_BYTES; line += INTEGER_LINE_BYTES)
        for (size_t i = 0; i < LINE_PAIRS; i++)
            weights[i] += (uint16_t)(abs(lines[line + 2 * i] - BYTE_SIGN) +
                                     abs(lines[line + 2 * i + 1] - BYTE_SIGN));
}

/* Runs lie only within whole long runs. */
static uint8_t run_length(const uint8_t *lines, size_t depth, size_t columns)
{
    uint8_t length = INTEGER_LONG_RUN;
    for (size_t left = depth / INTEGER_QUAD / INTEGER_LONG_RUN; left > 0; left--) {
        uint16_t first[LINE_PAIRS] = {0}, second[LINE_PAIRS] = {0};
        weigh_run(first, lines);
        weigh_run(second, lines + SHORT_RUN_BYTES);
        lines += 2 * SHORT_RUN_BYTES;
        for (size_t i = 0; i < 2 * columns; i++) {
            if (first[i] > INTEGER_RUN_WEIGHT || second[i] > INTEGER_RUN_WEIGHT)
                return 1;
            if (first[i] + second[i] > INTEGER_RUN_WEIGHT)
                length = INTEGER_SHORT_RUN;
        }
    }
    return length;
}

static void find_runs(const struct integer_packing *packing, uint8_t *packed)
{
    size_t size = integer_panel_bytes(packing->depth), panels = integer_panels(packing->columns);
    size_t with_runs = 0;
    for (size_t i = 0; i < panels; i++) {
        size_t left = packing->columns - i * INTEGER_PANEL;
        struct integer_runs *runs = (void *)(packed + (i + 1) * size - INTEGER_LINE_BYTES);
        runs->length = run_length(packed + i * size + INTEGER_LINE_BYTES, packing->depth,
                                  left < INTEGER_PANEL ? left : INTEGER_PANEL);
        with_runs += runs->length > 1;
    }
    for (size_t i = 0; i < panels; i++) {
        struct integer_runs *runs = (void *)(packed + (i + 1) * size - INTEGER_LINE_BYTES);
        runs->are_common = 2 * with_runs >= panels;
    }
}

static void pack_panel(struct integer_packing packing, uint8_t *restrict panel,
                       const uint8_t *restrict b, size_t columns)
{
    uint32_t sums[INTEGER_PANEL] = {0};
    size_t k = 0, run = packing.depth ? packing.depth / packing.taps : 0;
    for (size_t tap = 0; k < packing.depth; tap++) {
        for (size_t i = 0; i < run; i++, k++) {
            const uint8_t *from = b + i * packing.depth_stride + tap;
            uint8_t *to = panel + (1 + k / INTEGER_QUAD) * INTEGER_LINE_BYTES + k % INTEGER_QUAD;
            for (size_t column = 0; column < columns; column++) {
                uint8_t level = from[column * packing.column_stride] ^ packing.flip;
                to[column * INTEGER_QUAD] = level;
                sums[column] += level;
            }
        }
    }
    memcpy(panel, sums, sizeof sums);
}

void integer_pack(const struct integer_packing *packing, uint8_t *packed, const uint8_t *b)
{
    memset(packed, 0, integer_packed_bytes(packing->depth, packing->columns));
    for (size_t first = 0; first < packing->columns; first += INTEGER_PANEL) {
        size_t left = packing->columns - first;
        pack_panel(*packing, packed + integer_packed_bytes(packing->depth, first),
                   b + first * packing->column_stride, left < INTEGER_PANEL ? left : INTEGER_PANEL);
    }
    if (packing->is_kept)
        find_runs(packing, packed);
}
