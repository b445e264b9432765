#include "engine/ops/normalization/standardize.h"

#include "engine/ops/elementwise/wide.h"

/* A piece of a group, along its innermost axis. */
struct piece {
    size_t member; /* the number of its first */
    size_t at, stride, count;
    union wide values[WIDE_BLOCK];
};

/* Loads the next piece, less `origin`. Start with a `member` and `count` of 0; false is the end. */
static bool next_piece(const struct op_call *call, size_t first, double origin, struct piece *piece)
{
    const struct standardize *plan = call->params;
    piece->member += piece->count;
    if (piece->member == plan->member_count) {
        piece->member = piece->count = 0;
        return false;
    }
    int last = plan->members.rank - 1;
    size_t length = last < 0 ? 1 : (size_t)plan->members.dims[last];
    piece->at = first + strided_offset(&plan->members, plan->member_strides, piece->member);
    piece->stride = last < 0 ? 1 : plan->member_strides[last];
    piece->count = wide_block(length - piece->member % length);
    wide_load(piece->values, call->inputs[0], piece->at, piece->stride, piece->count);
    wide_adjust(piece->values, OPERATION_SUBTRACT, origin, piece->count);
    return true;
}

static void apply_operand(const struct op_call *call, enum operation operation, size_t input,
                          const size_t *strides, struct piece *piece)
{
    const struct standardize *plan = call->params;
    union wide operand[WIDE_BLOCK];
    wide_load(operand, call->inputs[input], strided_offset(&plan->view, strides, piece->at),
              strides[plan->innermost], piece->count);
    wide_combine(operation, WIDE_REAL, piece->values, piece->values, operand, piece->count);
}

struct group_moments standardize_group(const struct op_call *call, size_t group)
{
    const struct standardize *plan = call->params;
    size_t first = strided_offset(&plan->groups, plan->group_strides, group);
    double total = 0, squares = 0, count = (double)plan->member_count;
    struct piece piece;
    piece.member = piece.count = 0;

    /* Measured from the first member, equal members are exactly 0, and near ones lose nothing. */
    double origin = plan->centers && plan->member_count ? element_get(call->inputs[0], first) : 0;
    origin = isfinite(origin) ? origin : 0;
    while (plan->centers && next_piece(call, first, origin, &piece))
        total += wide_fold(REDUCE_SUM, piece.values, piece.count);
    double mean = total / count;
    while (next_piece(call, first, origin, &piece)) {
        wide_adjust(piece.values, OPERATION_SUBTRACT, mean, piece.count);
        wide_combine(OPERATION_MULTIPLY, WIDE_REAL, piece.values, piece.values, piece.values,
                     piece.count);
        squares += wide_fold(REDUCE_SUM, piece.values, piece.count);
    }

    double deviation = sqrt(squares / count + plan->epsilon) + plan->outer_epsilon;
    while (next_piece(call, first, origin, &piece)) {
        wide_adjust(piece.values, OPERATION_SUBTRACT, mean, piece.count);
        wide_adjust(piece.values, OPERATION_DIVIDE, deviation, piece.count);
        if (plan->has_scale)
            apply_operand(call, OPERATION_MULTIPLY, 1, plan->scale_strides, &piece);
        if (plan->has_bias)
            apply_operand(call, OPERATION_ADD, 2, plan->bias_strides, &piece);
        wide_store_every(call->outputs[0], piece.at, piece.stride, piece.values, WIDE_REAL,
                         piece.count);
    }
    return (struct group_moments){origin + mean, squares / count};
}

static int general_run(const struct op_call *call)
{
    const struct standardize *plan = call->params;
    for (size_t group = 0; group < plan->group_count; group++)
        standardize_group(call, group);
    return 0;
}

static int tuned_run(const struct op_call *call)
{
    const struct standardize *plan = call->params;
    struct standardization how = plan->tuned;
    how.scale = plan->has_scale ? call->inputs[1]->data : &(const float){1};
    how.bias = plan->has_bias ? call->inputs[2]->data : NULL;
    ISA_TABLE(normalize_kernels)->standardize(&how, call->outputs[0]->data, call->inputs[0]->data);
    return 0;
}

/* The kernel needs rows, and a scale and bias that vary along the same run of axes. */
static bool plan_tuned(struct standardize *plan, const struct standardize_spec *spec, size_t count)
{
    const ringside_shape *view = &plan->view;
    int first_member = view->rank, end = view->rank;
    while (first_member > 0 && spec->axes >> (first_member - 1) & 1)
        first_member--;
    if (count == 0 || shape_product(view, first_member, end) != plan->member_count ||
        (plan->has_bias &&
         memcmp(plan->scale_strides, plan->bias_strides, sizeof plan->bias_strides) != 0))
        return false;
    while (end > first_member && plan->scale_strides[end - 1] == 0)
        end--;
    int start = end;
    while (start > 0 && (plan->scale_strides[start - 1] != 0 || view->dims[start - 1] == 1))
        start--;
    plan->tuned = (struct standardization){
        .rows = plan->group_count,
        .length = plan->member_count,
        .epsilon = (float)plan->epsilon,
        .outer_epsilon = (float)plan->outer_epsilon,
        .centers = plan->centers,
        .span = shape_product(view, end, view->rank),
        .count = shape_product(view, start, end),
    };
    return start <= first_member &&
           (!spec->scale || plan->tuned.count == shape_product(spec->scale, 0, spec->scale->rank));
}

static int check_operand(const char *name, const ringside_shape *shape, const ringside_shape *view,
                         size_t *strides, struct error *error)
{
    if (!shape || broadcast_strides(shape, view, strides))
        return 0;
    return fail(error, -EINVAL, "its %s is %s, which does not broadcast to %s", name,
                shape_text(shape).text, shape_text(view).text);
}

int standardize_prepare(struct op_prepare *prepare, const struct standardize_spec *spec)
{
    struct standardize *plan = prepare->params;
    const ringside_shape *view = &spec->view;
    *plan = (struct standardize){
        .view = *view,
        .has_scale = spec->scale,
        .has_bias = spec->bias,
        .centers = spec->centers,
        .epsilon = spec->epsilon,
        .outer_epsilon = spec->outer_epsilon,
    };
    int status = check_operand("scale", spec->scale, view, plan->scale_strides, prepare->error);
    if (status == 0)
        status = check_operand("bias", spec->bias, view, plan->bias_strides, prepare->error);
    if (status < 0)
        return status;

    for (int axis = 0; axis < view->rank; axis++) {
        bool is_member = spec->axes >> axis & 1;
        if (view->dims[axis] == 1)
            continue;
        plan->innermost = is_member ? axis : plan->innermost;
        ringside_shape *part = is_member ? &plan->members : &plan->groups;
        size_t *strides = is_member ? plan->member_strides : plan->group_strides;
        strides[part->rank] = shape_product(view, axis + 1, view->rank);
        part->dims[part->rank++] = view->dims[axis];
    }
    plan->group_count = shape_product(&plan->groups, 0, plan->groups.rank);
    plan->member_count = shape_product(&plan->members, 0, plan->members.rank);

    const struct tensor *x = prepare->inputs[0];
    bool is_float32 = x->type == RINGSIDE_FLOAT32;
    for (size_t i = 1; i < prepare->input_count; i++)
        is_float32 &= !prepare->inputs[i] || prepare->inputs[i]->type == RINGSIDE_FLOAT32;
    prepare->run = is_float32 && plan_tuned(plan, spec, x->count) ? tuned_run : general_run;
    return op_output(prepare, 0, &x->shape);
}

int require_floats(const struct node *node, size_t first, size_t end, struct error *error)
{
    for (size_t i = first; i < end; i++)
        if (!(TYPE_BIT(node->inputs[i]->type) & TYPES_FLOAT))
            return fail(error, -EINVAL, "input %zu is %s; it must be of a floating-point type", i,
                        ringside_type_name(node->inputs[i]->type));
    return 0;
}
