#include "cli/inspect/state_hints.h"

#include "base/checked.h"
#include "base/json.h"
#include "cli/output.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_NAME 128
#define MAX_TENSORS 1024

/* Words that tell a state's input from its output, rather than one state from another. */
static const char *const direction_words[] = {
    "in",   "input",   "out",     "output", "new",     "old",   "next", "prev", "previous",
    "past", "present", "initial", "init",   "updated", "final", "last", "n",    "values"};

static const char *const state_words[] = {"state", "cache", "hidden", "cell", "memory", "carry",
                                          "h",     "c",     "hx",     "cx",   "hn",     "cn"};

enum likeness {
    UNLIKE,
    SAME_SHAPE,   /* only that */
    NAMED_STATE,  /* and one is named like a state */
    SAME_LETTERS, /* h0 and hn */
    SAME_STEM     /* h_in_1 and h_out_1 */
};

struct stem {
    char words[LONGEST_NAME];
    char letters[LONGEST_NAME];
    bool names_state;
};

struct side {
    const json_t *tensors;
    size_t count;
    struct stem *stems;
    size_t *partners; /* for each tensor, its partner's index plus 1, or 0 */
};

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, words[i]) == 0)
            return true;
    return false;
}

/* Digits, or letters up to the next capital after a small one. */
static const char *take_word(const char *name, char *word)
{
    const unsigned char *at = (const unsigned char *)name;
    bool digits = isdigit(*at);
    do
        *word++ = (char)tolower(*at++);
    while (digits ? isdigit(*at) : isalpha(*at) && !(isupper(*at) && islower(at[-1])));
    *word = '\0';
    return (const char *)at;
}

static struct stem stem_of(const char *full_name)
{
    char name[LONGEST_NAME] = "";
    memcpy(name, full_name, strnlen(full_name, sizeof name - 1));
    struct stem stem = {0};
    char *words = stem.words;
    char *letters = stem.letters;
    for (const char *at = name; *at;) {
        if (!isalnum((unsigned char)*at)) {
            at++;
            continue;
        }
        char word[LONGEST_NAME];
        at = take_word(at, word);
        stem.names_state |= is_among(word, state_words, COUNT_OF(state_words));
        if (is_among(word, direction_words, COUNT_OF(direction_words)))
            continue;
        if (strcmp(word, "hn") == 0 || strcmp(word, "cn") == 0)
            word[1] = '\0';
        words = stpcpy(words, word);
        if (!isdigit((unsigned char)*word))
            letters = stpcpy(letters, word);
    }
    return stem;
}

/* A dynamic dimension, or an output's dynamic rank, fits anything. */
static bool fit_together(const json_t *input, const json_t *output)
{
    const json_t *a = json_object_get(input, "shape");
    const json_t *b = json_object_get(output, "shape");
    bool fit = strcmp(member_text(input, "type"), member_text(output, "type")) == 0 &&
               (json_is_null(b) || json_array_size(a) == json_array_size(b));
    for (size_t axis = 0; fit && axis < json_array_size(b); axis++) {
        const json_t *dims[] = {json_array_get(a, axis), json_array_get(b, axis)};
        fit = json_is_null(dims[0]) || json_is_null(dims[1]) || json_equal(dims[0], dims[1]);
    }
    return fit;
}

static enum likeness compare(const struct side *inputs, size_t i, const struct side *outputs,
                             size_t j)
{
    const json_t *input = json_array_get(inputs->tensors, i);
    const json_t *output = json_array_get(outputs->tensors, j);
    const struct stem *a = &inputs->stems[i];
    const struct stem *b = &outputs->stems[j];
    if (!fit_together(input, output))
        return UNLIKE;
    if (*a->letters && strcmp(a->words, b->words) == 0)
        return SAME_STEM;
    if (*a->letters && strcmp(a->letters, b->letters) == 0)
        return SAME_LETTERS;
    if (a->names_state || b->names_state)
        return NAMED_STATE;
    /* Exporters that number their tensors put the data first, and the states after it. */
    bool same_shape = json_equal(json_object_get(input, "shape"), json_object_get(output, "shape"));
    return same_shape && i > 0 && j > 0 ? SAME_SHAPE : UNLIKE;
}

/* The likeliest pairs go first. */
static void pair_up(struct side *inputs, struct side *outputs)
{
    for (enum likeness wanted = SAME_STEM; wanted > UNLIKE; wanted--) {
        for (size_t i = 0; i < inputs->count; i++) {
            for (size_t j = 0; j < outputs->count && !inputs->partners[i]; j++) {
                if (!outputs->partners[j] && compare(inputs, i, outputs, j) == wanted) {
                    inputs->partners[i] = j + 1;
                    outputs->partners[j] = i + 1;
                }
            }
        }
    }
}

static bool prepare_side(struct side *side, const json_t *tensors)
{
    size_t count = json_array_size(tensors);
    *side = (struct side){.tensors = tensors, .count = count < MAX_TENSORS ? count : MAX_TENSORS};
    side->stems = calloc(side->count + 1, sizeof *side->stems);
    side->partners = calloc(side->count + 1, sizeof *side->partners);
    for (size_t i = 0; side->stems && i < side->count; i++)
        side->stems[i] = stem_of(member_text(json_array_get(tensors, i), "name"));
    return side->stems && side->partners;
}

static json_t *list_pairs(const struct side *inputs, const struct side *outputs)
{
    json_t *pairs = json_array();
    for (size_t i = 0; i < inputs->count; i++) {
        if (!inputs->partners[i])
            continue;
        const json_t *input = json_array_get(inputs->tensors, i);
        const json_t *output = json_array_get(outputs->tensors, inputs->partners[i] - 1);
        pairs = json_append(pairs, json_pack("{ss ss}", "input", member_text(input, "name"),
                                             "output", member_text(output, "name")));
    }
    return pairs;
}

json_t *suggest_states(const json_t *inputs, const json_t *outputs)
{
    struct side sides[2] = {0};
    json_t *pairs = NULL;
    if (prepare_side(&sides[0], inputs) && prepare_side(&sides[1], outputs)) {
        pair_up(&sides[0], &sides[1]);
        pairs = list_pairs(&sides[0], &sides[1]);
    }
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        free(sides[i].stems);
        free(sides[i].partners);
    }
    return pairs;
}
