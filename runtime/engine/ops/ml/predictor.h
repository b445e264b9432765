/* What trees and linear models share: they score a row, and the scores become the outputs. */
#pragma once

#include "engine/ops/ml/oblivious.h"
#include "engine/ops/op.h"

#define TARGET_LIMIT (1 << 24)

enum score_transform {
    /* ONNX's, in TreeEnsemble's order. */
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
    /* LightGBM's. */
    TRANSFORM_EXP,
    TRANSFORM_SIGNED_SQUARE,
    TRANSFORM_SOFTPLUS,
    /* XGBoost's. */
    TRANSFORM_STEP,
    TRANSFORM_SORT,
    TRANSFORM_EXPECTILES, /* each score after the first gives the gap to the one before */
    /* CatBoost's: the second score is the logarithm of a deviation. */
    TRANSFORM_MEAN_AND_VARIANCE,
};

/* An operator's `variant`. */
enum predictor_kind {
    PREDICTOR_REGRESSOR,  /* float32 scores */
    PREDICTOR_CLASSIFIER, /* a label, and float32 scores */
    PREDICTOR_ENSEMBLE,   /* scores of the input's type */
    PREDICTOR_BOOSTER,    /* float64 scores */
};

/* An operator's state. */
struct predictor {
    /* It has one of these three. */
    const struct forest *forest;
    const struct oblivious_forest *oblivious;
    const double *coefficients; /* a linear model's, target by target */

    size_t feature_count; /* a linear model's */
    size_t target_count;
    const double *base; /* added to the first `base_count` scores, or a single one to all */
    size_t base_count;
    double steepness; /* of the logistic function */
    enum score_transform transform;

    /* For a library that computes in float32 whatever it is given, and that can take a number for
     * missing beside NaN. */
    bool rounds_features;
    bool has_missing;
    float missing;

    /* A binary classifier can score one class only, `scored_class`. That score speaks for the
     * second class: as a margin around 0, unless it is a probability. */
    bool has_one_score;
    bool score_is_probability;
    size_t scored_class;
    const int64_t *labels; /* NULL for a regressor */
    size_t label_count;
};

/* A predictor for the node's state, with its post_transform and, for a classifier, the labels in
 * the attribute `labels_name`. */
int predictor_create(const struct node *node, const char *labels_name, struct predictor **result,
                     struct error *error);

/* Reads an attribute that counts targets. */
int predictor_set_targets(struct predictor *predictor, int64_t count, struct error *error);

/* The shapes of a classifier's label and of `columns` scores: for infer(), and for prepare(). */
void predictor_set_shapes(struct node *node, int64_t columns);
int predictor_outputs(struct op_prepare *prepare, size_t rows, size_t columns);

/* The table's entries for a node whose state is a predictor. */
int predictor_infer(struct node *node, struct error *error);
int predictor_prepare(struct op_prepare *prepare);

struct predictor_params {
    const struct predictor *predictor;
    size_t rows, features;
    size_t scores, sums, reached, row, keys; /* offsets in the scratch */
};

/* Turns a row's raw scores, which have room for two at least, into its final ones. Returns a
 * classifier's label. */
int64_t finish_scores(const struct predictor *predictor, double *scores);

/* Applies the predictor's transform alone. */
void transform_scores(const struct predictor *predictor, double *scores, size_t count);

/* The internal operator that the boosting libraries' own files become: its attribute "predictor"
 * has the bytes of one, whose forest lies in the model's region. */
#define BOOSTER_OPERATOR "Booster"
