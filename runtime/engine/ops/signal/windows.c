/* HannWindow, HammingWindow, BlackmanWindow and MelWeightMatrix. */
#include "engine/ops/element.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/signal/signal.h"

#include <math.h>
#include <string.h>

enum { WINDOW_HANN, WINDOW_HAMMING_17, WINDOW_HAMMING, WINDOW_BLACKMAN };

/* terms[0] - terms[1] cos(x) + terms[2] cos(2x), where x goes once round in `period` samples. */
struct cosine_window {
    double terms[3];
    double period;
};

static int table_infer(struct node *node, struct error *error)
{
    return elementwise_read_type(node, "output_datatype", RINGSIDE_FLOAT32, &node->outputs[0]->type,
                                 error);
}

static int window_run(const struct op_call *call)
{
    const struct cosine_window *window = call->params;
    const struct tensor *output = call->outputs[0];
    for (size_t i = 0; i < output->count; i++) {
        /* A symmetric window of one sample is its peak. */
        double x = window->period > 0 ? 2 * M_PI * (double)i / window->period : M_PI;
        double cosine = cos(x), of_twice = 2 * cosine * cosine - 1;
        double value = window->terms[0] - window->terms[1] * cosine + window->terms[2] * of_twice;
        element_set(output, i, output->type == RINGSIDE_FLOAT64 ? value : (float)value);
    }
    return 0;
}

static int window_prepare(struct op_prepare *prepare)
{
    const struct node *node = prepare->node;
    const struct cosine_window windows[] = {
        [WINDOW_HANN] = {.terms = {0.5, 0.5}},
        [WINDOW_HAMMING_17] = {.terms = {25.0 / 46, 21.0 / 46}},
        [WINDOW_HAMMING] = {.terms = {node_float(node, "alpha", 0.54f),
                                      node_float(node, "beta", 0.46f)}},
        [WINDOW_BLACKMAN] = {.terms = {0.42, 0.5, 0.08}},
    };
    int64_t size;
    int status = read_size(prepare, 0, "size", &size);
    if (status < 0)
        return status;
    struct cosine_window *window = prepare->params;
    *window = windows[node->op->variant];
    window->period = (double)size - (node_int(node, "periodic", 1) ? 0 : 1);
    prepare->run = window_run;
    return op_output(prepare, 0, &(ringside_shape){1, {size}});
}

enum { MEL_BANDS, MEL_LENGTH, MEL_RATE, MEL_LOWER, MEL_UPPER, MEL_INPUTS };

/* A frequency f is at log(1 + f / this) mels, up to a factor that cancels. */
#define MEL_CORNER_HERTZ 700

struct mel_scale {
    double first, step; /* in mels */
    double bins_per_hertz;
};

/* The bin where band `index` starts, the one before it peaks, and the one before that ends. */
static double mel_edge(const struct mel_scale *scale, size_t index)
{
    double hertz = MEL_CORNER_HERTZ * expm1(scale->first + (double)index * scale->step);
    return floor(hertz * scale->bins_per_hertz);
}

static int mel_run(const struct op_call *call)
{
    const struct tensor *output = call->outputs[0];
    size_t bins = (size_t)output->shape.dims[0], bands = (size_t)output->shape.dims[1];
    double length = (double)*(const int64_t *)call->params;
    double rate = (double)tensor_index(call->inputs[MEL_RATE], 0);
    double lower = element_get(call->inputs[MEL_LOWER], 0);
    double upper = element_get(call->inputs[MEL_UPPER], 0);
    struct mel_scale scale = {.first = log1p(lower / MEL_CORNER_HERTZ),
                              .bins_per_hertz = (length + 1) / rate};
    scale.step = (log1p(upper / MEL_CORNER_HERTZ) - scale.first) / (double)(bands + 2);
    if (!(rate > 0 && lower >= 0 && upper >= lower && mel_edge(&scale, bands + 1) <= (double)bins))
        return fail(call->error, -EDOM,
                    "bands from %g to %g Hz do not lie within half the sample rate of %g", lower,
                    upper, rate);

    memset(output->data, 0, tensor_bytes(output));
    double peak = mel_edge(&scale, 0), end = mel_edge(&scale, 1);
    for (size_t band = 0; band < bands; band++) {
        double start = peak;
        peak = end;
        end = mel_edge(&scale, band + 2);
        for (size_t i = (size_t)fmin(start, (double)bins); i < bins && (double)i <= end; i++) {
            double bin = (double)i, weight = bin == peak;
            if (bin > start && bin < peak)
                weight = (bin - start) / (peak - start);
            else if (bin > peak && bin < end)
                weight = (end - bin) / (end - peak);
            element_set(output, i * bands + band, weight);
        }
    }
    return 0;
}

static int mel_prepare(struct op_prepare *prepare)
{
    for (size_t i = MEL_RATE; i < MEL_INPUTS; i++)
        if (prepare->inputs[i]->count != 1)
            return fail(prepare->error, -EINVAL, "input %zu is %s instead of a scalar", i,
                        shape_text(&prepare->inputs[i]->shape).text);
    int64_t bands, *length = prepare->params;
    int status = read_size(prepare, MEL_BANDS, "num_mel_bins", &bands);
    if (status < 0 || (status = read_size(prepare, MEL_LENGTH, "dft_length", length)) < 0)
        return status;
    prepare->run = mel_run;
    return op_output(prepare, 0, &(ringside_shape){2, {*length / 2 + 1, bands}});
}

#define WINDOW_ATTRIBUTES "output_datatype:i periodic:i"
#define WINDOW(op_name, opset, op_attributes, kind)                                                \
    {                                                                                              \
        .name = (op_name), .since = (opset), .version = (opset), .attributes = (op_attributes),    \
        .inputs = "T!", .outputs = "A",                                                            \
        .types = TYPE_BIT(RINGSIDE_INT32) | TYPE_BIT(RINGSIDE_INT64), .variant = (kind),           \
        .params_size = sizeof(struct cosine_window), .infer = table_infer,                         \
        .prepare = window_prepare                                                                  \
    }

const struct op window_ops[] = {
    WINDOW("BlackmanWindow", 17, WINDOW_ATTRIBUTES, WINDOW_BLACKMAN),
    WINDOW("HammingWindow", 17, WINDOW_ATTRIBUTES, WINDOW_HAMMING_17),
    WINDOW("HammingWindow", 29, WINDOW_ATTRIBUTES " alpha:f beta:f", WINDOW_HAMMING),
    WINDOW("HannWindow", 17, WINDOW_ATTRIBUTES, WINDOW_HANN),
    {.name = "MelWeightMatrix",
     .since = 17,
     .version = 17,
     .attributes = "output_datatype:i",
     .inputs = "I! I! I T T",
     .outputs = "A",
     .types = TYPES_FLOAT,
     .params_size = sizeof(int64_t),
     .infer = table_infer,
     .prepare = mel_prepare},
    {0},
};
