/* RotaryEmbedding: turns pairs of a head's features by angles that depend on the position. */
#include "engine/ops/attention/family.h"
#include "engine/ops/attention/heads.h"

enum { X, COSINES, SINES, POSITIONS };

struct rotary {
    struct headed_tensor x;
    size_t pairs;
    bool interleaved;
    size_t token_strides[2]; /* in the positions if there are any, else in rows of the caches */
};

/* Compilers make vectors of a loop with this fixed length. */
#define PAIRS_AT_ONCE 8

static inline void rotate_floats(float *restrict one, float *restrict other,
                                 const float *restrict x, const float *restrict cosines,
                                 const float *restrict sines, size_t count, size_t stride,
                                 size_t apart)
{
    for (size_t i = 0; i < count; i++) {
        float real = x[i * stride], imaginary = x[i * stride + apart];
        one[i * stride] = cosines[i] * real - sines[i] * imaginary;
        other[i * stride] = sines[i] * real + cosines[i] * imaginary;
    }
}

/* A pair starts at every `stride` elements, and its two are `apart`. */
static inline __attribute__((always_inline)) void rotate_float32_head(const struct op_call *call,
                                                                      size_t first, size_t angles,
                                                                      size_t stride, size_t apart)
{
    const struct rotary *rotary = call->params;
    const float *x = floats_of(call->inputs[X]) + first;
    const float *cosines = floats_of(call->inputs[COSINES]) + angles,
                *sines = floats_of(call->inputs[SINES]) + angles;
    float *y = (float *)call->outputs[0]->data + first;
    size_t i = 0, pairs = rotary->pairs;
    for (; i + PAIRS_AT_ONCE <= pairs; i += PAIRS_AT_ONCE)
        rotate_floats(y + i * stride, y + i * stride + apart, x + i * stride, cosines + i,
                      sines + i, PAIRS_AT_ONCE, stride, apart);
    rotate_floats(y + i * stride, y + i * stride + apart, x + i * stride, cosines + i, sines + i,
                  pairs - i, stride, apart);
    for (i = 2 * pairs; i < (size_t)rotary->x.depth; i++)
        y[i] = x[i];
}

static void rotate_head(const struct op_call *call, size_t first, size_t angles)
{
    const struct rotary *rotary = call->params;
    const struct tensor *x = call->inputs[X];
    struct tensor *y = call->outputs[0];
    if (x->type == RINGSIDE_FLOAT32 && rotary->interleaved)
        return rotate_float32_head(call, first, angles, 2, 1);
    if (x->type == RINGSIDE_FLOAT32)
        return rotate_float32_head(call, first, angles, 1, rotary->pairs);
    for (size_t i = 0; i < rotary->pairs; i++) {
        size_t one = first + (rotary->interleaved ? 2 * i : i);
        size_t other = one + (rotary->interleaved ? 1 : rotary->pairs);
        double cosine = element_get(call->inputs[COSINES], angles + i);
        double sine = element_get(call->inputs[SINES], angles + i);
        double real = element_get(x, one), imaginary = element_get(x, other);
        element_set(y, one, cosine * real - sine * imaginary);
        element_set(y, other, sine * real + cosine * imaginary);
    }
    for (size_t i = 2 * rotary->pairs; i < (size_t)rotary->x.depth; i++)
        element_set(y, first + i, element_get(x, first + i));
}

static int rotary_run(const struct op_call *call)
{
    const struct rotary *rotary = call->params;
    const struct tensor *positions = call->inputs[POSITIONS];
    int64_t cached = call->inputs[COSINES]->shape.dims[0];
    for (size_t batch = 0; batch < (size_t)rotary->x.batch; batch++) {
        for (size_t row = 0; row < (size_t)rotary->x.rows; row++) {
            size_t token = batch * rotary->token_strides[0] + row * rotary->token_strides[1];
            int64_t position = positions ? tensor_index(positions, token) : (int64_t)token;
            if (positions && (position < 0 || position >= cached))
                return fail(call->error, -EDOM, "position %lld is outside the %lld that are cached",
                            (long long)position, (long long)cached);
            for (size_t head = 0; head < (size_t)rotary->x.heads; head++)
                rotate_head(call, head_offset(&rotary->x.layout, batch, head, row),
                            (size_t)position * rotary->pairs);
        }
    }
    return 0;
}

static int rotary_prepare(struct op_prepare *prepare)
{
    struct rotary *rotary = prepare->params;
    int status = heads_of_input(prepare, X, "num_heads", &rotary->x);
    if (status < 0)
        return status;
    int64_t turned = node_int(prepare->node, "rotary_embedding_dim", 0);
    if (turned == 0)
        turned = rotary->x.depth;
    if (turned < 0 || turned > rotary->x.depth || turned % 2 != 0)
        return fail(prepare->error, -EINVAL,
                    "it would turn %lld of a head's %lld features; it takes an even number of them",
                    (long long)turned, (long long)rotary->x.depth);

    const struct tensor *positions = prepare->inputs[POSITIONS];
    const ringside_shape *cache = &prepare->inputs[COSINES]->shape;
    const ringside_shape *sines = &prepare->inputs[SINES]->shape;
    int rank = positions ? 2 : 3;
    if (cache->rank != rank || cache->dims[rank - 1] != turned / 2 || !shape_equal(cache, sines))
        return fail(prepare->error, -EINVAL,
                    "its caches are %s and %s; both must have %d axes, the last of %lld",
                    shape_text(cache).text, shape_text(sines).text, rank, (long long)turned / 2);

    ringside_shape tokens = {2, {rotary->x.batch, rotary->x.rows}};
    ringside_shape given =
        positions ? positions->shape : (ringside_shape){2, {cache->dims[0], cache->dims[1]}};
    if (!broadcast_strides(&given, &tokens, rotary->token_strides))
        return fail(prepare->error, -EINVAL, "it has angles for %s tokens, but its input has %s",
                    shape_text(&given).text, shape_text(&tokens).text);
    rotary->pairs = (size_t)turned / 2;
    rotary->interleaved = node_int(prepare->node, "interleaved", 0) != 0;
    prepare->run = rotary_run;
    return op_output(prepare, 0, &prepare->inputs[X]->shape);
}

const struct op rotary_ops[] = {
    {.name = "RotaryEmbedding",
     .since = 23,
     .version = 23,
     .attributes = "interleaved:i num_heads:i rotary_embedding_dim:i",
     .inputs = "T T T L?",
     .outputs = "T",
     .types = TYPES_FLOAT,
     .flags = OP_KEEPS_SHAPE,
     .params_size = sizeof(struct rotary),
     .prepare = rotary_prepare},
    {0},
};
