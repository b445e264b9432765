/* Recognises Swish and GELU where an exporter spelled them out. Each is x times a gate of a
 * polynomial in x, and exporters group the products in every order, so both are normalised first.
 */
#include "engine/ops/dense/family.h"

#include <math.h>

#define MAX_FACTORS 4
#define MAX_DEPTH 6
#define TERMS 4

struct factors {
    struct value *values[MAX_FACTORS];
    size_t count;
};

struct polynomial {
    double terms[TERMS]; /* of x^0 to x^3 */
};

static bool collect_factors(const struct node *product, struct factors *factors, int depth)
{
    for (size_t i = 0; i < 2; i++) {
        struct value *input = product->inputs[i];
        const struct node *inner = input->is_constant ? NULL : value_sole_producer(input, "Mul");
        if (inner && depth < 2) {
            if (!collect_factors(inner, factors, depth + 1))
                return false;
        } else if (factors->count < MAX_FACTORS) {
            factors->values[factors->count++] = input;
        } else {
            return false;
        }
    }
    return true;
}

/* A scalar that broadcasting against x does not add axes for. */
static bool read_coefficient(struct value *value, const struct value *x, double *coefficient)
{
    return (value->shape.rank == 0 || value->shape.rank <= x->shape.rank) &&
           value_read_scalar(value, coefficient);
}

static bool multiply_polynomials(struct polynomial a, struct polynomial b,
                                 struct polynomial *product)
{
    *product = (struct polynomial){0};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] * b.terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool read_polynomial(struct value *value, const struct value *x, int depth,
                            struct polynomial *result)
{
    *result = (struct polynomial){.terms[1] = value == x};
    if (value == x)
        return true;
    if (value->is_constant)
        return read_coefficient(value, x, &result->terms[0]);

    const struct node *node = value_producer(value);
    bool needs_constant = node_is(node, "Div") || node_is(node, "Pow");
    struct polynomial a, b;
    if (depth == MAX_DEPTH || !(node_is(node, "Add") || node_is(node, "Mul") || needs_constant) ||
        (needs_constant && !node->inputs[1]->is_constant) ||
        !read_polynomial(node->inputs[0], x, depth + 1, &a) ||
        !read_polynomial(node->inputs[1], x, depth + 1, &b))
        return false;
    if (node_is(node, "Pow"))
        return b.terms[0] == 3 && multiply_polynomials(a, a, &b) &&
               multiply_polynomials(a, b, result);
    if (node_is(node, "Div"))
        b.terms[0] = 1 / b.terms[0];
    if (!node_is(node, "Add"))
        return multiply_polynomials(a, b, result);
    for (int i = 0; i < TERMS; i++)
        result->terms[i] = a.terms[i] + b.terms[i];
    return true;
}

/* Within the rounding of float32 constants. */
static bool is_about(double value, double expected)
{
    return fabs(value - expected) <= 1e-6 * fabs(expected);
}

/* Sigmoid(p) or 1 + Erf(p) or 1 + Tanh(p): gives the function's node, and the 1 if there is one. */
static struct node *gate_function(struct value *gate, struct value **one)
{
    *one = NULL;
    const struct node *sum = value_sole_producer(gate, "Add");
    if (!sum)
        return value_sole_producer(gate, "Sigmoid");
    size_t side = sum->inputs[0]->is_constant;
    *one = sum->inputs[1 - side];
    struct node *function = value_sole_producer(sum->inputs[side], "Erf");
    return function ? function : value_sole_producer(sum->inputs[side], "Tanh");
}

static struct value *insert_gated(struct node *place, struct value *x, struct value *gate,
                                  const struct factors *constants)
{
    struct value *one;
    const struct node *function = gate_function(gate, &one);
    struct polynomial p;
    if (!function || !read_polynomial(function->inputs[0], x, 0, &p) || p.terms[0] != 0 ||
        p.terms[2] != 0)
        return NULL;
    double scale = 1, offset = 0;
    for (size_t i = 0; i < constants->count; i++) {
        double factor;
        if (!read_coefficient(constants->values[i], x, &factor))
            return NULL;
        scale *= factor;
    }

    struct value *result = NULL;
    const double slope = M_2_SQRTPI * M_SQRT1_2;
    if (!one) {
        if (scale == 1 && p.terms[3] == 0) {
            result = INSERT(place, "Swish", x);
            node_set_float(value_producer(result), "alpha", (float)p.terms[1]);
        }
    } else if (scale != 0.5 || !read_coefficient(one, x, &offset) || offset != 1) {
        return NULL;
    } else if (node_is(function, "Erf")) {
        if (is_about(p.terms[1], M_SQRT1_2) && p.terms[3] == 0)
            result = INSERT(place, "Gelu", x);
    } else if (is_about(p.terms[1], slope) && is_about(p.terms[3], 0.044715 * slope)) {
        result = INSERT(place, "Gelu", x);
        node_set_string(value_producer(result), "approximate", "tanh");
    }
    return result;
}

int recognize_gated_activation(struct node *node, struct error *error)
{
    (void)error;
    struct factors all = {0}, constants = {0}, variables = {0};
    if (node->outputs[0]->type != RINGSIDE_FLOAT32 || !collect_factors(node, &all, 0))
        return 0;
    for (size_t i = 0; i < all.count; i++) {
        struct factors *group = all.values[i]->is_constant ? &constants : &variables;
        group->values[group->count++] = all.values[i];
    }
    for (size_t side = 0; variables.count == 2 && side < 2; side++) {
        struct value *result =
            insert_gated(node, variables.values[side], variables.values[1 - side], &constants);
        if (result) {
            value_replace(node->outputs[0], result);
            break;
        }
    }
    return 0;
}
