/* Base values, labels and transforms. The specification leaves binary classifiers vague, and the
 * converters write for ONNX Runtime, so its conventions hold here. */
#include "engine/ops/ml/predictor.h"

#include <math.h>

/* Winitzki's approximation of the inverse error function, which both ONNX Runtime and ONNX's
 * reference use; the exact value would differ from theirs in the third digit. */
static double probit(double probability)
{
    const double a = 0.147;
    double x = 2 * probability - 1;
    double logarithm = log((1 - x) * (1 + x));
    double middle = 2 / (M_PI * a) + logarithm / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(middle * middle - logarithm / a) - middle), x);
}

static void softmax(double *scores, size_t count, bool keep_zeros)
{
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = scores[i] > largest ? scores[i] : largest;
    for (size_t i = 0; i < count; i++) {
        bool zero = keep_zeros && fabs(scores[i]) <= 1e-7;
        scores[i] = zero ? 0 : exp(scores[i] - largest);
        sum += scores[i];
    }
    for (size_t i = 0; i < count; i++)
        scores[i] /= sum;
}

static double transform_one(const struct predictor *predictor, double score)
{
    switch (predictor->transform) {
    case TRANSFORM_LOGISTIC:
        return 1 / (1 + exp(-predictor->steepness * score));
    case TRANSFORM_PROBIT:
        return probit(score);
    case TRANSFORM_EXP:
        return exp(score);
    case TRANSFORM_SIGNED_SQUARE:
        return score * fabs(score);
    case TRANSFORM_SOFTPLUS:
        return log1p(exp(score));
    default:
        return score;
    }
}

static void transform(const struct predictor *predictor, double *scores, size_t count)
{
    if (predictor->transform == TRANSFORM_SOFTMAX || predictor->transform == TRANSFORM_SOFTMAX_ZERO)
        softmax(scores, count, predictor->transform == TRANSFORM_SOFTMAX_ZERO);
    else if (predictor->transform != TRANSFORM_NONE)
        for (size_t i = 0; i < count; i++)
            scores[i] = transform_one(predictor, scores[i]);
}

static double add(double score, double base, bool double_sums)
{
    return double_sums ? score + base : (float)(score + base);
}

/* Makes both classes' scores from the positive class's, which is the first. */
static void complete_pair(const struct predictor *predictor, double *scores)
{
    bool logistic = predictor->transform == TRANSFORM_LOGISTIC;
    bool probits = predictor->transform == TRANSFORM_PROBIT;
    scores[1] = scores[0];
    scores[0] = (probits || (predictor->score_is_probability && !logistic)) - scores[1];
    if (logistic || probits)
        transform(predictor, scores, 2);
}

static bool finish_binary_trees(const struct predictor *predictor, double *scores,
                                const bool *reached, bool double_sums)
{
    if (predictor->base_count == 2 && reached[1]) {
        scores[1] = add(scores[0], predictor->base[1], double_sums);
        scores[0] = -scores[1];
    } else {
        for (size_t i = 0; i < predictor->base_count; i++)
            scores[i] = add(scores[i], predictor->base[i], double_sums);
    }
    double deciding = reached[1] ? scores[1] : reached[0] ? scores[0] : 0;
    if (reached[1] || predictor->base_count == 2)
        transform(predictor, scores, 2);
    else
        complete_pair(predictor, scores);
    return deciding > (predictor->score_is_probability ? 0.5 : 0);
}

static size_t best_class(const double *scores, const bool *reached, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (reached[i] && (!reached[best] || scores[i] > scores[best]))
            best = i;
    return best;
}

int64_t finish_scores(const struct predictor *predictor, double *scores, bool *reached,
                      bool double_sums)
{
    if (predictor->label_count == 2 && predictor->forest)
        return predictor->labels[finish_binary_trees(predictor, scores, reached, double_sums)];
    for (size_t i = 0; i < predictor->base_count; i++) {
        scores[i] = add(scores[i], predictor->base[i], double_sums);
        reached[i] = true;
    }
    if (predictor->label_count > predictor->target_count) {
        bool positive = scores[0] > 0;
        complete_pair(predictor, scores);
        return predictor->labels[positive];
    }
    size_t count = predictor->target_count;
    int64_t label = predictor->labels ? predictor->labels[best_class(scores, reached, count)] : 0;
    transform(predictor, scores, count);
    return label;
}
