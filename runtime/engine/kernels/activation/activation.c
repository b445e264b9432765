#include "engine/kernels/activation/activation.h"

#include "engine/kernels/vector_math.h"

#define GROUP 4

VEC_INLINE vec elu(vec x, vec alpha)
{
    return vec_select(vec_less(x, vec_zero()), alpha * vec_expm1_negative(x), x);
}

VEC_INLINE vec exp_minus_one(vec x)
{
    vec falling = vec_expm1_negative(-vec_abs(x));
    return vec_copy_sign(vec_select(vec_less(x, vec_zero()), falling, falling * vec_exp(x)), x);
}

/* With a negative alpha the exponent is positive. */
VEC_INLINE vec celu(vec x, vec alpha)
{
    return vec_select(vec_less(x, vec_zero()), alpha * exp_minus_one(x / alpha), x);
}

VEC_INLINE vec hard_sigmoid(vec x, vec alpha, vec beta)
{
    return vec_clip(vec_fma(x, alpha, beta), vec_zero(), vec_splat(1));
}

/* (1 + tanh u) / 2 is the sigmoid of 2u. */
VEC_INLINE vec gelu_tanh(vec x)
{
    const float slope = (float)(M_2_SQRTPI * M_SQRT2);
    return x * vec_sigmoid(x * vec_fma(x * x, vec_splat(0.044715f * slope), vec_splat(slope)));
}

/* tanh(ln(1 + e)) = n / (n + 2) with n = e (e + 2); it is 1 long before x = 20. */
VEC_INLINE vec mish(vec x)
{
    vec e = vec_exp(vec_min(vec_splat(20), x));
    vec n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
}

VEC_INLINE vec evaluate(enum activation_kind kind, vec x, vec alpha, vec beta)
{
    switch (kind) {
    case ACTIVATION_RELU:
        return vec_max(vec_zero(), x);
    case ACTIVATION_CLIP:
        return vec_clip(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU:
        return vec_select(vec_less(x, vec_zero()), alpha * x, x);
    case ACTIVATION_THRESHOLDED_RELU:
        return vec_select(vec_less_equal(x, alpha), vec_zero(), x);
    case ACTIVATION_ELU:
        return elu(x, alpha);
    case ACTIVATION_SELU:
        return beta * elu(x, alpha);
    case ACTIVATION_CELU:
        return celu(x, alpha);
    case ACTIVATION_SIGMOID:
        return vec_sigmoid(x);
    case ACTIVATION_HARD_SIGMOID:
        return hard_sigmoid(x, alpha, beta);
    case ACTIVATION_SWISH:
        return x * vec_sigmoid(alpha * x);
    case ACTIVATION_HARD_SWISH:
        return x * hard_sigmoid(x, vec_splat(1.0f / 6), vec_splat(0.5f));
    case ACTIVATION_TANH:
        return vec_tanh(x);
    case ACTIVATION_SCALED_TANH:
        return alpha * vec_tanh(beta * x);
    case ACTIVATION_GELU:
        return vec_gelu(x);
    case ACTIVATION_GELU_TANH:
        return gelu_tanh(x);
    case ACTIVATION_SOFTPLUS:
        return vec_softplus(x);
    case ACTIVATION_SOFTSIGN:
        return x / (vec_abs(x) + 1.0f);
    case ACTIVATION_MISH:
        return mish(x);
    case ACTIVATION_AFFINE:
        return vec_fma(x, alpha, beta);
    case ACTIVATION_EXP:
        return vec_exp(x);
    case ACTIVATION_LOG:
        return vec_log(x);
    case ACTIVATION_ERF:
        return vec_erf(x);
    case ACTIVATION_EXPM1:
        return exp_minus_one(x);
    case ACTIVATION_LOG1P:
        return vec_log1p(x);
    default:
        return x;
    }
}

VEC_INLINE void sweep(enum activation_kind kind, const struct activation *activation, float *to,
                      const float *from, size_t count)
{
    vec alpha = vec_splat(activation->alpha), beta = vec_splat(activation->beta);
    size_t i = 0;
    /* A long chain that ends in a division overlaps better if several start together. */
    bool is_grouped = VEC_WIDTH > 1 && kind == ACTIVATION_TANH;
    for (; is_grouped && i + GROUP * VEC_WIDTH <= count; i += GROUP * VEC_WIDTH) {
        vec values[GROUP];
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            values[k] = vec_load(from + i + k * VEC_WIDTH);
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            values[k] = evaluate(kind, values[k], alpha, beta);
        UNROLLED
        for (int k = 0; k < GROUP; k++)
            vec_store(to + i + k * VEC_WIDTH, values[k]);
    }
    for (; i + VEC_WIDTH <= count; i += VEC_WIDTH)
        vec_store(to + i, evaluate(kind, vec_load(from + i), alpha, beta));
    if (i < count) {
        vec last = vec_load_first(from + i, count - i);
        vec_store_first(to + i, evaluate(kind, last, alpha, beta), count - i);
    }
}

static void apply(const struct activation *activation, float *to, const float *from, size_t count)
{
    /* A constant kind in each call leaves one loop for each function, with no branch inside. */
    switch (activation->kind) {
    case ACTIVATION_RELU:
        return sweep(ACTIVATION_RELU, activation, to, from, count);
    case ACTIVATION_CLIP:
        return sweep(ACTIVATION_CLIP, activation, to, from, count);
    case ACTIVATION_LEAKY_RELU:
        return sweep(ACTIVATION_LEAKY_RELU, activation, to, from, count);
    case ACTIVATION_THRESHOLDED_RELU:
        return sweep(ACTIVATION_THRESHOLDED_RELU, activation, to, from, count);
    case ACTIVATION_ELU:
        return sweep(ACTIVATION_ELU, activation, to, from, count);
    case ACTIVATION_SELU:
        return sweep(ACTIVATION_SELU, activation, to, from, count);
    case ACTIVATION_CELU:
        return sweep(ACTIVATION_CELU, activation, to, from, count);
    case ACTIVATION_SIGMOID:
        return sweep(ACTIVATION_SIGMOID, activation, to, from, count);
    case ACTIVATION_HARD_SIGMOID:
        return sweep(ACTIVATION_HARD_SIGMOID, activation, to, from, count);
    case ACTIVATION_SWISH:
        return sweep(ACTIVATION_SWISH, activation, to, from, count);
    case ACTIVATION_HARD_SWISH:
        return sweep(ACTIVATION_HARD_SWISH, activation, to, from, count);
    case ACTIVATION_TANH:
        return sweep(ACTIVATION_TANH, activation, to, from, count);
    case ACTIVATION_SCALED_TANH:
        return sweep(ACTIVATION_SCALED_TANH, activation, to, from, count);
    case ACTIVATION_GELU:
        return sweep(ACTIVATION_GELU, activation, to, from, count);
    case ACTIVATION_GELU_TANH:
        return sweep(ACTIVATION_GELU_TANH, activation, to, from, count);
    case ACTIVATION_SOFTPLUS:
        return sweep(ACTIVATION_SOFTPLUS, activation, to, from, count);
    case ACTIVATION_SOFTSIGN:
        return sweep(ACTIVATION_SOFTSIGN, activation, to, from, count);
    case ACTIVATION_MISH:
        return sweep(ACTIVATION_MISH, activation, to, from, count);
    case ACTIVATION_AFFINE:
        return sweep(ACTIVATION_AFFINE, activation, to, from, count);
    case ACTIVATION_EXP:
        return sweep(ACTIVATION_EXP, activation, to, from, count);
    case ACTIVATION_LOG:
        return sweep(ACTIVATION_LOG, activation, to, from, count);
    case ACTIVATION_ERF:
        return sweep(ACTIVATION_ERF, activation, to, from, count);
    case ACTIVATION_EXPM1:
        return sweep(ACTIVATION_EXPM1, activation, to, from, count);
    case ACTIVATION_LOG1P:
        return sweep(ACTIVATION_LOG1P, activation, to, from, count);
    default:
        if (to != from && count)
            memcpy(to, from, count * sizeof *to);
    }
}

const struct activation_kernels ISA_NAME(activation_kernels) = {.apply = apply};
