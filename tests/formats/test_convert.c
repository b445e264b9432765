#include "base/checked.h"
#include "base/convert.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

Test(convert, rounds_a_double_to_16_bits_once)
{
    /* Just above a tie, by less than a float32 can tell. */
    double above_ties[] = {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40};
    uint16_t half;
    cr_assert_eq(convert_values(&half, RINGSIDE_FLOAT16, above_ties, RINGSIDE_FLOAT64, 1, NULL), 0);
    cr_assert_eq(half, 0x3c01);
    cr_assert_eq(
        convert_values(&half, RINGSIDE_BFLOAT16, above_ties + 1, RINGSIDE_FLOAT64, 1, NULL), 0);
    cr_assert_eq(half, 0x3f81);
}

Test(convert, needs_no_alignment)
{
    int64_t value = -7;
    uint8_t from[sizeof value + 1];
    uint8_t to[sizeof(float) + 1];
    memcpy(from + 1, &value, sizeof value);
    cr_assert_eq(convert_values(to + 1, RINGSIDE_FLOAT32, from + 1, RINGSIDE_INT64, 1, NULL), 0);
    cr_assert_eq(value_as_double(to + 1, RINGSIDE_FLOAT32, 0), -7);
}

Test(convert, leaves_a_refused_tensor_alone)
{
    double values[] = {1, 2.5};
    struct named_tensor tensor = {{"x", RINGSIDE_FLOAT64, {1, {2}}, sizeof values}, values, NULL};
    struct error error;
    cr_assert_eq(convert_tensor(&tensor, RINGSIDE_INT32, &error), -EINVAL);
    cr_assert_str_eq(error.message, "element 1 is the float64 2.5, which int32 cannot hold");
    cr_assert(tensor.data == values && tensor.info.type == RINGSIDE_FLOAT64);
}

Test(convert, finds_nan_and_infinity_at_every_position)
{
    enum { COUNT = 171 };
    static const ringside_type types[] = {RINGSIDE_FLOAT16, RINGSIDE_BFLOAT16, RINGSIDE_FLOAT32,
                                          RINGSIDE_FLOAT64};
    static const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, -65504};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t s = 0; s < COUNT_OF(specials); s++) {
            for (size_t at = 0; at < COUNT; at++) {
                double values[COUNT] = {0};
                double typed[COUNT];
                values[at] = specials[s];
                convert_values(typed, types[t], values, RINGSIDE_FLOAT64, COUNT, NULL);
                cr_assert_eq(find_nan(typed, types[t], COUNT), isnan(specials[s]) ? at : COUNT);
                cr_assert_eq(find_nan_or_infinity(typed, types[t], COUNT),
                             isfinite(specials[s]) ? COUNT : at);
            }
        }
    }
}

Test(convert, finds_no_nan_in_integers)
{
    int32_t bits = -1;
    cr_assert_eq(find_nan_or_infinity(&bits, RINGSIDE_INT32, 1), 1);
}
