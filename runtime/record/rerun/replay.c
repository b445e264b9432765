#include "record/rerun/replay.h"

#include "base/fpmode.h"
#include "base/json.h"
#include "base/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int replay_open(struct replay *replay, const struct recording *recording, struct error *error)
{
    *replay = (struct replay){recording, calloc(recording->model_count + 1, sizeof *replay->models),
                              .max_bytes = DEFAULT_REPLAY_BYTES};
    if (!replay->models)
        return fail_memory(error);
    for (size_t i = 0; i < recording->model_count; i++) {
        struct replayed_model *model = &replay->models[i];
        *model = (struct replayed_model){recording->models[i], .is_chosen = true};
        model->deviations = calloc(model->recorded->output_count + 1, sizeof *model->deviations);
        if (!model->deviations)
            return fail_memory(error);
    }
    return 0;
}

void replay_close(struct replay *replay)
{
    for (size_t i = 0; replay->models && i < replay->recording->model_count; i++) {
        struct replayed_model *model = &replay->models[i];
        rerun_destroy(&model->rerun);
        for (size_t j = 0; j < PLAYERS_PER_MODEL; j++)
            player_destroy(&model->players[j]);
        recorded_program_free(&model->program);
        free(model->first_difference);
        free(model->deviations);
    }
    free(replay->models);
    model_options_free(&replay->options);
}

static int load_generation(const struct replay *replay, struct replayed_model *model,
                           uint64_t number, struct generation **generation, struct error *error)
{
    const struct recording *recording = replay->recording;
    if (replay->candidate) {
        *generation =
            number == replay->candidate_replaces ? generation_retain(replay->candidate) : NULL;
        return 0;
    }
    json_t *description;
    int status =
        recording_generation(recording, model->recorded->number, number, &description, error);
    if (status < 0)
        return status;
    const char *device = json_text_in(json_object_get(description, "options"), "device");
    model->was_on_gpu |= device && strcmp(device, "cpu") != 0;
    if (replay->other_file)
        status = recorded_generation_replace(recording, description, &replay->options,
                                             replay->other_file, generation, error);
    else if ((status = recorded_generation_load(recording, description, &replay->options,
                                                &model->program, generation, error)) < 0)
        error_prefix(error, "generation %" PRIu64, number);
    json_decref(description);
    return status;
}

/* Brings the generation's player to the front. That is empty if the generation cannot be had. */
static int choose_player(const struct replay *replay, struct replayed_model *model, uint64_t number,
                         struct error *error)
{
    if (number == model->numbers[0] || (replay->other_file && model->numbers[0]))
        return 0;
    struct player other = model->players[1];
    bool is_wanted = model->numbers[1] == number;
    model->players[1] = model->players[0];
    model->numbers[1] = model->numbers[0];
    model->players[0] = other;
    model->numbers[0] = number;
    if (is_wanted)
        return 0;
    player_destroy(&model->players[0]);
    struct generation *generation = NULL;
    int status = load_generation(replay, model, number, &generation, error);
    if (status == 0 && generation)
        status = player_create(generation, replay->candidate != NULL, &model->players[0], error);
    model->players[0].runner.generation = number;
    generation_release(generation);
    return status;
}

static int note_difference(struct replayed_model *model, const struct event *event,
                           const struct error *difference, struct error *error)
{
    const struct event_header *header = &event->header;
    if (model->differing++ > 0)
        return 0;
    char *text;
    if (asprintf(&text,
                 "%s, channel %" PRIu64 ", key %u, step %" PRIu64 ", generation %" PRIu64 ": %s",
                 wall_time_text(event->time).text, header->channel, header->key, header->step,
                 header->generation, difference->message) < 0)
        return fail_memory(error);
    model->first_difference = text;
    return 0;
}

static int compare(struct replayed_model *model, const struct event *event,
                   struct rerun_outcome *outcome, struct error *error)
{
    struct error *difference = &outcome->error;
    bool is_same = outcome->status == event->header.status;
    model->compared++;
    model->other_result += !is_same;
    if (!is_same && outcome->status < 0)
        error_prefix(difference, "it fails now");
    else if (!is_same)
        error_set(difference, "it succeeds now, and failed with: %.*s", (int)event->error.size,
                  (const char *)event->error.data);
    bool has_outputs = is_same && event_has_outputs(&event->header);
    for (size_t i = 0; has_outputs && i < model->recorded->output_count; i++)
        is_same &= deviation_add(&model->deviations[i], &event->outputs[i], &outcome->outputs[i],
                                 is_same && !model->differing ? difference : NULL);
    return is_same ? 0 : note_difference(model, event, difference, error);
}

static int replay_model_event(struct replay *replay, struct replayed_model *model,
                              const struct event *event, struct rerun_outcome *outcome,
                              struct error *error)
{
    const struct event_header *header = &event->header;
    bool needs_player = header->generation && header->kind != EVENT_SWAP;
    int status = needs_player ? choose_player(replay, model, header->generation, error) : 0;
    const struct player *player =
        needs_player && model->players[0].generation ? model->players : NULL;
    if (status == 0)
        status = rerun_event(&model->rerun, event, player, outcome, error);
    if (status < 0)
        return status;
    model->requests += header->kind == EVENT_REQUEST;
    if (outcome->why_not && model->skipped++ == 0)
        model->why_skipped = outcome->why_not;
    return outcome->has_run ? compare(model, event, outcome, error) : 0;
}

static int replay_event(void *context, const struct event *event, struct error *error)
{
    struct replay *replay = context;
    struct replayed_model *model = replay->models;
    while (model->recorded && model->recorded != event->model)
        model++;
    replay->missing += event->header.kind == EVENT_GAP ? event->header.step : 0;
    struct rerun_outcome outcome;
    outcome.has_run = false;
    int status = model->is_chosen ? replay_model_event(replay, model, event, &outcome, error) : 0;
    if (status < 0)
        return fail_within(error, status, "model %s", model->recorded->name);
    bool has_both = outcome.has_run && outcome.status == 0 && event_has_outputs(&event->header);
    if (replay->observe)
        replay->observe(replay->context, event, has_both ? outcome.outputs : NULL);
    return 0;
}

int replay_run(struct replay *replay, struct error *error)
{
    for (size_t i = 0; i < replay->recording->model_count; i++)
        replay->models[i].rerun =
            (struct rerun){replay->other_file ? RERUN_OWN_STATES : RERUN_RECORDED_STATES,
                           .max_bytes = replay->max_bytes};
    uint64_t mode = fp_mode_flush_denormals();
    int status = recording_read(replay->recording, replay_event, replay, error);
    fp_mode_set(mode);
    return status;
}

bool replayed_model_is_close(const struct replayed_model *model)
{
    const struct recorded_model *recorded = model->recorded;
    bool is_close = model->other_result == 0;
    for (size_t i = 0; i < recorded->output_count; i++)
        is_close &= deviation_is_tolerable(&model->deviations[i],
                                           recorded->tensors[recorded->input_count + i].type);
    return is_close;
}

struct last_answer {
    const char *name;
    const struct recorded_model *model;
    uint64_t generation;
    bool is_named;
    bool has_rival;
};

static int note_answer(void *context, const struct event *event, struct error *error)
{
    (void)error;
    struct last_answer *last = context;
    if (event->header.kind != EVENT_REQUEST || event->header.status != 0)
        return 0;
    bool is_named = !strcmp(event->model->name, last->name);
    if (last->is_named && !is_named)
        return 0;
    last->has_rival |= last->model && strcmp(last->model->name, event->model->name) != 0;
    last->model = event->model;
    last->generation = event->header.generation;
    last->is_named = is_named;
    return 0;
}

static int judge_check(const struct replayed_model *model, struct error *error)
{
    const struct recorded_model *recorded = model->recorded;
    if (model->compared == 0)
        return fail(error, -EINVAL, "none of its requests can be run again: %s",
                    model->why_skipped ? model->why_skipped : "they have no outputs");
    if (replayed_model_is_close(model))
        return 0;
    for (size_t i = 0; i < recorded->output_count; i++) {
        const ringside_tensor *output = &recorded->tensors[recorded->input_count + i];
        if (!deviation_is_tolerable(&model->deviations[i], output->type))
            return fail(error, -EDOM,
                        "output \"%s\" moves by up to %.3g; the first difference is at %s",
                        output->name, model->deviations[i].largest, model->first_difference);
    }
    return fail(error, -EDOM,
                "%" PRIu64 " requests have another result; the first difference is at %s",
                model->other_result, model->first_difference);
}

static int check_against(const struct recording *recording, const struct last_answer *last,
                         struct generation *generation, struct error *error)
{
    struct replay replay;
    int status = replay_open(&replay, recording, error);
    struct replayed_model *chosen = replay.models;
    for (size_t i = 0; status == 0 && i < recording->model_count; i++) {
        replay.models[i].is_chosen = replay.models[i].recorded == last->model;
        chosen = replay.models[i].is_chosen ? &replay.models[i] : chosen;
    }
    replay.candidate = generation;
    replay.candidate_replaces = last->generation;
    if (status == 0)
        status = replay_run(&replay, error);
    if (status == 0)
        status = judge_check(chosen, error);
    replay_close(&replay);
    return status;
}

int replay_check(struct bytes contents, const char *name, struct generation *generation,
                 struct error *error)
{
    struct recording *recording = NULL;
    struct last_answer last = {.name = name};
    int status = recording_open(contents, &recording, error);
    if (status == 0)
        status = recording_read(recording, note_answer, &last, error);
    if (status == 0 && (!last.model || (last.has_rival && !last.is_named)))
        status = fail(error, -EINVAL, "it has no answer of model \"%s\"", name);
    if (status == 0)
        status = check_against(recording, &last, generation, error);
    recording_close(recording);
    return status;
}
