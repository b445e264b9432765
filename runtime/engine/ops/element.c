#include "engine/ops/element.h"

#include "base/half.h"

#include <math.h>

static int64_t saturate(double value, int64_t low, int64_t high)
{
    if (isnan(value))
        return 0;
    return value <= (double)low ? low : value >= (double)high ? high : (int64_t)value;
}

void element_convert(const struct tensor *tensor, size_t index, double value)
{
    void *data = tensor->data;
    switch (tensor->type) {
    case RINGSIDE_FLOAT32:
        ((float *)data)[index] = (float)value;
        break;
    case RINGSIDE_FLOAT64:
        ((double *)data)[index] = value;
        break;
    case RINGSIDE_FLOAT16:
        ((uint16_t *)data)[index] = float16_from_float((float)value);
        break;
    case RINGSIDE_BFLOAT16:
        ((uint16_t *)data)[index] = bfloat16_from_float((float)value);
        break;
    case RINGSIDE_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    case RINGSIDE_INT8:
        ((int8_t *)data)[index] = saturate(value, INT8_MIN, INT8_MAX);
        break;
    case RINGSIDE_INT16:
        ((int16_t *)data)[index] = saturate(value, INT16_MIN, INT16_MAX);
        break;
    case RINGSIDE_INT32:
        ((int32_t *)data)[index] = saturate(value, INT32_MIN, INT32_MAX);
        break;
    case RINGSIDE_INT64:
        ((int64_t *)data)[index] = saturate(value, INT64_MIN, INT64_MAX);
        break;
    case RINGSIDE_UINT8:
        ((uint8_t *)data)[index] = saturate(value, 0, UINT8_MAX);
        break;
    case RINGSIDE_UINT16:
        ((uint16_t *)data)[index] = saturate(value, 0, UINT16_MAX);
        break;
    case RINGSIDE_UINT32:
        ((uint32_t *)data)[index] = saturate(value, 0, UINT32_MAX);
        break;
    case RINGSIDE_UINT64:
        ((uint64_t *)data)[index] = value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)value : 0;
        break;
    }
}
