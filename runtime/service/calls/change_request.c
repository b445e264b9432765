#include "service/calls/change_request.h"

#include "service/calls/assignment.h"

#include <inttypes.h>
#include <stdlib.h>

static int set_option(void *options, const char *key, const char *value, struct error *error)
{
    return model_options_set(options, key, value, error);
}

static int read_source(struct message *message, struct sent_source *source, struct error *error)
{
    bool comes_later = message->header.call == CALL_UPDATE_TOGETHER;
    uint64_t origin = message_number(message);
    const char *label = message_text(message);
    if (origin > RINGSIDE_FROM_MEMFD ||
        message->fd_count <= (comes_later ? CHANGE_FD_FILES : CHANGE_FD_SOURCE))
        return fail(error, -EBADMSG, "the request has no source");
    source->origin = (ringside_origin)origin;
    source->label = *label ? label : "memory";
    source->fd = comes_later ? -1 : message->fds[CHANGE_FD_SOURCE];
    source->request = message;
    source->table_position = message->position;
    if (origin != RINGSIDE_FROM_WEIGHTS && origin != RINGSIDE_FROM_MEMFD)
        return 0;
    for (size_t left = message_count(message); left > 0 && !message->broken; left--) {
        message_tensor(message);
        message_number(message);
    }
    return 0;
}

/* A client of release 0.1.0 sends no such list. */
static int read_accepted(struct message *message, struct model_request *request,
                         struct error *error)
{
    size_t count = message_has_more(message) ? message_count(message) : 0;
    if (count == 0)
        return 0;
    request->change.accepted = request->accepted = calloc(count + 1, sizeof *request->accepted);
    if (!request->accepted)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        request->accepted[i] = message_text(message);
    return 0;
}

int model_request_read(struct message *message, size_t index, struct model_request *request,
                       struct error *error)
{
    const struct change_operation *operation = &change_operations[message->header.call];
    struct change *change = &request->change;
    request->name = message_text(message);
    change->flags = message_number(message);
    request->expected = message_number(message);
    change->recording_name = message_text(message);
    change->open_recording = *change->recording_name ? open_callers_recording : NULL;
    change->recording_context = &request->source;
    request->source.files =
        message->fd_count > CHANGE_FD_FILES ? message->fds[CHANGE_FD_FILES] : -1;
    request->source.index = index;
    if (change->flags & ~operation->flags || (change->flags & STATE_FLAGS) == STATE_FLAGS)
        return fail(error, -EINVAL, "the flags %#" PRIx64 " do not go with %s", change->flags,
                    operation->name);
    if (request->expected && !operation->done)
        return fail(error, -EINVAL, "a generation does not go with %s", operation->name);
    int status = read_assignments(message, set_option, &request->options, error);
    if (status == 0 && request->options.count && message->header.call != CALL_LOAD)
        status = fail(error, -EINVAL, "model options go with load, not with %s", operation->name);
    if (status == 0 && operation->has_source)
        status = read_source(message, &request->source, error);
    return status < 0 ? status : read_accepted(message, request, error);
}

void model_request_free(struct model_request *request)
{
    model_options_free(&request->options);
    free(request->accepted);
}

int model_request_expect(struct model_request *request, const struct generation *generation,
                         const char *role, const char *remedy, struct error *error)
{
    if (!generation)
        return fail(error, -ENODATA, "model \"%s\": %s", request->name, remedy);
    if (request->expected && request->expected != generation->number)
        return fail(error, -ESTALE, "model \"%s\": the %s generation is %" PRIu64 ", not %" PRIu64,
                    request->name, role, generation->number, request->expected);
    request->change.number = generation->number;
    return 0;
}
