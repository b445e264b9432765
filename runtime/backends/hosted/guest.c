#include "backends/hosted/guest.h"

#include "backends/aoti/aoti.h"
#include "backends/hosted/description.h"
#include "backends/hosted/trial_call.h"
#include "backends/onnxruntime/onnxruntime.h"
#include "backends/plugin/plugin.h"
#include "base/fpmode.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/threads/thread.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define STACK_BYTES (8 * MIB)
#define MAX_SPARE_HEAP_BYTES (8 * MIB)

struct mapped_file {
    struct mapped_file *next;
    struct segment segment;
    size_t size;
    char name[];
};

struct guest_call {
    struct guest *guest;
    int socket;
    struct mapped_file *files;
};

static int map_file(struct guest_call *call, const char *name, struct message *message,
                    struct bytes *contents, struct error *error)
{
    size_t name_size = strlen(name) + 1;
    struct mapped_file *file = calloc(1, sizeof *file + name_size);
    if (!file)
        return fail_memory(error);
    memcpy(file->name, name, name_size);
    file->next = call->files;
    call->files = file;
    file->size = message_number(message);
    int status =
        file->size ? segment_attach(message->fds[0], file->size, false, &file->segment) : 0;
    *contents = (struct bytes){file->segment.base, file->size};
    return status < 0 ? fail_system(error, status, "cannot map the model") : 0;
}

static int ask_for_external(void *context, const char *name, struct bytes *contents,
                            struct error *error)
{
    struct guest_call *call = context;
    for (const struct mapped_file *file = call->files; file; file = file->next) {
        *contents = (struct bytes){file->segment.base, file->size};
        if (*name && strcmp(file->name, name) == 0)
            return 0;
    }
    if (!*name)
        return fail(error, -EINVAL, "its external data has no name");
    struct message message = {.header.call = CHILD_EXTERNAL};
    message_put_text(&message, name);
    int status = message_send_by(call->socket, &message, NEVER);
    message_free(&message);
    if (status == 0)
        status = message_receive_by(call->socket, CHILD_MAX_MESSAGE_BYTES, &message, NEVER);
    if (status < 0)
        return fail_system(error, status, "cannot ask for \"%s\"", name);
    status = message.header.status < 0
                 ? fail(error, message.header.status, "%s", message_text(&message))
                 : map_file(call, name, &message, contents, error);
    message_free(&message);
    return status;
}

static const struct backend *backend_named(const char *name)
{
    if (strcmp(name, plugin_backend.name) == 0)
        return &plugin_backend;
    return strcmp(name, aoti_backend.name) == 0 ? &aoti_backend : &onnxruntime_backend;
}

static int load(struct guest_call *call, struct message *request, struct message *reply,
                struct error *error)
{
    struct backend_choice choice = {.preferred = backend_named(message_text(request))};
    bool describes = message_number(request);
    struct model_options options = {0};
    int status = 0;
    for (size_t left = message_count(request); left > 0 && status == 0; left--) {
        const char *key = message_text(request);
        status = model_options_set(&options, key, message_text(request), error);
    }
    struct model_source source = {.external = ask_for_external, .context = call};
    if (status == 0)
        status = map_file(call, "", request, &source.contents, error);
    if (status == 0)
        status = generation_load(&choice, &source, &options,
                                 &(struct blob_home){SEGMENT_PRIVATE, .node = ANY_NODE},
                                 &call->guest->generation, error);
    model_options_free(&options);
    if (status < 0 || !describes)
        return status;
    const struct generation *generation = call->guest->generation;
    message_put_number(reply, compiled_model_usage(generation->model).arena_bytes);
    description_put(reply, generation->model->program);
    return weights_put(reply, generation->model->program, generation->constants, error);
}

/* Libraries allocate their tensors for each request, and would fault in again whatever the
 * allocator gave back. What loading has left behind goes back first. */
static void keep_freed_memory(void)
{
#ifdef M_MMAP_MAX
    malloc_trim(0);
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

/* As the heap fragments, a later run can need more of it than warming did. So as much again as that
 * has added is faulted in, and left free. */
static void leave_spare_heap(const char *top_before)
{
    size_t grown = MIN((size_t)((const char *)sbrk(0) - top_before), MAX_SPARE_HEAP_BYTES);
    void *spare;
    if (grown && memory_allocate(2 * grown, &spare, NULL) == 0)
        memory_free(spare, 2 * grown);
}

static int fold(struct generation *generation, const struct message *request, struct error *error)
{
    int status =
        weights_read(request->fds[0], generation->model->program, generation->constants, error);
    if (status == 0)
        status = generation_fold(generation, error);
    keep_freed_memory();
    return status;
}

static int warm(struct guest *guest, struct error *error)
{
    struct publication *publication = NULL;
    const char *top = sbrk(0);
    int status = container_create(guest->generation->model, (struct stream_binding){0, ANY_NODE},
                                  &guest->reclaimer, &guest->container, error);
    if (status == 0)
        status = container_prepare(guest->container, guest->generation, false, &publication, error);
    if (status == 0)
        leave_spare_heap(top);
    atomic_store(&guest->prepared, publication);
    return status;
}

static int obey(struct guest_call *call, struct message *request, struct message *reply,
                struct error *error)
{
    switch (request->header.call) {
    case CHILD_LOAD:
        return load(call, request, reply, error);
    case CHILD_FOLD:
        return fold(call->guest->generation, request, error);
    case CHILD_WARM:
        return warm(call->guest, error);
    default:
        return trial_call_answer(call->guest->generation, request, reply, error);
    }
}

static void *answer(void *argument)
{
    struct guest_call *call = argument;
    pthread_detach(pthread_self());
    fp_mode_flush_denormals();
    struct message request;
    struct message reply = {0};
    struct error error;
    int status = message_receive(call->socket, CHILD_MAX_MESSAGE_BYTES, &request);
    status = status < 0 ? fail_system(&error, status, "the model's process cannot take a call")
                        : obey(call, &request, &reply, &error);
    if (status == 0 && message_send_by(call->socket, &reply, NEVER) < 0)
        status = fail_memory(&error);
    if (status < 0)
        message_refuse(call->socket, &request.header, status, error.message);
    message_free(&request);
    message_free(&reply);
    for (struct mapped_file *file = call->files, *next; file; file = next) {
        next = file->next;
        segment_destroy(&file->segment);
        free(file);
    }
    close(call->socket);
    free(call);
    return NULL;
}

void guest_answer(struct guest *guest, int socket)
{
    struct guest_call *call = malloc(sizeof *call);
    if (call)
        *call = (struct guest_call){guest, socket, NULL};
    pthread_t thread;
    if (call && thread_start(&thread, STACK_BYTES, answer, call) == 0)
        return;
    message_refuse(socket, &(struct message_header){0}, -ENOMEM,
                   "the model's process is out of memory or threads");
    close(socket);
    free(call);
}
