#include "engine/ops/share.h"

#include "base/threads/deal.h"

#include <sys/param.h>

/* About two microseconds' multiply-adds. Handing a part over and back takes most of one. */
#define MIN_PART_WORK (128.0 * 1024)

/* Reading a weight from L2 takes as long as so many multiply-adds. */
#define WEIGHT_WORK 7

/* Weights of which every core can keep a copy. Cut by rows, the activations then stay with their
 * core from layer to layer. */
#define MAX_COPIED_WEIGHTS ((size_t)32 << 10)

/* With fewer rows, it matters more that a core keeps its weights than that no core waits. */
#define MIN_DEALT_ROWS 8

/* Each dealt panel reads all of A, which therefore has to stay in L2. */
#define MAX_DEALT_A_FLOATS ((size_t)64 << 10)

/* Cuts whose gains differ by less are as good as each other. */
#define GAIN_MARGIN 1.15

unsigned share_count(unsigned threads, double work)
{
    double parts = work / MIN_PART_WORK;
    return threads < 2 || parts < 2 ? 1 : parts < threads ? (unsigned)parts : threads;
}

int sharing_prepare(struct op_prepare *prepare, double work, struct sharing *sharing)
{
    *sharing = (struct sharing){.max_parts = share_count(share_threads(prepare), work)};
    if (sharing->max_parts == 1)
        return 0;
    size_t second;
    int status = op_scratch(prepare, 0, 1, &sharing->scratch_pitch);
    return status < 0
               ? status
               : op_scratch(prepare, sharing->max_parts - 1, sharing->scratch_pitch, &second);
}

unsigned cut_parts(struct cut cut, unsigned max_parts)
{
    size_t steps = cut.count / cut.step;
    return steps == 0 ? 1 : steps < max_parts ? (unsigned)steps : max_parts;
}

/* How many times as fast the items are done, going by the largest part. */
static double cut_gain(struct cut cut, unsigned max_parts)
{
    unsigned parts = cut_parts(cut, max_parts);
    size_t largest = 1;
    for (unsigned i = 0; i < parts; i++) {
        struct cut_range range = cut_range(cut, (struct team_part){i, parts});
        largest = range.end - range.first > largest ? range.end - range.first : largest;
    }
    return (double)cut.count / (double)largest;
}

bool cut_favours(struct cut cut, struct cut other, unsigned max_parts, bool moves_less)
{
    if (cut_parts(cut, max_parts) == 1)
        return false;
    double ratio = cut_gain(cut, max_parts) / cut_gain(other, max_parts);
    return ratio > (moves_less ? 1 / GAIN_MARGIN : GAIN_MARGIN);
}

static size_t part_start(struct cut cut, unsigned index, unsigned parts)
{
    if (index == 0 || index == parts)
        return index ? cut.count : 0;
    return (cut.count * index + cut.step * parts / 2) / (cut.step * parts) * cut.step;
}

struct cut_range cut_range(struct cut cut, struct team_part part)
{
    return (struct cut_range){part_start(cut, part.index, part.count),
                              part_start(cut, part.index + 1, part.count)};
}

double product_work(size_t rows, size_t columns, size_t depth)
{
    return (double)(rows + WEIGHT_WORK) * (double)columns * (double)depth;
}

static struct cut by_columns(const struct matrix_product *product)
{
    return (struct cut){product->columns, MATRIX_COLUMN_STEP};
}

static struct cut by_rows(const struct matrix_product *product)
{
    return (struct cut){product->rows, MATRIX_ROW_STEP};
}

static void multiply_columns(const void *context, struct team_part part)
{
    struct matrix_product product = *(const struct matrix_product *)context;
    struct cut_range columns = cut_range(by_columns(&product), part);
    product.first_column = columns.first;
    product.end_column = columns.end;
    matrix_multiply(&product);
}

static void multiply_panel(const void *context, struct team_part part, size_t panel)
{
    (void)part;
    struct matrix_product product = *(const struct matrix_product *)context;
    product.first_column = panel * MATRIX_COLUMN_STEP;
    product.end_column = MIN(product.first_column + MATRIX_COLUMN_STEP, product.columns);
    matrix_multiply(&product);
}

static bool deals_panels(const struct matrix_product *product)
{
    size_t a_floats = product->rows * product->depth;
    return product->rows >= MIN_DEALT_ROWS && a_floats * MATRIX_COLUMN_STEP >= MIN_DEALT_WORK &&
           a_floats <= MAX_DEALT_A_FLOATS;
}

static void multiply_rows(const void *context, struct team_part part)
{
    struct matrix_product product = *(const struct matrix_product *)context;
    struct cut_range rows = cut_range(by_rows(&product), part);
    product.rows = rows.end - rows.first;
    product.a += rows.first * product.a_stride;
    product.c += rows.first * product.c_stride;
    if (product.row_bias)
        product.row_bias += rows.first;
    if (product.addend)
        product.addend += rows.first * product.addend_stride;
    matrix_multiply(&product);
}

static bool prefers_rows(const struct matrix_product *product, unsigned parts)
{
    bool moves_less =
        product->rows > product->columns || product->depth * product->columns <= MAX_COPIED_WEIGHTS;
    return cut_favours(by_rows(product), by_columns(product), parts, moves_less);
}

void share_large_product(const struct matrix_product *product, unsigned threads)
{
    unsigned parts =
        share_count(threads, product_work(product->rows, product->columns, product->depth));
    if (parts == 1)
        matrix_multiply(product);
    else if (prefers_rows(product, parts))
        team_run(cut_parts(by_rows(product), parts), multiply_rows, product);
    else if (deals_panels(product))
        team_deal(parts, (product->columns - 1) / MATRIX_COLUMN_STEP + 1, multiply_panel, product);
    else
        team_run(cut_parts(by_columns(product), parts), multiply_columns, product);
}
