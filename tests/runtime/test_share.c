/* Shared nodes against whole ones, with more parts than the host may have cores. */
#include "engine/ops/spatial/conv_share.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PARTS 7
#define POOL_FLOATS ((size_t)1 << 20)

static uint64_t seed = 1;
static float *pool; /* of random values, from which every operand is taken */

static void make_up_cpus(struct team *team, cpu_set_t *cpus)
{
    (void)team;
    CHECK_OK(sched_getaffinity(0, sizeof *cpus, cpus));
    for (int i = 1; i <= MAX_PARTS; i++)
        CPU_SET(CPU_SETSIZE - i, cpus);
}

static struct team team = {.find_cpus = make_up_cpus, .poll_time_ns = 50 * MICROSECOND};

static size_t between(size_t min, size_t max)
{
    return min + random_below(&seed, (uint32_t)(max - min + 1));
}

static void set_up(void)
{
    pool = aligned_alloc(64, POOL_FLOATS * sizeof *pool);
    for (size_t i = 0; i < POOL_FLOATS; i++)
        pool[i] = (float)between(0, 2000) / 1000 - 1;
    team_lead(&team);
}

static void tear_down(void)
{
    team_stop(&team);
    free(pool);
}

const struct test_fixture test_fixture = {.set_up = set_up, .tear_down = tear_down};

static const float *perhaps_operand(void)
{
    return between(0, 1) ? pool + between(0, 100) : NULL;
}

static struct activation some_activation(void)
{
    return (struct activation){.kind = between(0, 1) ? ACTIVATION_RELU : ACTIVATION_TANH};
}

/* A helper that was preempted would otherwise sit out the next cases. */
static unsigned some_threads(void)
{
    team.resting = 0;
    return (unsigned)between(2, MAX_PARTS);
}

TEST(the_parts_of_a_cut_follow_each_other_and_none_is_small)
{
    for (struct cut cut = {0, 16}; cut.count < 300; cut.count++) {
        for (unsigned parts = 1; parts <= cut_parts(cut, MAX_TEAM_THREADS); parts++) {
            size_t end = 0;
            for (unsigned i = 0; i < parts; i++) {
                struct cut_range range = cut_range(cut, (struct team_part){i, parts});
                CHECK(range.first == end && range.first % cut.step == 0);
                CHECK(parts == 1 || range.end >= range.first + cut.step / 2);
                end = range.end;
            }
            CHECK_EQUAL(end, cut.count);
        }
    }
}

TEST(a_shared_product_has_the_bits_of_a_whole_one)
{
    const unsigned cases = 60;
    for (unsigned i = 0; i < cases; i++) {
        bool is_tall = i % 2;
        size_t rows = is_tall ? between(32, 150) : between(1, i % 4 ? 8 : 60),
               depth = between(100, 200);
        size_t columns = is_tall ? between(1, 100) : between(128, 700);
        struct matrix_product product = {
            .rows = rows,
            .columns = columns,
            .depth = depth,
            .a = pool,
            .a_stride = depth,
            .b = pool + POOL_FLOATS / 2,
            .b_layout = (enum matrix_layout)between(MATRIX_ROW_MAJOR, MATRIX_PACKED),
            .c_stride = columns,
            .column_bias = perhaps_operand(),
            .row_bias = perhaps_operand(),
            .addend = perhaps_operand(),
            .addend_stride = columns,
            .activation = some_activation(),
            .backwards = between(0, 1),
            .has_many_zeros = between(0, 1),
        };
        product.b_stride = product.b_layout == MATRIX_TRANSPOSED ? depth : columns;
        float *whole = product.c = calloc(2 * rows * columns, sizeof *whole);
        matrix_multiply(&product);
        product.c += rows * columns;
        share_product(&product, some_threads());
        expect(memcmp(whole, product.c, rows * columns * sizeof *whole) == 0,
               "%zu x %zu x %zu in layout %d", rows, depth, columns, product.b_layout);
        free(whole);
    }
    CHECK(team.shared_jobs > cases / 2);
}

static struct window_axis some_axis(ptrdiff_t input, ptrdiff_t stride, ptrdiff_t weight_step)
{
    return (struct window_axis){.input = input,
                                .output = (input - 1) / stride + 1,
                                .first = -1,
                                .stride = stride,
                                .taps = 3,
                                .dilation = 1,
                                .weight_step = weight_step};
}

static struct convolution some_convolution(unsigned index)
{
    const struct {
        size_t rows, columns, groups, inputs, outputs;
    } kinds[] =
        {
            {between(8, 12), between(12, 18), 1, 16, between(128, 330)},
            {between(40, 90), 30, 1, 16, between(16, 40)},
            {between(14, 16), 14, 1, 32, between(128, 200)},
            {between(30, 50), 24, 1, 32, 32},
            {between(5, 7), 7, 1, 16, between(400, 900)},
            {between(150, 200), 40, 1, 16, 48},
            {1, between(1500, 4000), 1, 16, 20},
            {between(20, 30), 25, between(2, 9), 3, between(5, 20)},
            {between(20, 40), 35, between(10, 40), 1, 1},
        },
      *kind = &kinds[index % COUNT(kinds)];
    ptrdiff_t stride = between(0, 3) ? 1 : 2;
    enum convolution_layout last = kind->inputs > 1 ? LAYOUT_FROM_PLANAR : LAYOUT_CHANNELS_LAST;
    struct convolution convolution = {
        .rows = some_axis((ptrdiff_t)kind->rows, stride, 3),
        .columns = some_axis((ptrdiff_t)kind->columns, stride, 1),
        .groups = kind->groups,
        .inputs = kind->inputs,
        .outputs = kind->outputs,
        .filter_taps = 9,
        .layout = (enum convolution_layout)(index / COUNT(kinds) % (last + 1)),
        .activation = some_activation(),
    };
    convolution.winograd = between(0, 3) ? winograd_choice(&convolution) : WINOGRAD_NONE;
    CHECK(convolution_plan(&convolution));
    return convolution;
}

TEST(a_shared_convolution_has_the_bits_of_a_whole_one)
{
    const unsigned cases = 81;
    pool[100] = 1e6f; /* too much for Winograd's method in the first band */
    for (unsigned i = 0; i < cases; i++) {
        struct convolution convolution = some_convolution(i);
        struct sharing sharing = {some_threads(), convolution.scratch_bytes / 64 * 64 + 64};
        size_t count = (size_t)(convolution.rows.output * convolution.columns.output) *
                       convolution.groups * convolution.outputs;
        bool takes_addend = convolution.layout != LAYOUT_PLANAR && convolution.inputs > 1;
        float *whole = calloc(2 * count, sizeof *whole);
        struct convolution_data data = {
            .output = whole,
            .input = pool + (between(0, 1) ? 0 : 128),
            .filters = pool + POOL_FLOATS / 4,
            .winograd_filters = pool + POOL_FLOATS / 2,
            .bias = perhaps_operand(),
            .addend = takes_addend ? perhaps_operand() : NULL,
            .scratch = aligned_alloc(64, sharing.max_parts * sharing.scratch_pitch),
        };
        convolve(&convolution, &data);
        data.output += count;
        share_convolution(&convolution, &data, &sharing);
        expect(memcmp(whole, data.output, count * sizeof *whole) == 0, "case %u in %u parts", i,
               sharing.max_parts);
        free(data.scratch);
        free(whole);
    }
    CHECK(team.shared_jobs > cases / 2);
}

TEST(shared_pooling_has_the_bits_of_a_whole_one)
{
    const unsigned cases = 20;
    for (unsigned i = 0; i < cases; i++) {
        ptrdiff_t stride = (ptrdiff_t)between(1, 2);
        struct pooling pooling = {
            .rows = some_axis((ptrdiff_t)between(20, 60), stride, 3),
            .columns = some_axis(40, stride, 1),
            .channels = between(30, 70),
            .row_counts = i % 2 ? pool + 1000 : NULL,
            .column_counts = i % 2 ? pool + 2000 : NULL,
        };
        size_t count = (size_t)(pooling.rows.output * pooling.columns.output) * pooling.channels;
        float *whole = calloc(2 * count, sizeof *whole);
        pool_channels_last(&pooling, whole, pool);
        share_pooling(&pooling, whole + count, pool, some_threads());
        expect(memcmp(whole, whole + count, count * sizeof *whole) == 0, "case %u", i);
        free(whole);
    }
    CHECK(team.shared_jobs > cases / 2);
}
