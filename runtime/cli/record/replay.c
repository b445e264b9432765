#include "record/rerun/replay.h"

#include "backends/libraries.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/local_file.h"
#include "cli/output.h"
#include "cli/record/chart.h"
#include "cli/record/moment.h"
#include "cli/record/recording_file.h"
#include "engine/kernels/isa.h"
#include "model/report.h"
#include "shm/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A terminal's line is rewritten; a log gets a new one. */
#define TERMINAL_PROGRESS_INTERVAL (500 * MILLISECOND)
#define LOGGED_PROGRESS_INTERVAL (5 * SECOND)

static const struct option_spec replay_flags[] = {
    {"model", "FILE", "run this model, or these weights, in place of the recorded", false},
    {"svg", "FILE", "draw the recorded and the replayed outputs over time", false},
    {"at", "TIME", "run nothing; show the requests at a time such as 10:31:02", false},
    {0},
};

struct onlooker {
    struct chart *chart; /* or NULL */
    size_t seen;
    size_t total;
    bool is_terminal;
    bool has_open_line;
    int64_t interval;
    int64_t next_progress;
};

static void observe(void *context, const struct event *event, const struct named_tensor *outputs)
{
    struct onlooker *onlooker = context;
    onlooker->seen++;
    if (outputs && onlooker->chart)
        chart_add(onlooker->chart, event, outputs);
    int64_t now = clock_now();
    if (now < onlooker->next_progress)
        return;
    onlooker->next_progress = now + onlooker->interval;
    onlooker->has_open_line = onlooker->is_terminal;
    fprintf(stderr, "ringside: replayed %zu%%, up to %s%c", 100 * onlooker->seen / onlooker->total,
            wall_time_text(event->time).text, onlooker->is_terminal ? '\r' : '\n');
}

static int choose_models(struct replay *replay, const struct arguments *arguments,
                         struct error *error)
{
    size_t count = replay->recording->model_count;
    for (size_t i = 0; i < count; i++)
        replay->models[i].is_chosen = arguments->operand_count == 1;
    for (size_t operand = 1; operand < arguments->operand_count; operand++) {
        bool is_found = false;
        for (struct replayed_model *model = replay->models; model->recorded; model++)
            if (strcmp(model->recorded->name, arguments->operands[operand]) == 0)
                is_found = model->is_chosen = true;
        if (is_found)
            continue;
        error_set(error, "the recording has no model \"%s\"", arguments->operands[operand]);
        for (size_t i = 0; i < count; i++)
            error_append(error, "%s%s", i ? ", " : "; it has ", replay->recording->models[i]->name);
        return -ENOENT;
    }
    return 0;
}

struct model_search {
    const struct replay *replay;
    const char *name;
};

static int refuse_second_model(void *context, const struct event *event, struct error *error)
{
    struct model_search *search = context;
    const struct replayed_model *model = search->replay->models;
    while (model->recorded && model->recorded != event->model)
        model++;
    if (event->header.kind != EVENT_REQUEST || !model->is_chosen)
        return 0;
    search->name = search->name ? search->name : event->model->name;
    if (strcmp(search->name, event->model->name) == 0)
        return 0;
    return fail(error, WRONG_USAGE,
                "--model is for one model; name \"%s\" or \"%s\" after the file", search->name,
                event->model->name);
}

/* Returns whether this process can have the recording's instruction set, and then takes it. */
static bool take_recorded_isa(const struct recording *recording)
{
    const char *forced = getenv("RINGSIDE_ISA");
    for (enum isa isa = 0; isa < ISA_COUNT && !(forced && *forced); isa++)
        if (isa_available(isa) && strcmp(isa_name(isa), recording->isa) == 0)
            isa_in_use = isa;
    return strcmp(isa_name(isa_in_use), recording->isa) == 0;
}

static const char *verdict_on(const struct replayed_model *model, bool has_isa)
{
    bool is_close = (!has_isa || model->was_on_gpu) && replayed_model_is_close(model);
    return model->differing && !is_close ? "different"
           : model->skipped              ? "incomplete"
           : model->differing            ? "close"
                                         : "identical";
}

static json_t *report_replayed(const struct replayed_model *model, bool has_isa)
{
    const struct recorded_model *recorded = model->recorded;
    return json_pack(
        "{so ss so so so so ss? so sb so}", "model", json_text(recorded->name), "verdict",
        verdict_on(model, has_isa), "requests", report_number(model->requests), "compared",
        report_number(model->compared), "differing", report_number(model->differing), "skipped",
        report_number(model->skipped), "why_skipped", model->why_skipped, "first_difference",
        json_text(model->first_difference), "gpu", model->was_on_gpu, "outputs",
        deviations_report(model->deviations, recorded->tensors + recorded->input_count,
                          recorded->output_count));
}

static json_t *report_replay(const struct replay *replay, bool has_isa)
{
    const struct recording *recording = replay->recording;
    json_t *models = json_array();
    for (const struct replayed_model *model = replay->models; model->recorded; model++)
        if (model->requests)
            models = json_append(models, report_replayed(model, has_isa));
    return json_pack("{so so ss sb so so}", "recorded_version", json_text(recording->version),
                     "recorded_isa", json_text(recording->isa), "isa", isa_name(isa_in_use),
                     "cut_short", recording->is_cut_short, "missing",
                     report_number(replay->missing), "models", models);
}

static int print_model(const json_t *model, struct error *error)
{
    const char *name = member_text(model, "model");
    long long compared = member_number(model, "compared");
    long long differing = member_number(model, "differing");
    long long skipped = member_number(model, "skipped");
    long long others = member_number(model, "requests") - compared - skipped;
    if (differing)
        print_line("model %s: %lld of %lld answers differ%s", name, differing, compared,
                   strcmp(member_text(model, "verdict"), "different") ? ", within the tolerance"
                                                                      : "");
    else
        print_line("model %s: %lld answers have the recorded bits", name, compared);
    if (member_is_true(model, "gpu"))
        print_line("  It was recorded on a GPU and replayed on the CPU, so a tolerance applies.");
    if (others)
        print_line(
            "  %lld more requests had no answer: they failed, expired or only warmed a state.",
            others);
    if (skipped)
        print_line("  %lld more could not be replayed: %s.", skipped,
                   member_text(model, "why_skipped"));
    if (!differing)
        return 0;
    print_line("  The first: %s", member_text(model, "first_difference"));
    return print_deviations(json_object_get(model, "outputs"), error);
}

static int print_replay(const json_t *report, struct error *error)
{
    if (strcmp(member_text(report, "recorded_isa"), member_text(report, "isa")) != 0)
        print_line("It was recorded with %s kernels and replayed with %s, so a tolerance applies.",
                   member_text(report, "recorded_isa"), member_text(report, "isa"));
    if (strcmp(member_text(report, "recorded_version"), RINGSIDE_VERSION) != 0)
        print_line("It was recorded by Ringside %s, whose bits can differ from this release's.",
                   member_text(report, "recorded_version"));
    if (member_is_true(report, "cut_short"))
        print_line("The file was cut short, and is replayed up to the cut.");
    if (member_number(report, "missing"))
        print_line("It has gaps, in which %lld requests are missing.",
                   member_number(report, "missing"));
    const json_t *models = json_object_get(report, "models");
    int status = 0;
    for (size_t i = 0; i < json_array_size(models) && status == 0; i++)
        status = print_model(json_array_get(models, i), error);
    return status;
}

static int judge(const struct replay *replay, bool has_isa, struct error *error)
{
    uint64_t compared = 0;
    for (const struct replayed_model *model = replay->models; model->recorded; model++) {
        const char *verdict = verdict_on(model, has_isa);
        compared += model->compared;
        if (strcmp(verdict, "different") == 0)
            return fail(error, -EDOM, "model %s does not answer as it was recorded",
                        model->recorded->name);
        if (strcmp(verdict, "incomplete") == 0)
            return fail(error, -ENODATA,
                        "%" PRIu64 " requests of model %s could not be replayed: %s",
                        model->skipped, model->recorded->name, model->why_skipped);
    }
    return compared ? 0 : fail(error, -ENODATA, "the recording has no answer to replay");
}

static int run_and_report(struct replay *replay, const struct arguments *arguments,
                          struct error *error)
{
    const char *svg = flag_value(arguments, "svg");
    struct onlooker onlooker = {svg ? chart_create() : NULL,
                                .total = replay->recording->message_count,
                                .is_terminal = isatty(STDERR_FILENO)};
    if (svg && !onlooker.chart)
        return fail_memory(error);
    onlooker.interval =
        onlooker.is_terminal ? TERMINAL_PROGRESS_INTERVAL : LOGGED_PROGRESS_INTERVAL;
    onlooker.next_progress = clock_now() + onlooker.interval;
    replay->observe = observe;
    replay->context = &onlooker;
    bool has_isa = take_recorded_isa(replay->recording);
    int status = replay_run(replay, error);
    replay->context = NULL;
    if (onlooker.has_open_line)
        fputs("\033[K", stderr);
    if (status == 0 && svg)
        status = chart_write(onlooker.chart, svg, error);
    free(onlooker.chart);
    if (status == 0)
        status = print_report(arguments, report_replay(replay, has_isa), print_replay, error);
    return status < 0 ? status : judge(replay, has_isa, error);
}

static int replay_recording(const struct recording *recording, const struct arguments *arguments,
                            struct error *error)
{
    const char *when = flag_value(arguments, "at");
    struct replay replay;
    int status = replay_open(&replay, recording, error);
    replay.other_file = flag_value(arguments, "model");
    if (status == 0)
        status = flag_model_options(arguments, &replay.options, error);
    if (status == 0)
        status = choose_models(&replay, arguments, error);
    if (status == 0 && replay.other_file)
        status = recording_read(recording, refuse_second_model,
                                &(struct model_search){.replay = &replay}, error);
    if (status == 0)
        status = when ? show_moment(arguments, &replay, when, error)
                      : run_and_report(&replay, arguments, error);
    replay_close(&replay);
    return status;
}

static int replay_file(const struct arguments *arguments, struct error *error)
{
    if (flag_value(arguments, "at") &&
        (flag_value(arguments, "model") || flag_value(arguments, "svg")))
        return fail(error, WRONG_USAGE, "--at runs nothing, so it takes no --model or --svg");
    struct recording_file file = {0};
    int status = isa_check(error);
    if (status == 0)
        status = libraries_configure(flag_value(arguments, "onnxruntime"),
                                     flag_value(arguments, "libtorch"), error);
    if (status == 0)
        status = recording_file_open(arguments->operands[0], &file, error);
    if (status == 0)
        status = replay_recording(file.recording, arguments, error);
    recording_file_close(&file);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "FILE [NAME]...",
    .summary = "run a recording again, and compare the answers",
    .details = "It needs no runtime, and exits with 0 only if every answer has the recorded\n"
               "bits. Model options take the place of the recorded ones. A recorded plugin or\n"
               "AOTInductor package is code, and runs only if --backend names its backend.",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = {replay_flags, model_option_specs, library_flags},
    .run = replay_file,
};
