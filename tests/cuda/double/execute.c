/* Runs launches on the host. */
#include "backends/cuda/kernels/kernels.h"
#include "double.h"

#include <string.h>

#define TF32_BITS 0xffffe000u

/* Each thread finishes its phase before the next begins, in a scattered order, and shared memory
 * starts as NaN. So a kernel that reads a neighbour's result without a barrier goes wrong. */
static void run_block(const struct gpu_launch *launch, uint32_t block)
{
    float shared[GPU_SHARED_FLOATS];
    memset(shared, 0xff, sizeof shared);
    for (uint32_t phase = 0; phase < kernel_phases(launch->kernel); phase++)
        for (uint32_t turn = 0; turn < GPU_BLOCK_THREADS; turn++) {
            uint32_t index = (turn * 77 + block * 31 + phase * 101) % GPU_BLOCK_THREADS;
            kernel_run_phase(launch->kernel, &launch->arguments,
                             (struct gpu_thread){block, index, phase, shared});
        }
}

/* Of the matrix after its operation, as BLAS defines them: column-major. */
static float *element(const struct gpu_matrix *matrix, size_t batch, size_t row, size_t column)
{
    size_t at = matrix->is_transposed ? row * matrix->rows + column : column * matrix->rows + row;
    return matrix->data + batch * matrix->rows * matrix->columns + at;
}

static float as_multiplied(const struct gpu_product *product, const float *value)
{
    union {
        float real;
        uint32_t bits;
    } operand = {*value};
    operand.bits &= product->allows_tf32 ? TF32_BITS : UINT32_MAX;
    return operand.real;
}

static uint32_t side(const struct gpu_matrix *matrix, bool wants_rows)
{
    return wants_rows != matrix->is_transposed ? matrix->rows : matrix->columns;
}

static void run_product(const struct gpu_product *product)
{
    const struct gpu_matrix *first = &product->first, *second = &product->second;
    size_t rows = product->result.rows, columns = product->result.columns;
    size_t depth = side(first, false);
    require(side(first, true) == rows && side(second, false) == columns &&
                side(second, true) == depth && !product->result.is_transposed,
            "a product's matrices fit together");
    for (size_t i = 0; i < product->batches * rows * columns; i++) {
        size_t row = i % rows, column = i / rows % columns, batch = i / rows / columns;
        float sum = 0;
        for (size_t at = 0; at < depth; at++)
            sum += as_multiplied(product, element(first, batch, row, at)) *
                   as_multiplied(product, element(second, batch, at, column));
        *element(&product->result, batch, row, column) = product->alpha * sum;
    }
}

void run_launch(const struct gpu_launch *launch)
{
    if (launch->kernel == GPU_PRODUCT)
        run_product(&launch->arguments.product);
    else
        for (uint32_t block = launch->blocks; block-- > 0;)
            run_block(launch, block);
}
