#include "record/rerun/deviation.h"

#include "base/convert.h"
#include "base/json.h"
#include "container/trial/comparison.h"

#include <math.h>
#include <string.h>

bool deviation_add(struct deviation *deviation, const struct named_tensor *recorded,
                   const struct named_tensor *again, struct error *difference)
{
    const ringside_tensor *info = &recorded->info;
    if (!recorded->data || !shape_equal(&info->shape, &again->info.shape)) {
        deviation->largest = INFINITY;
        error_set(difference, "output \"%s\" was %s, and is %s now", info->name,
                  recorded->data ? shape_text(&info->shape).text : "missing",
                  shape_text(&again->info.shape).text);
        return false;
    }
    size_t width = ringside_type_size(info->type);
    bool is_same = true;
    for (size_t i = 0; i < info->bytes / width; i++) {
        double was = value_as_double(recorded->data, info->type, i);
        deviation->scale = isfinite(was) ? fmax(deviation->scale, fabs(was)) : deviation->scale;
        deviation->count++;
        if (!memcmp((const char *)recorded->data + i * width, (const char *)again->data + i * width,
                    width))
            continue;
        double is = value_as_double(again->data, info->type, i);
        bool are_nan = isnan(was) && isnan(is);
        if (are_nan && width == sizeof(uint16_t))
            continue; /* a file keeps no payload of a 16-bit NaN */
        double distance = are_nan ? 0 : isnan(is - was) ? INFINITY : fabs(is - was);
        deviation->largest = fmax(deviation->largest, distance);
        deviation->squares += distance * distance;
        int digits = width == sizeof(double) ? 17 : 9;
        if (is_same && difference)
            error_set(difference, "element %zu of output \"%s\" was %.*g, and is %.*g now", i,
                      info->name, digits, was, digits, is);
        is_same = false;
    }
    return is_same;
}

bool deviation_is_tolerable(const struct deviation *deviation, ringside_type type)
{
    return deviation->largest <= deviation->scale * comparison_tolerance(type);
}

json_t *deviations_report(const struct deviation *deviations, const ringside_tensor *outputs,
                          size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct deviation *each = &deviations[i];
        double rms = each->count ? sqrt(each->squares / (double)each->count) : 0;
        list =
            json_append(list, json_pack("{so so so so}", "name", json_text(outputs[i].name),
                                        "largest", json_any_real(each->largest), "rms",
                                        json_any_real(rms), "scale", json_any_real(each->scale)));
    }
    return list;
}
