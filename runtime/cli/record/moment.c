#include "cli/record/moment.h"

#include "base/convert.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "shm/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define VALUES_PER_LINE 8
#define HALF_A_DAY (12 * 3600 * SECOND)

/* Further from every request than this, the time is likely a mistake. */
#define MAX_DISTANCE (60 * SECOND)

struct moment {
    const struct replay *replay;
    int64_t time;
    int64_t first; /* of all requests */
    int64_t last;
    int64_t *nearest; /* for each model: the time of its nearest request; 0 for none */
    json_t *requests;
};

static size_t index_of(const struct moment *moment, const struct event *event)
{
    size_t index = 0;
    while (moment->replay->models[index].recorded != event->model)
        index++;
    return index;
}

static bool is_chosen_request(const struct moment *moment, const struct event *event)
{
    return event->header.kind == EVENT_REQUEST &&
           moment->replay->models[index_of(moment, event)].is_chosen;
}

static int find_span(void *context, const struct event *event, struct error *error)
{
    (void)error;
    struct moment *moment = context;
    if (is_chosen_request(moment, event)) {
        moment->first = moment->first ? moment->first : event->time;
        moment->last = event->time;
    }
    return 0;
}

/* Without a date, it is the first such time that is no more than half a day before the recording.
 */
static int parse_moment(const char *text, int64_t first, int64_t *time, struct error *error)
{
    time_t start = first / SECOND;
    struct tm local;
    localtime_r(&start, &local);
    struct tm dated = local;
    const char *rest = strptime(text, "%Y-%m-%d", &dated);
    bool has_date = rest && (*rest == ' ' || *rest == 'T');
    local = has_date ? dated : local;
    rest = strptime(has_date ? rest + 1 : text, "%H:%M:%S", &local);
    char *end = (char *)rest;
    double fraction = rest && *rest == '.' ? text_to_double(rest, &end) : 0;
    if (!rest || *end || fraction >= 1 || local.tm_year < 70 || local.tm_year > 300)
        return fail(error, WRONG_USAGE,
                    "--at: \"%s\" is not a time such as 10:31:02.5 or \"2026-03-01 10:31:02\"",
                    text);
    for (int days = 0; days < 2; days++) {
        struct tm day = local;
        day.tm_mday += days;
        day.tm_isdst = -1;
        *time = mktime(&day) * SECOND + llround(fraction * SECOND);
        if (has_date || *time >= first - HALF_A_DAY)
            break;
    }
    return 0;
}

static int find_nearest(void *context, const struct event *event, struct error *error)
{
    (void)error;
    struct moment *moment = context;
    if (!is_chosen_request(moment, event))
        return 0;
    int64_t *nearest = &moment->nearest[index_of(moment, event)];
    int64_t distance = llabs(event->time - moment->time);
    if (distance <= MAX_DISTANCE && (!*nearest || distance < llabs(*nearest - moment->time)))
        *nearest = event->time;
    return 0;
}

/* JSON has no number for NaN or infinity, so those are strings. */
static json_t *report_value(const struct named_tensor *tensor, size_t index)
{
    double value = value_as_double(tensor->data, tensor->info.type, index);
    int64_t whole;
    size_t width = ringside_type_size(tensor->info.type);
    if (!type_is_floating(tensor->info.type) &&
        convert_values(&whole, RINGSIDE_INT64, (const char *)tensor->data + index * width,
                       tensor->info.type, 1, NULL) == 0)
        return json_integer(whole);
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "nan"
                                         : value > 0  ? "inf"
                                                      : "-inf");
}

static json_t *report_tensors(const struct named_tensor *tensors, size_t count)
{
    json_t *list = json_array();
    for (const struct named_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const ringside_tensor *info = &tensor->info;
        if (!tensor->data)
            continue;
        json_t *values = json_array();
        for (size_t i = 0; i < info->bytes / ringside_type_size(info->type); i++)
            values = json_append(values, report_value(tensor, i));
        list = json_append(list, json_pack("{so ss so so}", "name", json_text(info->name), "type",
                                           ringside_type_name(info->type), "shape",
                                           json_shape(&info->shape), "values", values));
    }
    return list;
}

static json_t *report_error(const struct event *event)
{
    char text[1024];
    int status = event->header.status;
    if (status == 0)
        return json_null();
    snprintf(text, sizeof text, "%.*s", (int)event->error.size, (const char *)event->error.data);
    return json_text(status == -ETIME       ? "its deadline had passed"
                     : status == -ECANCELED ? "a newer request replaced it"
                                            : text);
}

static int report_nearest(void *context, const struct event *event, struct error *error)
{
    struct moment *moment = context;
    const struct event_header *header = &event->header;
    if (!is_chosen_request(moment, event) ||
        event->time != moment->nearest[index_of(moment, event)])
        return 0;
    json_t *generation;
    int status = recording_generation(moment->replay->recording, header->model, header->generation,
                                      &generation, error);
    if (status < 0)
        return status;
    json_t *request = json_pack(
        "{so sI sI sI sI sI sI sI sO? sO? si so sb so so}", "model", json_text(event->model->name),
        "time_ns", (json_int_t)event->time, "pid", (json_int_t)header->pid, "uid",
        (json_int_t)header->uid, "channel", (json_int_t)header->channel, "key",
        (json_int_t)header->key, "step", (json_int_t)header->step, "generation",
        (json_int_t)header->generation, "digest", json_object_get(generation, "digest"), "source",
        json_object_get(generation, "source"), "status", header->status, "error",
        report_error(event), "left_out", (header->flags & EVENT_LEFT_OUT) != 0, "inputs",
        report_tensors(event->inputs, event->model->input_count), "outputs",
        report_tensors(event->outputs, event->model->output_count));
    json_decref(generation);
    return json_array_append_new(moment->requests, request) < 0 ? fail_memory(error) : 0;
}

static void print_tensors(const json_t *tensors, const char *role)
{
    size_t i;
    const json_t *tensor;
    json_array_foreach (tensors, i, tensor) {
        char *shape = json_print(json_object_get(tensor, "shape"), 0);
        print_line("  %s %s: %s %s", role, member_text(tensor, "name"), member_text(tensor, "type"),
                   shape ? shape : "");
        free(shape);
        const json_t *values = json_object_get(tensor, "values");
        for (size_t at = 0, count = json_array_size(values); at < count; at++) {
            const json_t *value = json_array_get(values, at);
            if (at % VALUES_PER_LINE == 0)
                printf("  %5zu:", at);
            if (json_is_string(value))
                printf(" %11s", json_string_value(value));
            else if (json_is_integer(value))
                printf(" %11lld", json_integer_value(value));
            else
                printf(" %11.6g", json_real_value(value));
            if (at % VALUES_PER_LINE == VALUES_PER_LINE - 1 || at + 1 == count)
                putchar('\n');
        }
    }
}

static int print_requests(const json_t *report, struct error *error)
{
    (void)error;
    size_t i;
    const json_t *request;
    json_array_foreach (json_object_get(report, "requests"), i, request) {
        print_line("model %s at %s", member_text(request, "model"),
                   wall_time_text(member_number(request, "time_ns")).text);
        print_line("  process %lld of user %lld, channel %lld, key %lld, step %lld",
                   member_number(request, "pid"), member_number(request, "uid"),
                   member_number(request, "channel"), member_number(request, "key"),
                   member_number(request, "step"));
        if (*member_text(request, "digest"))
            print_line("  generation %lld from %s, digest %s", member_number(request, "generation"),
                       member_text(request, "source"), member_text(request, "digest"));
        print_tensors(json_object_get(request, "inputs"), "input");
        print_tensors(json_object_get(request, "outputs"), "output");
        if (member_is_true(request, "left_out"))
            print_line("  its tensors were too large for the record-size");
        if (member_number(request, "status"))
            print_line("  failed: %s", member_text(request, "error"));
    }
    return 0;
}

int show_moment(const struct arguments *arguments, const struct replay *replay, const char *when,
                struct error *error)
{
    const struct recording *recording = replay->recording;
    struct moment moment = {replay, .nearest = calloc(recording->model_count + 1, sizeof(int64_t)),
                            .requests = json_array()};
    int status = moment.nearest && moment.requests
                     ? recording_read(recording, find_span, &moment, error)
                     : fail_memory(error);
    if (status == 0 && !moment.first)
        status = fail(error, -ENODATA, "the recording has no requests");
    if (status == 0)
        status = parse_moment(when, moment.first, &moment.time, error);
    if (status == 0)
        status = recording_read(recording, find_nearest, &moment, error);
    if (status == 0)
        status = recording_read(recording, report_nearest, &moment, error);
    if (status == 0 && json_array_size(moment.requests) == 0)
        status = fail(error, -ENODATA, "no request is within a minute of %s; they go from %s to %s",
                      wall_time_text(moment.time).text, wall_time_text(moment.first).text,
                      wall_time_text(moment.last).text);
    if (status == 0)
        status = print_report(arguments, json_pack("{sO}", "requests", moment.requests),
                              print_requests, error);
    json_decref(moment.requests);
    free(moment.nearest);
    return status;
}
