/* MaxUnpool. An index counts through the whole output, as MaxPool's does through its input. */
#include "engine/ops/spatial/sliding_window.h"
#include "engine/ops/spatial/spatial.h"

#include <string.h>

/* A constant `size` takes its test out of the loop. */
static inline __attribute__((always_inline)) int unpool(const struct op_call *call, size_t size)
{
    const struct tensor input = *call->inputs[0]; /* a copy, which the stores cannot alias */
    const volatile int64_t *indices = call->inputs[1]->data;
    const struct tensor *output = call->outputs[0];
    size_t room = output->count;
    char *to = memset(output->data, 0, tensor_bytes(output));
#pragma GCC unroll 4
    for (size_t i = 0; i < input.count; i++) {
        int64_t index = indices[i];
        if ((size_t)index >= room)
            return fail(call->error, -EDOM, "index %lld is outside the shape %s", (long long)index,
                        shape_text(&output->shape).text);
        copy_element(to + (size_t)index * size, (const char *)input.data + i * size, size);
    }
    return 0;
}

static int unpool_run(const struct op_call *call)
{
    size_t size = ringside_type_size(call->inputs[0]->type);
    return size == sizeof(float) ? unpool(call, sizeof(float)) : unpool(call, size);
}

static int unpool_prepare(struct op_prepare *prepare)
{
    const struct tensor *input = prepare->inputs[0], *sizes = prepare->inputs[2];
    if (!shape_equal(&input->shape, &prepare->inputs[1]->shape))
        return fail(prepare->error, -EINVAL, "the input is %s, but the indices are %s",
                    shape_text(&input->shape).text, shape_text(&prepare->inputs[1]->shape).text);
    struct sliding_window window;
    int status = window_resolve(&window, prepare->node, &input->shape, NULL, true, prepare->error);
    if (status < 0)
        return status;
    ringside_shape shape = window.output;
    if (sizes && sizes->count != (size_t)shape.rank)
        return fail(prepare->error, -EINVAL, "output_shape has %zu entries for rank %d",
                    sizes->count, shape.rank);
    for (int i = 0; sizes && i < shape.rank; i++)
        shape.dims[i] = tensor_index(sizes, i);
    prepare->run = unpool_run;
    status = op_output(prepare, 0, &shape);
    if (status == 0 && input->count && !prepare->outputs[0]->count)
        return fail(prepare->error, -EINVAL, "output_shape is %s, which has no room for its input",
                    shape_text(&shape).text);
    return status;
}

const struct op unpool_ops[] = {
    {.name = "MaxUnpool",
     .since = 9,
     .version = 22,
     .attributes = "kernel_shape:i pads:i strides:i",
     .inputs = "T L L?!",
     .outputs = "T",
     .types = TYPES_FLOAT,
     .infer = infer_same_rank,
     .prepare = unpool_prepare},
    {0},
};
