#include "engine/kernels/integer/product.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LINE_PAIRS (INTEGER_LINE_BYTES / 2)

/* Of all a panel's runs of that length. */
static int heaviest_run(const int8_t *lines, size_t quads, size_t length)
{
    int16_t heaviest[LINE_PAIRS] = {0};
    for (size_t first = 0; first + length <= quads; first += length) {
        int16_t sums[LINE_PAIRS] = {0}, sizes[LINE_PAIRS] = {0};
        for (size_t quad = first; quad < first + length; quad++) {
            const int8_t *line = lines + quad * INTEGER_LINE_BYTES;
            for (size_t i = 0; i < LINE_PAIRS; i++) {
                sums[i] = (int16_t)(sums[i] + line[2 * i] + line[2 * i + 1]);
                sizes[i] = (int16_t)(sizes[i] + abs(line[2 * i]) + abs(line[2 * i + 1]));
            }
        }
        for (size_t i = 0; i < LINE_PAIRS; i++)
            heaviest[i] = (int16_t)MAX(heaviest[i], (sizes[i] + abs(sums[i])) / 2);
    }
    int weight = 0;
    for (size_t i = 0; i < LINE_PAIRS; i++)
        weight = MAX(weight, heaviest[i]);
    return weight;
}

static void find_runs(const struct integer_packing *packing, uint8_t *packed)
{
    size_t size = integer_panel_bytes(packing->depth), panels = integer_panels(packing->columns);
    size_t quads = integer_quads(packing->depth), with_runs = 0;
    bool are_light = true;
    for (size_t i = 0; i < panels; i++) {
        const int8_t *lines = (const int8_t *)packed + i * size + INTEGER_LINE_BYTES;
        struct integer_runs *runs = (void *)(packed + (i + 1) * size - INTEGER_LINE_BYTES);
        runs->length = INTEGER_LONG_RUN;
        while (runs->length > 1 && heaviest_run(lines, quads, runs->length) > INTEGER_RUN_WEIGHT)
            runs->length /= 2;
        with_runs += runs->length > 1;
        are_light = are_light && heaviest_run(lines, quads, 1) <= INTEGER_LIGHT_WEIGHT;
    }
    for (size_t i = 0; i < panels; i++) {
        struct integer_runs *runs = (void *)(packed + (i + 1) * size - INTEGER_LINE_BYTES);
        runs->are_common = 2 * with_runs >= panels;
        runs->are_light = are_light;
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
                uint8_t level = from[column * packing.column_stride] ^ packing.flip ^ BYTE_SIGN;
                to[column * INTEGER_QUAD] = level;
                sums[column] += (uint32_t)(int8_t)level;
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
