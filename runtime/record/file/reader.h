/* Reads a recording, of which nothing is trusted. One that was cut short is read up to the cut. */
#pragma once

#include "record/event.h"

#define MAX_RECORDED_MODELS 4096

struct recording_topic;

struct recording {
    struct bytes contents; /* the caller's, and they must outlast this */
    char isa[16];
    char version[32];
    bool is_cut_short;
    size_t message_count;
    struct recorded_model *models[MAX_RECORDED_MODELS];
    size_t model_count;
    struct recording_topic *topics; /* by id */
    json_t *attachments;            /* {name: [offset, size]} */
};

/* Looks through it for all but the messages. Fails with -ENOTSUP for a newer format. */
int recording_open(struct bytes contents, struct recording **recording, struct error *error);

/* NULL is allowed. */
void recording_close(struct recording *recording);

/* Visits the events in the order in which they happened, until one fails. */
int recording_read(const struct recording *recording, event_visitor *visit, void *context,
                   struct error *error);

/* Without data if there is none of that name, which can be NULL. */
struct bytes recording_attachment(const struct recording *recording, const char *name);

/* The caller gets its description, or NULL if the recording has none. */
int recording_generation(const struct recording *recording, uint32_t model, uint64_t generation,
                         json_t **description, struct error *error);
