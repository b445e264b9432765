/* The two operators with which work ahead reuses what it computed for earlier requests. It runs
 * once for each row that it has not seen yet, oldest first: see graph/ahead/reuse.c. */
#include "engine/exec/machine.h"
#include "engine/ops/control/control.h"

#include <assert.h>
#include <string.h>

/* A tensor as [lanes, rows, bytes of a row]. */
struct row_layout {
    size_t lanes, rows, row_bytes;
};

static struct row_layout layout_along(const struct tensor *tensor, int axis, int64_t rows)
{
    const ringside_shape *shape = &tensor->shape;
    return (struct row_layout){shape_product(shape, 0, axis), (size_t)rows,
                               shape_product(shape, axis + 1, shape->rank) *
                                   ringside_type_size(tensor->type)};
}

static int past_row_run(const struct op_call *call)
{
    const struct row_layout *window = call->params;
    size_t bytes = window->row_bytes;
    size_t row = window->rows - 2 - call_step(call)->frame->machine->passes_left;
    assert(row < window->rows - 1);
    for (size_t lane = 0; lane < window->lanes; lane++)
        memcpy((char *)call->outputs[0]->data + lane * bytes,
               (const char *)call->inputs[0]->data + (lane * window->rows + row) * bytes, bytes);
    return 0;
}

static int past_row_prepare(struct op_prepare *prepare)
{
    int axis = (int)node_int(prepare->node, "axis", 0);
    ringside_shape shape = prepare->inputs[0]->shape;
    *(struct row_layout *)prepare->params =
        layout_along(prepare->inputs[0], axis, shape.dims[axis]);
    shape.dims[axis] = 1;
    prepare->run = past_row_run;
    return op_output(prepare, 0, &shape);
}

static int keep_rows_run(const struct op_call *call)
{
    const struct row_layout *kept = call->params;
    size_t bytes = kept->row_bytes, older = (kept->rows - 1) * bytes;
    for (size_t lane = 0; lane < kept->lanes; lane++) {
        char *rows = (char *)call->outputs[0]->data + lane * kept->rows * bytes;
        memmove(rows, rows + bytes, older);
        memcpy(rows + older, (const char *)call->inputs[0]->data + lane * bytes, bytes);
    }
    return 0;
}

static int keep_rows_prepare(struct op_prepare *prepare)
{
    int axis = (int)node_int(prepare->node, "axis", 0);
    ringside_shape shape = prepare->inputs[0]->shape;
    shape.dims[axis] = node_int(prepare->node, "rows", 0);
    *(struct row_layout *)prepare->params =
        layout_along(prepare->inputs[0], axis, shape.dims[axis]);
    prepare->run = keep_rows_run;
    return op_output(prepare, 0, &shape);
}

#define ROW_OP                                                                                     \
    .domain = DOMAIN_INTERNAL, .inputs = "T", .outputs = "T", .types = TYPES_ALL,                  \
    .params_size = sizeof(struct row_layout)

const struct op past_row_ops[] = {
    /* The row of a window that this pass is for. In the last pass it is the newest past row. */
    {.name = "PastRow", ROW_OP, .flags = OP_PINNED | OP_READS_PART, .prepare = past_row_prepare},
    /* The last `rows` of its inputs, joined along `axis`. They lie with the key. It runs, and so do
     * the nodes that its input comes from, in the last `passes` passes. */
    {.name = "KeepRows", ROW_OP, .flags = OP_PINNED, .prepare = keep_rows_prepare},
    {0},
};
