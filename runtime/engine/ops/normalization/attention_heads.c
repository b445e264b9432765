/* A head's scores never leave the scratch, and only a block of queries has them at a time. */
#include "engine/kernels/matrix/matrix.h"
#include "engine/kernels/normalize/softmax.h"
#include "engine/ops/normalization/attention.h"

#include <math.h>

#define BLOCK_QUERIES 48

/* From here on, transposing the keys costs less than reading them as they lie. */
#define QUERIES_WORTH_TRANSPOSING 4

struct head {
    const struct attention *attention;
    const struct attention_operands *operands;
    size_t batch, index;
    size_t keys_at, values_at;
    size_t open_keys; /* the others are masked out for all queries */
};

int attention_reserve(struct op_prepare *prepare, struct attention *attention)
{
    size_t rows = attention->queries < BLOCK_QUERIES ? attention->queries : BLOCK_QUERIES;
    /* Also room for the one row of float64 that other types take. */
    int status = op_scratch(prepare, attention->keys, (rows < 2 ? 2 : rows) * sizeof(float),
                            &attention->scores);
    if (status == 0 && attention->queries >= QUERIES_WORTH_TRANSPOSING)
        status = op_scratch(prepare, attention->keys, attention->depth * sizeof(float),
                            &attention->transposed_keys);
    return status;
}

static size_t visible_keys(const struct head *head, size_t query)
{
    size_t seen = head->attention->past_keys + query + 1;
    return head->attention->is_causal && seen < head->open_keys ? seen : head->open_keys;
}

static double mask_at(const struct head *head, size_t query, size_t key)
{
    const struct head_layout *layout = &head->attention->mask;
    const struct tensor *mask = head->operands->mask;
    if (!mask)
        return 0;
    size_t at = head_offset(layout, head->batch, head->index, query) + key * layout->column;
    if (mask->type == RINGSIDE_BOOL)
        return ((const uint8_t *)mask->data)[at] ? 0 : -INFINITY;
    return element_get(mask, at);
}

static void probe(const struct head *head, enum attention_probe stage, size_t query, size_t key,
                  double score)
{
    const struct attention *attention = head->attention;
    size_t row = (head->batch * attention->heads + head->index) * attention->queries + query;
    if (stage == attention->probe)
        element_set(head->operands->probe, row * attention->keys + key, score);
}

static double wide_score(const struct head *head, size_t query, size_t key)
{
    const struct attention *attention = head->attention;
    size_t q = head_offset(&attention->q, head->batch, head->index, query);
    size_t k = head->keys_at + key * attention->k.row;
    double score = 0;
    for (size_t i = 0; i < attention->depth; i++)
        score += element_get(head->operands->q, q + i) *
                 element_get(head->operands->k, k + i * attention->k.column);
    score *= attention->scale;
    probe(head, PROBE_PRODUCT, query, key, score);
    if (attention->softcap > 0)
        score = attention->softcap * tanh(score / attention->softcap);
    probe(head, PROBE_CAPPED, query, key, score);
    score = key < visible_keys(head, query) ? score + mask_at(head, query, key) : -INFINITY;
    probe(head, PROBE_MASKED, query, key, score);
    return score;
}

/* For other types than float32, and for nodes that show their scores. */
static void attend_wide(const struct head *head, size_t query, double *weights)
{
    const struct attention *attention = head->attention;
    double largest = -INFINITY, total = 0;
    for (size_t key = 0; key < attention->keys; key++) {
        weights[key] = wide_score(head, query, key);
        largest = fmax(largest, weights[key]);
    }
    for (size_t key = 0; key < attention->keys; key++) {
        weights[key] = exp(weights[key] - largest);
        total += weights[key];
    }
    for (size_t key = 0; key < attention->keys; key++) {
        weights[key] /= total;
        probe(head, PROBE_WEIGHTS, query, key, weights[key]);
    }
    size_t y = head_offset(&attention->y, head->batch, head->index, query);
    for (size_t i = 0; i < attention->value_depth; i++) {
        double sum = 0;
        for (size_t key = 0; key < attention->keys; key++)
            sum += weights[key] *
                   element_get(head->operands->v, head->values_at + key * attention->v.row + i);
        element_set(head->operands->y, y + i, sum);
    }
}

static void mask_row(const struct head *head, size_t query, float *scores)
{
    const struct head_layout *layout = &head->attention->mask;
    const struct tensor *mask = head->operands->mask;
    size_t visible = visible_keys(head, query);
    if (mask && mask->type == RINGSIDE_FLOAT32 && layout->column == 1) {
        const float *row = floats_of(mask) + head_offset(layout, head->batch, head->index, query);
        ISA_TABLE(softmax_kernels)->add_mask(scores, row, visible);
    } else if (mask) {
        for (size_t key = 0; key < visible; key++)
            scores[key] += (float)mask_at(head, query, key);
    }
    for (size_t key = visible; key < head->attention->keys; key++)
        scores[key] = -INFINITY;
}

/* All but the rows and their queries. */
static struct matrix_product score_product(const struct op_call *call, const struct head *head)
{
    const struct attention *attention = head->attention;
    float scale = (float)attention->scale, softcap = (float)attention->softcap;
    struct matrix_product product = {
        .columns = attention->keys,
        .depth = attention->depth,
        .a_stride = attention->q.row,
        .b = floats_of(head->operands->k) + head->keys_at,
        .b_stride = attention->k.column,
        .c = scratch_at(call, attention->scores),
        .c_stride = attention->keys,
        .activation = {ACTIVATION_AFFINE, scale, 0},
    };
    if (softcap > 0)
        product.activation = (struct activation){ACTIVATION_SCALED_TANH, softcap, scale / softcap};
    if (attention->k.row == 1)
        return product;
    if (attention->queries < QUERIES_WORTH_TRANSPOSING) {
        product.b_layout = MATRIX_TRANSPOSED;
        product.b_stride = attention->k.row;
        return product;
    }
    float *transposed = scratch_at(call, attention->transposed_keys);
    matrix_transpose(transposed, attention->keys, product.b, attention->k.row, attention->keys,
                     attention->depth);
    product.b = transposed;
    product.b_stride = attention->keys;
    return product;
}

static void attend_float32(const struct op_call *call, const struct head *head)
{
    const struct attention *attention = head->attention;
    const struct attention_operands *operands = head->operands;
    struct matrix_product scores = score_product(call, head);
    struct matrix_product mix = {
        .columns = attention->value_depth,
        .depth = attention->keys,
        .a = scores.c,
        .a_stride = attention->keys,
        .b = floats_of(operands->v) + head->values_at,
        .b_stride = attention->v.row,
        .c_stride = attention->y.row,
    };
    bool masks = operands->mask || attention->is_causal || head->open_keys < attention->keys;
    for (size_t first = 0; first < attention->queries; first += BLOCK_QUERIES) {
        size_t left = attention->queries - first;
        mix.rows = scores.rows = left < BLOCK_QUERIES ? left : BLOCK_QUERIES;
        scores.a =
            floats_of(operands->q) + head_offset(&attention->q, head->batch, head->index, first);
        mix.c = (float *)operands->y->data +
                head_offset(&attention->y, head->batch, head->index, first);
        matrix_multiply(&scores);
        for (size_t row = 0; masks && row < scores.rows; row++)
            mask_row(head, first + row, scores.c + row * attention->keys);
        ISA_TABLE(softmax_kernels)
            ->along_rows(scores.c, scores.c, scores.rows, attention->keys, false);
        matrix_multiply(&mix);
    }
}

static size_t open_keys(const struct attention *attention, const struct tensor *key_counts,
                        size_t batch)
{
    int64_t count = key_counts ? tensor_index(key_counts, batch) : INT64_MAX;
    return count < 0                              ? 0
           : (size_t)count < attention->mask_keys ? (size_t)count
                                                  : attention->mask_keys;
}

void attention_run_heads(const struct op_call *call, const struct attention *attention,
                         const struct attention_operands *operands)
{
    bool is_tuned = operands->q->type == RINGSIDE_FLOAT32 &&
                    operands->v->type == RINGSIDE_FLOAT32 && !operands->probe &&
                    attention->keys > 0;
    struct head head = {.attention = attention, .operands = operands};
    for (; head.batch < attention->batch; head.batch++) {
        head.open_keys = open_keys(attention, operands->key_counts, head.batch);
        for (head.index = 0; head.index < attention->heads; head.index++) {
            size_t shared = head.index / attention->heads_per_key;
            head.keys_at = head_offset(&attention->k, head.batch, shared, 0);
            head.values_at = head_offset(&attention->v, head.batch, shared, 0);
            if (is_tuned)
                attend_float32(call, &head);
            for (size_t query = 0; !is_tuned && query < attention->queries; query++)
                attend_wide(&head, query, scratch_at(call, attention->scores));
        }
    }
}
