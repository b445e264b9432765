/* Element-wise operations on elements of 64 bits. */
#include "engine/kernels/wide/exponential.h"
#include "engine/kernels/wide/wide.h"

/* Sets `member` of each result to an expression of a, b and c, and returns. */
#define EACH(member, expression)                                                                   \
    VECTORIZED                                                                                     \
    for (size_t i = 0; i < count; i++) {                                                           \
        __attribute__((unused)) __typeof__(to->member) a = as[i].member, b = bs[i].member,         \
                                                       c = cs[i].member;                           \
        to[i].member = (expression);                                                               \
    }                                                                                              \
    return true

VEC_INLINE double real_min(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

VEC_INLINE double real_max(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

VEC_INLINE double real_clip(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double real_modulo(double a, double b)
{
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

VEC_INLINE double sigmoid(double x)
{
    return 1 / (1 + real_exp(-x));
}

static double softplus(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

static bool activate_real(const struct activation *activation, union wide *to, const union wide *as,
                          size_t count)
{
    const union wide *bs = as, *cs = as;
    double alpha = activation->alpha, beta = activation->beta;
    switch (activation->kind) {
    case ACTIVATION_RELU:
        EACH(real, a < 0 ? 0 : a);
    case ACTIVATION_CLIP:
        EACH(real, real_clip(a, alpha, beta));
    case ACTIVATION_LEAKY_RELU:
        EACH(real, a < 0 ? alpha * a : a);
    case ACTIVATION_THRESHOLDED_RELU:
        EACH(real, a <= alpha ? 0 : a);
    case ACTIVATION_ELU:
        EACH(real, a < 0 ? alpha * real_expm1(a) : a);
    case ACTIVATION_SELU:
        EACH(real, beta * (a < 0 ? alpha * real_expm1(a) : a));
    case ACTIVATION_CELU:
        EACH(real, a < 0 ? alpha * expm1(a / alpha) : a);
    case ACTIVATION_SIGMOID:
        EACH(real, sigmoid(a));
    case ACTIVATION_HARD_SIGMOID:
        EACH(real, real_clip(alpha * a + beta, 0, 1));
    case ACTIVATION_SWISH:
        EACH(real, a * sigmoid(alpha * a));
    case ACTIVATION_HARD_SWISH:
        EACH(real, a * real_clip(a / 6 + 0.5, 0, 1));
    case ACTIVATION_TANH:
        EACH(real, real_tanh(a));
    case ACTIVATION_GELU:
        EACH(real, a / 2 * erfc(-a * M_SQRT1_2));
    case ACTIVATION_GELU_TANH:
        EACH(real, a * sigmoid(M_2_SQRTPI * M_SQRT2 * (a + 0.044715 * a * a * a)));
    case ACTIVATION_SOFTPLUS:
        EACH(real, softplus(a));
    case ACTIVATION_SOFTSIGN:
        EACH(real, a / (1 + fabs(a)));
    case ACTIVATION_MISH:
        EACH(real, a * tanh(softplus(a)));
    case ACTIVATION_EXP:
        EACH(real, real_exp(a));
    case ACTIVATION_LOG:
        EACH(real, log(a));
    case ACTIVATION_ERF:
        EACH(real, erf(a));
    case ACTIVATION_EXPM1:
        EACH(real, expm1(a));
    case ACTIVATION_LOG1P:
        EACH(real, log1p(a));
    default: /* no operator has the others */
        EACH(real, a);
    }
}

static double (*const library_functions[OPERATION_COUNT])(double) = {
    [OPERATION_FLOOR] = floor, [OPERATION_CEIL] = ceil,   [OPERATION_ROUND] = rint,
    [OPERATION_SIN] = sin,     [OPERATION_COS] = cos,     [OPERATION_TAN] = tan,
    [OPERATION_ASIN] = asin,   [OPERATION_ACOS] = acos,   [OPERATION_ATAN] = atan,
    [OPERATION_SINH] = sinh,   [OPERATION_COSH] = cosh,   [OPERATION_ASINH] = asinh,
    [OPERATION_ACOSH] = acosh, [OPERATION_ATANH] = atanh,
};

static bool evaluate_real(const struct chain_step *step, union wide *to, const union wide *as,
                          const union wide *bs, const union wide *cs, size_t count)
{
    double alpha = step->activation.alpha, beta = step->activation.beta;
    switch (step->operation) {
    case OPERATION_COPY:
        EACH(real, a);
    case OPERATION_ACTIVATE:
        return activate_real(&step->activation, to, as, count);
    case OPERATION_NEGATE:
        EACH(real, -a);
    case OPERATION_ABS:
        EACH(real, fabs(a));
    case OPERATION_SQRT:
        EACH(real, sqrt(a));
    case OPERATION_SIGN:
        EACH(real, a > 0 ? 1 : a < 0 ? -1 : a);
    case OPERATION_RECIPROCAL:
        EACH(real, 1 / a);
    case OPERATION_IS_NONZERO:
        EACH(real, a != 0);
    case OPERATION_IS_NAN:
        EACH(real, isnan(a) != 0);
    case OPERATION_IS_INFINITE:
        EACH(real, isinf(a) && (a > 0 ? alpha : beta) != 0);
    case OPERATION_SHRINK:
        EACH(real, a < -alpha ? a + beta : a > alpha ? a - beta : 0);
    case OPERATION_ADD:
        EACH(real, a + b);
    case OPERATION_SUBTRACT:
        EACH(real, a - b);
    case OPERATION_MULTIPLY:
        EACH(real, a * b);
    case OPERATION_DIVIDE:
        EACH(real, a / b);
    case OPERATION_MODULO:
        EACH(real, real_modulo(a, b));
    case OPERATION_REMAINDER:
        EACH(real, fmod(a, b));
    case OPERATION_MIN:
        EACH(real, real_min(a, b));
    case OPERATION_MAX:
        EACH(real, real_max(a, b));
    case OPERATION_POWER:
        EACH(real, pow(a, b));
    case OPERATION_PRELU:
        EACH(real, a < 0 ? a * b : a);
    case OPERATION_EQUAL:
        EACH(real, a == b);
    case OPERATION_LESS:
        EACH(real, a < b);
    case OPERATION_LESS_EQUAL:
        EACH(real, a <= b);
    case OPERATION_WHERE:
        EACH(real, a != 0 ? b : c);
    case OPERATION_CLIP:
        EACH(real, real_clip(a, b, c));
    default:
        EACH(real, library_functions[step->operation](a));
    }
}

/* Flipping `sign`, the top bit of a signed kind and else 0, gives one order for both kinds. */
VEC_INLINE bool integer_less(uint64_t a, uint64_t b, uint64_t sign)
{
    return (a ^ sign) < (b ^ sign);
}

VEC_INLINE uint64_t integer_min(uint64_t a, uint64_t b, uint64_t sign)
{
    return integer_less(a, b, sign) ? a : b;
}

VEC_INLINE uint64_t integer_max(uint64_t a, uint64_t b, uint64_t sign)
{
    return integer_less(a, b, sign) ? b : a;
}

VEC_INLINE uint64_t magnitude(uint64_t x, uint64_t sign)
{
    return x & sign ? -x : x;
}

/* From the sign of the dividend to that of the divisor; a `sign` of 0 leaves it. */
VEC_INLINE uint64_t to_modulo(uint64_t remainder, uint64_t b, uint64_t sign)
{
    uint64_t signs_differ = -(((remainder ^ b) & sign) >> 63);
    return remainder + (remainder ? b & signs_differ : 0);
}

/* On magnitudes, so that the most negative number over -1 wraps round and does not trap. Nor does a
 * divisor that became 0 after it was checked. */
static uint64_t divide(enum operation operation, uint64_t a, uint64_t b, uint64_t sign)
{
    uint64_t divisor = b ? magnitude(b, sign) : 1;
    uint64_t quotient = magnitude(a, sign) / divisor;
    quotient = (a ^ b) & sign ? -quotient : quotient;
    if (operation == OPERATION_DIVIDE)
        return quotient;
    return to_modulo(a - quotient * b, b, operation == OPERATION_MODULO ? sign : 0);
}

/* Integers of less than this magnitude fit the low bits of ROUNDER, and the whole part of a
 * quotient of two is exact in float64, which has vectors to divide. */
#define SMALL_INTEGER (UINT64_C(1) << 50)

VEC_INLINE double small_to_real(uint64_t x)
{
    return (union wide){.bits = (union wide){.real = ROUNDER}.bits + x}.real - ROUNDER;
}

VEC_INLINE uint64_t small_from_real(double x)
{
    return (union wide){.real = x + ROUNDER}.bits - (union wide){.real = ROUNDER}.bits;
}

VEC_INLINE uint64_t small_remainder(double a, double b)
{
    return small_from_real(a - trunc(a / b) * b);
}

static bool divide_integers(enum operation operation, uint64_t sign, union wide *to,
                            const union wide *as, const union wide *bs, size_t count)
{
    const union wide *cs = as;
    uint64_t offset = sign ? SMALL_INTEGER : 0, zeros = 0, spread = 0;
    VECTORIZED_INTO(|, zeros, spread)
    for (size_t i = 0; i < count; i++) {
        zeros |= bs[i].bits == 0 ? UINT64_MAX : 0;
        spread |= (as[i].bits + offset) | (bs[i].bits + offset);
    }
    if (zeros)
        return false;
    if (VEC_WIDTH == 1 || spread >= 2 * SMALL_INTEGER) {
        EACH(bits, divide(operation, a, b, sign));
    }
    if (operation == OPERATION_DIVIDE) {
        EACH(bits, small_from_real(trunc(small_to_real(a) / small_to_real(b))));
    }
    sign = operation == OPERATION_MODULO ? sign : 0;
    EACH(bits, to_modulo(small_remainder(small_to_real(a), small_to_real(b)), b, sign));
}

/* The exponent's sign is its own: it can have another type than the base. */
static uint64_t integer_power(uint64_t base, uint64_t exponent, uint64_t sign, bool is_negative)
{
    if (is_negative && magnitude(base, sign) != 1)
        return 0;
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            result *= base;
    return result;
}

static uint64_t shift_right(uint64_t bits, uint64_t places)
{
    return places < 64 ? bits >> places : 0;
}

static bool inverts_zero(const union wide *bases, const union wide *exponents, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bases[i].bits == 0 && exponents[i].integer < 0)
            return true;
    return false;
}

static bool evaluate_integer(enum operation operation, uint64_t sign, union wide *to,
                             const union wide *as, const union wide *bs, const union wide *cs,
                             size_t count)
{
    if (operation == OPERATION_POWER && inverts_zero(as, bs, count))
        return false;
    switch (operation) {
    case OPERATION_ACTIVATE: /* only Relu takes integers */
        EACH(bits, a & sign ? 0 : a);
    case OPERATION_NEGATE:
        EACH(bits, -a);
    case OPERATION_ABS:
        EACH(bits, magnitude(a, sign));
    case OPERATION_SIGN:
        EACH(bits, a & sign ? UINT64_MAX : a != 0);
    case OPERATION_IS_NONZERO:
        EACH(bits, a != 0);
    case OPERATION_ADD:
        EACH(bits, a + b);
    case OPERATION_SUBTRACT:
        EACH(bits, a - b);
    case OPERATION_MULTIPLY:
        EACH(bits, a * b);
    case OPERATION_DIVIDE:
    case OPERATION_MODULO:
    case OPERATION_REMAINDER:
        return divide_integers(operation, sign, to, as, bs, count);
    case OPERATION_MIN:
        EACH(bits, integer_min(a, b, sign));
    case OPERATION_MAX:
        EACH(bits, integer_max(a, b, sign));
    case OPERATION_POWER:
        EACH(bits, integer_power(a, b, sign, bs[i].integer < 0));
    case OPERATION_PRELU:
        EACH(bits, a & sign ? a * b : a);
    case OPERATION_EQUAL:
        EACH(bits, a == b);
    case OPERATION_LESS:
        EACH(bits, integer_less(a, b, sign));
    case OPERATION_LESS_EQUAL:
        EACH(bits, !integer_less(b, a, sign));
    case OPERATION_WHERE:
        EACH(bits, a ? b : c);
    case OPERATION_CLIP:
        EACH(bits, integer_min(integer_max(a, b, sign), c, sign));
    case OPERATION_BIT_NOT:
        EACH(bits, ~a);
    case OPERATION_BIT_AND:
        EACH(bits, a & b);
    case OPERATION_BIT_OR:
        EACH(bits, a | b);
    case OPERATION_BIT_XOR:
        EACH(bits, a ^ b);
    case OPERATION_SHIFT_LEFT:
        EACH(bits, b < 64 ? a << b : 0);
    case OPERATION_SHIFT_RIGHT:
        EACH(bits, a & sign ? ~shift_right(~a, b) : shift_right(a, b));
    default:
        EACH(bits, a);
    }
}

static bool evaluate(const struct chain_step *step, enum wide_kind kind, union wide *to,
                     const union wide *const operands[STEP_SOURCES], size_t count)
{
    if (kind == WIDE_REAL)
        return evaluate_real(step, to, operands[0], operands[1], operands[2], count);
    uint64_t sign = kind == WIDE_SIGNED ? UINT64_C(1) << 63 : 0;
    return evaluate_integer(step->operation, sign, to, operands[0], operands[1], operands[2],
                            count);
}

const struct wide_arithmetic ISA_NAME(wide_arithmetic) = {.evaluate = evaluate};
