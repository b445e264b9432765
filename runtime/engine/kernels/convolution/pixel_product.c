/* Convolution across channels with the channels last: a register tile holds vectors of output
 * channels for a few pixels, whose inputs are broadcast one by one. */
#include "engine/kernels/convolution/clipping.h"
#include "engine/kernels/convolution/parts.h"

#define MAX_VECTORS (VEC_REGISTERS / 8)
#define MAX_SUMS (MAX_VECTORS * 6)

/* Pixels with an address of their own. A tile of one vector can have two such halves, as eight sums
 * only just hide an addition's latency. */
#define HALF_PIXELS 8
#define HAS_DOUBLE_TILES (VEC_REGISTERS == 32)

/* The filters that a pass over the pixels reads stay well inside L2. */
#define PASS_FLOATS (48 * 1024)

#define LINE_BYTES 64

/* Tiles of one size that follow each other at a constant distance. */
struct tile_run {
    const float *inputs[HALF_PIXELS]; /* of the first tile */
    size_t first_pixel, tiles;

    /* Filters that come from memory would stall the first tile of each pass, so the widest tiles
     * fetch the next ones to L2, this many bytes for each input. */
    const char *upcoming;
    size_t upcoming_step;
};

VEC_INLINE size_t max_pixels(size_t vectors)
{
    return vectors == MAX_VECTORS ? 6 : HALF_PIXELS;
}

VEC_INLINE void add_terms(const struct pixel_product *product, const float *filters,
                          const float *const *inputs, ptrdiff_t at, size_t pixels, size_t vectors,
                          vec *sums)
{
    vec weights[MAX_VECTORS];
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        weights[v] = vec_load(filters + v * VEC_WIDTH / FILTER_BLOCK * product->block_pitch +
                              v * VEC_WIDTH % FILTER_BLOCK);
    ptrdiff_t second = at + HALF_PIXELS * product->column_pitch;
    if (pixels > HALF_PIXELS)
        __asm__("" : "+r"(second)); /* or each pixel would take a register */
    UNROLLED
    for (size_t p = 0; p < pixels; p++) {
        vec x = vec_splat(inputs[p % HALF_PIXELS][p < HALF_PIXELS ? at : second]);
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[p * vectors + v] = vec_fma(x, weights[v], sums[p * vectors + v]);
    }
}

/* Two channels at once leave more of a core that two threads share to the multiplications. */
VEC_INLINE void accumulate(const struct pixel_product *product, struct tile_run *run,
                           const float *const *inputs, size_t offset, size_t pixels, size_t vectors,
                           vec *sums)
{
    const bool is_large = vectors == MAX_VECTORS && pixels >= 4;
    size_t channel_pitch = product->channel_pitch, step = run->upcoming_step;
    const char *upcoming = run->upcoming;
    const struct tap_offsets *tap = product->taps, *last = tap + product->tap_count;
    for (; tap < last; tap++) {
        const float *filters = product->filters + tap->filter;
        const float *end = filters + product->inputs * FILTER_BLOCK;
        ptrdiff_t at = offset + tap->input;
        if (is_large && channel_pitch == 1 && 2 * step <= LINE_BYTES) {
            for (; filters < end - FILTER_BLOCK; filters = advanced(filters, 2 * FILTER_BLOCK)) {
                __builtin_prefetch(upcoming, 0, 2);
                upcoming += 2 * step;
                add_terms(product, filters, inputs, at, pixels, vectors, sums);
                add_terms(product, filters + FILTER_BLOCK, inputs, at + 1, pixels, vectors, sums);
                at += 2;
            }
        }
        for (; filters < end; filters = advanced(filters, FILTER_BLOCK), at += channel_pitch) {
            if (is_large) {
                __builtin_prefetch(upcoming, 0, 2);
                upcoming += step;
            }
            add_terms(product, filters, inputs, at, pixels, vectors, sums);
        }
    }
    run->upcoming = upcoming;
}

VEC_INLINE vec load_part(const float *pixel, size_t vector, size_t vectors, size_t lanes)
{
    pixel += vector * VEC_WIDTH;
    return vector + 1 < vectors ? vec_load(pixel) : vec_load_first(pixel, lanes);
}

VEC_INLINE void store_tile(const struct pixel_product *product, size_t first, size_t pixels,
                           size_t vectors, size_t lanes, vec *sums)
{
    size_t pitch = product->output_pitch;
    if (product->addend) {
        const float *addend = product->addend + first;
        UNROLLED
        for (size_t p = 0; p < pixels; p++, addend = advanced(addend, pitch)) {
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                sums[p * vectors + v] += load_part(addend, v, vectors, lanes);
        }
    }
    clip_all(sums, pixels * vectors, product->low, product->high);
    float *output = product->output + first;
    UNROLLED
    for (size_t p = 0; p < pixels; p++, output = (float *)advanced(output, pitch)) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            vec_store_lanes(output + v * VEC_WIDTH, sums[p * vectors + v],
                            v + 1 < vectors ? VEC_WIDTH : lanes);
    }
}

VEC_INLINE void multiply_tiles(const struct pixel_product *product, struct tile_run *run,
                               size_t pixels, size_t vectors)
{
    const float *inputs[HALF_PIXELS];
    UNROLLED
    for (size_t p = 0; p < HALF_PIXELS; p++)
        inputs[p] = run->inputs[p];
    for (size_t done = 0; done < run->tiles * pixels; done += pixels) {
        /* Reading the fields again is cheaper than the spills that would keep them. */
        __asm__ volatile("" ::: "memory");
        size_t lanes = product->outputs - (vectors - 1) * VEC_WIDTH;
        vec sums[MAX_SUMS];
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            vec bias = product->bias ? load_part(product->bias, v, vectors, lanes) : vec_zero();
            UNROLLED
            for (size_t p = 0; p < pixels; p++)
                sums[p * vectors + v] = bias;
        }
        accumulate(product, run, inputs, done * product->column_pitch, pixels, vectors, sums);
        __asm__ volatile("" ::: "memory");
        size_t first = (run->first_pixel + done) * product->output_pitch;
        if (product->outputs == vectors * VEC_WIDTH)
            store_tile(product, first, pixels, vectors, VEC_WIDTH, sums);
        else
            store_tile(product, first, pixels, vectors, product->outputs % VEC_WIDTH, sums);
    }
}

VEC_INLINE void multiply_pixels(const struct pixel_product *product, struct tile_run *run,
                                size_t pixels, size_t vectors)
{
    if (pixels == max_pixels(vectors))
        multiply_tiles(product, run, max_pixels(vectors), vectors);
    else if (pixels == 4)
        multiply_tiles(product, run, 4, vectors);
    else if (pixels == 2)
        multiply_tiles(product, run, 2, vectors);
    else
        multiply_tiles(product, run, 1, vectors);
}

/* Not inlined, since the sums need all the vector registers and their inputs most of the others. */
static __attribute__((noinline)) void multiply_run(const struct pixel_product *product,
                                                   struct tile_run *run, size_t pixels,
                                                   size_t vectors)
{
    if (vectors == MAX_VECTORS)
        multiply_pixels(product, run, pixels, MAX_VECTORS);
#if MAX_VECTORS > 2
    else if (vectors == 3)
        multiply_pixels(product, run, pixels, 3);
    else if (vectors == 2)
        multiply_pixels(product, run, pixels, 2);
#endif
#if HAS_DOUBLE_TILES
    else if (pixels > HALF_PIXELS)
        multiply_tiles(product, run, 2 * HALF_PIXELS, 1);
#endif
    else
        multiply_pixels(product, run, pixels, 1);
}

/* How many of the last pixels go in smaller tiles. Two have too few sums to hide an addition's
 * latency, so eight are better as 4 + 4 than as 6 + 2. */
VEC_INLINE size_t last_pixels(size_t count, size_t max)
{
    size_t rest = count % max;
    return max == 6 && rest == 2 && count > rest ? 8 : rest;
}

/* How many floats of filters it reads. */
VEC_INLINE size_t filter_floats(const struct pixel_product *product)
{
    return product->tap_count * product->inputs * pieces(product->outputs, VEC_WIDTH) * VEC_WIDTH;
}

/* Finds the inputs of the run's first tile, and moves on to the pixel after its last. */
VEC_INLINE void place_run(const struct pixel_product *product, struct tile_run *run, size_t pixels,
                          size_t columns, const float **row, size_t *column)
{
    size_t placed = smaller(pixels, HALF_PIXELS);
    for (size_t p = 0; p < placed; p++) {
        run->inputs[p] = *row + *column * product->column_pitch;
        *column += p + 1 < placed ? 1 : run->tiles * pixels - p;
        *row += *column == columns ? product->row_pitch : 0;
        *column = *column == columns ? 0 : *column;
    }
}

/* For at most a tile's output channels. A single tile can go on into the next row. */
static void multiply_pass(const struct pixel_product *product)
{
    size_t vectors = pieces(product->outputs, VEC_WIDTH), max = max_pixels(vectors);
    size_t end = product->rows * product->columns, column = 0;
    bool is_one_row = product->row_pitch == product->columns * product->column_pitch;
    size_t columns = is_one_row ? end : product->columns;
    const float *row = product->input;
    struct tile_run run = {.upcoming = (const char *)product->upcoming};
    run.upcoming_step = pieces(MAX_VECTORS * sizeof(vec) * max, larger(end, 1));
    size_t whole = end - last_pixels(end, max);
    while (run.first_pixel < end) {
        size_t left = end - run.first_pixel, pixels = left >= 4 ? 4 : left >= 2 ? 2 : 1, room = 0;
        if (run.first_pixel < whole) {
            pixels = max;
            room = smaller(columns - column, whole - run.first_pixel);
        }
        if (HAS_DOUBLE_TILES && vectors == 1 && room >= 2 * HALF_PIXELS)
            pixels = 2 * HALF_PIXELS;
        run.tiles = room < 2 * pixels ? 1 : room / pixels;
        place_run(product, &run, pixels, columns, &row, &column);
        multiply_run(product, &run, pixels, vectors);
        run.first_pixel += run.tiles * pixels;
    }
}

/* Long filters take several passes, each of which adds some input channels to the last one's. */
static void multiply_panel(const struct pixel_product *panel)
{
    size_t floats = filter_floats(panel);
    if (floats <= PASS_FLOATS) {
        multiply_pass(panel);
        return;
    }
    size_t size = pieces(panel->inputs, pieces(floats, PASS_FLOATS));
    struct pixel_product pass = *panel;
    for (size_t left = panel->inputs; left; left -= pass.inputs) {
        pass.inputs = smaller(left, size);
        pass.low = left > size ? -INFINITY : panel->low;
        pass.high = left > size ? INFINITY : panel->high;
        multiply_pass(&pass);
        pass.input += pass.inputs * pass.channel_pitch;
        pass.filters += pass.inputs * FILTER_BLOCK;
        pass.upcoming += filter_floats(&pass);
        pass.bias = NULL;
        pass.addend = pass.output;
    }
}

static void multiply(const struct pixel_product *product)
{
    struct pixel_product panel = *product;
    for (size_t first = 0; first < product->outputs; first += panel.outputs) {
        panel.outputs = smaller(product->outputs - first, MAX_VECTORS * VEC_WIDTH);
        panel.output = product->output + first;
        panel.filters =
            product->filters + first / FILTER_BLOCK * product->block_pitch + first % FILTER_BLOCK;
        panel.bias = product->bias ? product->bias + first : NULL;
        panel.addend = product->addend ? product->addend + first : NULL;
        multiply_panel(&panel);
        panel.upcoming += filter_floats(&panel);
    }
}

const struct pixel_kernels ISA_NAME(pixel_kernels) = {VEC_WIDTH, MAX_VECTORS *VEC_WIDTH, multiply};
