#include "record/file/reader.h"

#include "base/json.h"
#include "base/limits.h"
#include "record/file/mcap.h"
#include "record/file/messages.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_ATTACHMENTS 1000000
#define MAX_ATTACHMENT_NAME_BYTES 128

/* Those of other programs, which a merged file can have, are passed over. */
struct recording_topic {
    bool is_ours;
    struct recorded_model *model;
};

static void copy_text(char *to, size_t size, struct bytes text)
{
    snprintf(to, size, "%.*s", (int)(text.size < size ? text.size : size),
             text.data ? (const char *)text.data : "");
}

static int read_metadata(struct recording *recording, struct in_buffer *record, struct error *error)
{
    if (!bytes_spell(in_counted(record), RECORDING_METADATA))
        return 0;
    struct bytes map = in_counted(record);
    copy_text(recording->isa, sizeof recording->isa, mcap_find(map, "isa"));
    copy_text(recording->version, sizeof recording->version, mcap_find(map, "version"));
    if (!bytes_spell(mcap_find(map, "format"), RECORDING_FORMAT))
        return fail(error, -ENOTSUP,
                    "it has a newer format than this release reads; use Ringside %s or later",
                    recording->version);
    return 0;
}

/* Both topics of a model describe it. */
static int enter_model(struct recording *recording, struct bytes description,
                       struct recorded_model **model, struct error *error)
{
    if (description.size > TEXT_LIMIT)
        return fail(error, -EINVAL, "the description of a model is too long");
    int status = recorded_model_parse(description, model, error);
    if (status < 0)
        return status;
    struct recorded_model *parsed = *model;
    size_t index = 0;
    while (index < recording->model_count && recording->models[index]->number != parsed->number)
        index++;
    if (index == recording->model_count && index < MAX_RECORDED_MODELS) {
        recording->models[recording->model_count++] = parsed;
        return 0;
    }
    *model = index < recording->model_count ? recording->models[index] : NULL;
    bool is_same = *model && json_equal((*model)->description, parsed->description);
    recorded_model_destroy(parsed);
    if (!*model)
        return fail(error, -EINVAL, "it has more than %d models", MAX_RECORDED_MODELS);
    return is_same ? 0 : fail(error, -EINVAL, "two of its models have the same number");
}

static int read_topic(struct recording *recording, struct in_buffer *record, struct error *error)
{
    struct recording_topic *topic = &recording->topics[in_number(record, 2)];
    in_number(record, 2); /* its schema follows from its model */
    struct bytes name = in_counted(record);
    in_counted(record);
    struct bytes description = mcap_find(in_counted(record), RECORDING_MODEL_KEY);
    if (topic->is_ours)
        return 0;
    topic->is_ours = description.data || bytes_spell(name, "/ringside/gaps");
    return description.data ? enter_model(recording, description, &topic->model, error) : 0;
}

static int read_attachment(struct recording *recording, struct in_buffer *record,
                           struct error *error)
{
    char name[MAX_ATTACHMENT_NAME_BYTES];
    in_bytes(record, 2 * sizeof(uint64_t)); /* its times */
    copy_text(name, sizeof name, in_counted(record));
    in_counted(record);
    struct bytes data = in_bytes(record, in_number(record, 8));
    if (json_object_size(recording->attachments) == MAX_ATTACHMENTS)
        return fail(error, -EINVAL, "it has more than %d attachments", MAX_ATTACHMENTS);
    json_t *place = json_pack("[I I]", (json_int_t)(data.data - recording->contents.data),
                              (json_int_t)data.size);
    return json_object_set_new_nocheck(recording->attachments, name, place) < 0 ? fail_memory(error)
                                                                                : 0;
}

static int survey(struct recording *recording, struct error *error)
{
    struct mcap_reader reader = mcap_read(recording->contents);
    struct in_buffer record;
    int opcode;
    while ((opcode = mcap_next(&reader, &record, error)) > 0) {
        int status = opcode == MCAP_METADATA     ? read_metadata(recording, &record, error)
                     : opcode == MCAP_CHANNEL    ? read_topic(recording, &record, error)
                     : opcode == MCAP_ATTACHMENT ? read_attachment(recording, &record, error)
                                                 : 0;
        if (status < 0)
            return status;
        if (record.is_broken)
            return fail(error, -EINVAL, "a record is damaged");
        recording->message_count += opcode == MCAP_MESSAGE;
    }
    recording->is_cut_short = reader.is_cut_short;
    if (opcode == 0 && !*recording->version)
        return fail(error, -EINVAL,
                    reader.is_cut_short ? "it was cut short before its first request"
                                        : "it is an MCAP file, but not a recording of Ringside's");
    return opcode;
}

int recording_open(struct bytes contents, struct recording **recording_out, struct error *error)
{
    if (!mcap_has_magic(contents))
        return fail(error, -EINVAL, "it is not a recording; `ringside record` makes those");
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return fail_memory(error);
    recording->contents = contents;
    recording->topics = calloc(MCAP_MAX_ID + 1, sizeof *recording->topics);
    recording->attachments = json_object();
    int status =
        recording->topics && recording->attachments ? survey(recording, error) : fail_memory(error);
    if (status < 0)
        recording_close(recording);
    else
        *recording_out = recording;
    return status;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    for (size_t i = 0; i < recording->model_count; i++)
        recorded_model_destroy(recording->models[i]);
    json_decref(recording->attachments);
    free(recording->topics);
    free(recording);
}

int recording_read(const struct recording *recording, event_visitor *visit, void *context,
                   struct error *error)
{
    struct mcap_reader reader = mcap_read(recording->contents);
    struct in_buffer record;
    int opcode;
    while ((opcode = mcap_next(&reader, &record, error)) > 0) {
        const struct recording_topic *topic = &recording->topics[in_number(&record, 2)];
        if (opcode != MCAP_MESSAGE || !topic->is_ours)
            continue;
        in_number(&record, 4);
        uint64_t time = in_number(&record, 8);
        in_number(&record, 8);
        struct event event;
        int status = message_decode(in_rest(&record), topic->model, &event, error);
        event.time = (int64_t)(time & INT64_MAX);
        if (status == 0)
            status = visit(context, &event, error);
        if (status < 0)
            return status;
    }
    return opcode;
}

struct bytes recording_attachment(const struct recording *recording, const char *name)
{
    const json_t *place = name ? json_object_get(recording->attachments, name) : NULL;
    if (!place)
        return (struct bytes){0};
    return (struct bytes){recording->contents.data + json_integer_value(json_array_get(place, 0)),
                          (size_t)json_integer_value(json_array_get(place, 1))};
}

int recording_generation(const struct recording *recording, uint32_t model, uint64_t generation,
                         json_t **description, struct error *error)
{
    char name[80];
    snprintf(name, sizeof name, RECORDING_GENERATIONS "%u/%" PRIu64 ".json", model, generation);
    struct bytes text = recording_attachment(recording, name);
    *description = NULL;
    if (text.size > TEXT_LIMIT)
        return fail(error, -EINVAL, "%s is too long", name);
    int status = text.data ? json_parse(text.data, text.size, 0, description, error) : 0;
    return status == -EINVAL ? fail_within(error, status, "%s is damaged", name) : status;
}
