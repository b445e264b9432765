/* Arithmetic, trigonometry, activations, comparison, logic and bitwise operators. */
#include "engine/ops/elementwise/elementwise.h"

#include <string.h>

static int check_choice(const struct node *node, const char *name, const char *fallback,
                        const char *first, const char *second, struct error *error)
{
    const char *choice = node_string(node, name, fallback);
    if (strcmp(choice, first) != 0 && strcmp(choice, second) != 0)
        return fail(error, -EINVAL, "its %s is \"%.40s\"; it must be \"%s\" or \"%s\"", name,
                    choice, first, second);
    return 0;
}

static int gelu_infer(struct node *node, struct error *error)
{
    return check_choice(node, "approximate", "none", "none", "tanh", error);
}

static int shift_infer(struct node *node, struct error *error)
{
    return check_choice(node, "direction", "", "LEFT", "RIGHT", error);
}

#define ENTRY(operator, opset, takes, gives, allowed, operation, ...)                              \
    {                                                                                              \
        .name = (operator), .since = (opset), .inputs = (takes), .outputs = (gives),               \
        .types = (allowed), .flags = OP_BROADCASTS, .variant = (operation),                        \
        .params_size = sizeof(struct elementwise_params), .prepare = elementwise_prepare,          \
        __VA_ARGS__                                                                                \
    }

/* clang-format off */
const struct op arithmetic_ops[] = {
    ENTRY("Add",             7,  "T T",     "T", TYPES_NUMBER,   OPERATION_ADD),
    ENTRY("Sub",             7,  "T T",     "T", TYPES_NUMBER,   OPERATION_SUBTRACT),
    ENTRY("Mul",             7,  "T T",     "T", TYPES_NUMBER,   OPERATION_MULTIPLY),
    ENTRY("Div",             7,  "T T",     "T", TYPES_NUMBER,   OPERATION_DIVIDE),
    ENTRY("Mod",             10, "T T",     "T", TYPES_NUMBER,   OPERATION_MODULO),
    ENTRY("Pow",             7,  "T U",     "T", TYPES_NUMBER,   OPERATION_POWER),
    ENTRY("Sum",             1,  "T*",      "T", TYPES_NUMBER,   OPERATION_ADD),
    ENTRY("Mean",            1,  "T*",      "T", TYPES_FLOAT,    OPERATION_ADD),
    ENTRY("Min",             1,  "T*",      "T", TYPES_NUMBER,   OPERATION_MIN),
    ENTRY("Max",             1,  "T*",      "T", TYPES_NUMBER,   OPERATION_MAX),
    ENTRY("Clip",            11, "T T? T?", "T", TYPES_NUMBER,   OPERATION_CLIP),
    ENTRY("Where",           9,  "B T T",   "T", TYPES_ALL,      OPERATION_WHERE),
    ENTRY("Neg",             1,  "T",       "T", TYPES_NUMBER,   OPERATION_NEGATE),
    ENTRY("Abs",             1,  "T",       "T", TYPES_NUMBER,   OPERATION_ABS),
    ENTRY("Sign",            9,  "T",       "T", TYPES_NUMBER,   OPERATION_SIGN),
    ENTRY("Reciprocal",      1,  "T",       "T", TYPES_FLOAT,    OPERATION_RECIPROCAL),
    ENTRY("Sqrt",            1,  "T",       "T", TYPES_FLOAT,    OPERATION_SQRT),
    ENTRY("Floor",           1,  "T",       "T", TYPES_FLOAT,    OPERATION_FLOOR),
    ENTRY("Ceil",            1,  "T",       "T", TYPES_FLOAT,    OPERATION_CEIL),
    ENTRY("Round",           11, "T",       "T", TYPES_FLOAT,    OPERATION_ROUND),
    ENTRY("Exp",             1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_EXP)),
    ENTRY("Log",             1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_LOG)),
    ENTRY("Erf",             9,  "T",       "T", TYPES_NUMBER,   VARIANT_ACTIVATION(ACTIVATION_ERF)),

    ENTRY("Sin",             7,  "T",       "T", TYPES_FLOAT,    OPERATION_SIN),
    ENTRY("Cos",             7,  "T",       "T", TYPES_FLOAT,    OPERATION_COS),
    ENTRY("Tan",             7,  "T",       "T", TYPES_FLOAT,    OPERATION_TAN),
    ENTRY("Asin",            7,  "T",       "T", TYPES_FLOAT,    OPERATION_ASIN),
    ENTRY("Acos",            7,  "T",       "T", TYPES_FLOAT,    OPERATION_ACOS),
    ENTRY("Atan",            7,  "T",       "T", TYPES_FLOAT,    OPERATION_ATAN),
    ENTRY("Sinh",            9,  "T",       "T", TYPES_FLOAT,    OPERATION_SINH),
    ENTRY("Cosh",            9,  "T",       "T", TYPES_FLOAT,    OPERATION_COSH),
    ENTRY("Asinh",           9,  "T",       "T", TYPES_FLOAT,    OPERATION_ASINH),
    ENTRY("Acosh",           9,  "T",       "T", TYPES_FLOAT,    OPERATION_ACOSH),
    ENTRY("Atanh",           9,  "T",       "T", TYPES_FLOAT,    OPERATION_ATANH),

    ENTRY("Equal",           7,  "T T",     "B", TYPES_ALL,      OPERATION_EQUAL),
    ENTRY("Less",            7,  "T T",     "B", TYPES_NUMBER,   OPERATION_LESS),
    ENTRY("LessOrEqual",     12, "T T",     "B", TYPES_NUMBER,   OPERATION_LESS_EQUAL),
    ENTRY("Greater",         7,  "T T",     "B", TYPES_NUMBER,   VARIANT_SWAPPED(OPERATION_LESS)),
    ENTRY("GreaterOrEqual",  12, "T T",     "B", TYPES_NUMBER,   VARIANT_SWAPPED(OPERATION_LESS_EQUAL)),
    ENTRY("IsNaN",           9,  "T",       "B", TYPES_FLOAT,    OPERATION_IS_NAN),
    ENTRY("IsInf",           10, "T",       "B", TYPES_FLOAT,    OPERATION_IS_INFINITE),
    ENTRY("Not",             1,  "T",       "T", TYPES_BOOL,     OPERATION_IS_ZERO),
    ENTRY("And",             7,  "T T",     "T", TYPES_BOOL,     OPERATION_MULTIPLY),
    ENTRY("Or",              7,  "T T",     "T", TYPES_BOOL,     OPERATION_MAX),
    ENTRY("Xor",             7,  "T T",     "T", TYPES_BOOL,     OPERATION_UNEQUAL),

    ENTRY("BitwiseNot",      18, "T",       "T", TYPES_INTEGER,  OPERATION_BIT_NOT),
    ENTRY("BitwiseAnd",      18, "T T",     "T", TYPES_INTEGER,  OPERATION_BIT_AND),
    ENTRY("BitwiseOr",       18, "T T",     "T", TYPES_INTEGER,  OPERATION_BIT_OR),
    ENTRY("BitwiseXor",      18, "T T",     "T", TYPES_INTEGER,  OPERATION_BIT_XOR),
    ENTRY("BitShift",        11, "T T",     "T", TYPES_UNSIGNED, OPERATION_SHIFT_LEFT,
          .infer = shift_infer),

    ENTRY("PRelu",           7,  "T T",     "T", TYPES_NUMBER,   OPERATION_PRELU),
    ENTRY("Shrink",          9,  "T",       "T", TYPES_NUMBER,   OPERATION_SHRINK),
    ENTRY("Relu",            1,  "T",       "T", TYPES_NUMBER,   VARIANT_ACTIVATION(ACTIVATION_RELU)),
    ENTRY("Clip",            1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_CLIP)),
    ENTRY("LeakyRelu",       1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_LEAKY_RELU)),
    ENTRY("ThresholdedRelu", 1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_THRESHOLDED_RELU)),
    ENTRY("Elu",             1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_ELU)),
    ENTRY("Selu",            6,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_SELU)),
    ENTRY("Celu",            12, "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_CELU)),
    ENTRY("Sigmoid",         1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_SIGMOID)),
    ENTRY("HardSigmoid",     1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_HARD_SIGMOID)),
    ENTRY("Swish",           24, "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_SWISH)),
    ENTRY("HardSwish",       14, "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_HARD_SWISH)),
    ENTRY("Tanh",            1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_TANH)),
    ENTRY("Softplus",        1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_SOFTPLUS)),
    ENTRY("Softsign",        1,  "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_SOFTSIGN)),
    ENTRY("Mish",            18, "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_MISH)),
    ENTRY("Gelu",            20, "T",       "T", TYPES_FLOAT,    VARIANT_ACTIVATION(ACTIVATION_GELU),
          .infer = gelu_infer),
    {0},
};
/* clang-format on */
