/* What a caller must know to use a model, and what an update must not change. */
#include "base/json.h"
#include "formats/booster/booster.h"
#include "formats/xgboost/learner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With the levels of quantiles or expectiles, which say what each output is. */
static void add_objective(const json_t *objective, struct model *model)
{
    const char *levels =
        json_text_in(json_object_get(objective, "quantile_loss_param"), "quantile_alpha");
    if (!levels)
        levels =
            json_text_in(json_object_get(objective, "expectile_loss_param"), "expectile_alpha");
    char text[1024];
    snprintf(text, sizeof text, "%s%s%s", json_text_in(objective, "name"), levels ? " alpha:" : "",
             levels ? levels : "");
    model_add_metadata(model, "objective", text);
}

/* The names' bytes lie end to end. Before version 3.4, XGBoost counted pandas' characters as bytes,
 * which garbles a table from its first character beyond ASCII on. Those names become null. */
static int read_names(const struct xgboost_learner *learner, const json_t *table, json_t **names,
                      struct error *error)
{
    const json_t *offsets = json_object_get(table, "offsets"),
                 *bytes = json_object_get(table, "values");
    char *name = malloc(json_array_size(bytes) + 1);
    *names = name ? json_array() : NULL;
    bool is_valid = document_is_within(json_array_get(offsets, 0), 0, 0), is_garbled = false;
    for (size_t i = 1, at = 0; *names && is_valid && i < json_array_size(offsets); i++) {
        const json_t *end = json_array_get(offsets, i);
        is_valid = document_is_within(end, (int64_t)at, (int64_t)json_array_size(bytes));
        size_t length = 0;
        for (; is_valid && at < (size_t)document_integer(end); at++) {
            const json_t *byte = json_array_get(bytes, at);
            is_valid = document_is_within(byte, INT8_MIN, UINT8_MAX);
            is_garbled |= !document_is_within(byte, 0, INT8_MAX) &&
                          learner->version < XGBOOST_VERSION(3, 4, 0);
            name[length++] = (char)(is_valid ? document_integer(byte) : 0);
        }
        name[length] = '\0';
        *names = json_append(*names, json_text(is_garbled ? NULL : name));
    }
    free(name);
    return is_valid ? 0 : fail(error, -EINVAL, "a table of categories is damaged");
}

/* Under the feature's name, or its number if the features have no names. */
static int add_table(const struct xgboost_learner *learner, size_t feature, const json_t *table,
                     json_t *tables, struct error *error)
{
    json_t *categories = NULL;
    int status = 0;
    if (json_array_size(json_object_get(table, "offsets")))
        status = read_names(learner, table, &categories, error);
    else if (json_array_size(json_object_get(table, "values")))
        categories = json_incref(json_object_get(table, "values"));
    else
        return 0;
    char number[24];
    snprintf(number, sizeof number, "%zu", feature);
    const char *name = json_string_value(
        json_array_get(json_object_get(learner->fields, "feature_names"), feature));
    if (json_object_set_new(tables, name ? name : number, categories) < 0 && status == 0)
        status = fail_memory(error);
    return status;
}

static int add_categories(const struct xgboost_learner *learner, struct model *model,
                          struct error *error)
{
    const json_t *columns = json_object_get(json_object_get(learner->ensemble, "cats"), "enc");
    json_t *tables = json_object();
    int status = tables ? 0 : fail_memory(error);
    for (size_t i = 0; status == 0 && i < json_array_size(columns); i++)
        status = add_table(learner, i, json_array_get(columns, i), tables, error);
    if (status == 0 && json_object_size(tables))
        return booster_add_metadata(model, "categories", tables, error);
    json_decref(tables);
    return status;
}

static int add_categorical_features(const json_t *types, struct model *model, struct error *error)
{
    json_t *features = json_array();
    for (size_t i = 0; features && i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (type && strcmp(type, "c") == 0)
            features = json_append(features, json_integer((json_int_t)i));
    }
    if (!features || json_array_size(features))
        return booster_add_metadata(model, "categorical_features", features, error);
    json_decref(features);
    return 0;
}

/* Later versions have none: their classes are always 0, 1, 2 and so on. */
static bool has_own_labels(const json_t *labels)
{
    for (size_t i = 0; i < json_array_size(labels); i++)
        if (document_number(json_array_get(labels, i)) != (double)i)
            return true;
    return false;
}

int xgboost_add_metadata(const struct xgboost_learner *learner, struct model *model,
                         struct error *error)
{
    add_objective(json_object_get(learner->fields, "objective"), model);
    json_t *names = json_object_get(learner->fields, "feature_names");
    if (json_array_size(names) && json_array_size(names) != learner->feature_count)
        return fail(error, -EINVAL, "it has %zu names for %zu features", json_array_size(names),
                    learner->feature_count);
    int status = add_categories(learner, model, error);
    if (status == 0)
        status = add_categorical_features(json_object_get(learner->fields, "feature_types"), model,
                                          error);
    if (status == 0 && json_array_size(names))
        status = booster_add_metadata(model, "feature_names", json_incref(names), error);
    json_t *labels = json_object_get(learner->estimator, "classes_");
    if (status == 0 && has_own_labels(labels))
        status = booster_add_metadata(model, "class_labels", json_incref(labels), error);
    return status;
}
