#include "record/transfers.h"

#include "base/log.h"
#include "base/threads/thread.h"
#include "record/file/writer.h"
#include "record/follower.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_TRANSFERS 16
#define STACK_BYTES ((size_t)256 << 10)

struct transfer {
    struct transfer *next;
    pthread_t thread;
    int socket;
    bool is_last;
    json_t *names;
    struct follower *follower;
    struct recording_writer *writer;
    atomic_bool is_done;
};

static int write_if_wanted(void *context, const struct event *event, struct error *error)
{
    struct transfer *transfer = context;
    bool is_wanted = !event->model || json_array_size(transfer->names) == 0;
    for (size_t i = 0; !is_wanted && i < json_array_size(transfer->names); i++)
        is_wanted =
            !strcmp(json_string_value(json_array_get(transfer->names, i)), event->model->name);
    return is_wanted ? recording_write(transfer->writer, event, error) : 0;
}

static void *run_transfer(void *argument)
{
    struct transfer *transfer = argument;
    struct pollfd end = {.fd = transfer->socket, .events = POLLRDHUP};
    struct error error;
    int status = 0;
    for (bool is_ending = false; status == 0 && !is_ending;) {
        is_ending = transfer->is_last || poll(&end, 1, FOLLOWING_INTERVAL / MILLISECOND) > 0;
        status = follower_poll(transfer->follower, write_if_wanted, transfer, &error);
        if (status == 0)
            status = recording_writer_mind(transfer->writer, &error);
    }
    if (status < 0) {
        log_warning("a recording has ended early: %s", error.message);
        shutdown(transfer->socket, SHUT_RDWR); /* so that the file does not look complete */
    }
    recording_writer_end(transfer->writer, NULL);
    follower_destroy(transfer->follower);
    shutdown(transfer->socket, SHUT_RDWR);
    atomic_store(&transfer->is_done, true);
    return NULL;
}

static void free_transfer(struct transfer *transfer)
{
    close(transfer->socket);
    json_decref(transfer->names);
    free(transfer);
}

/* Returns how many are left. */
static size_t reap(struct transfer **link)
{
    size_t count = 0;
    for (struct transfer *transfer; (transfer = *link);) {
        if (atomic_load(&transfer->is_done)) {
            *link = transfer->next;
            pthread_join(transfer->thread, NULL);
            free_transfer(transfer);
        } else {
            link = &transfer->next;
            count++;
        }
    }
    return count;
}

static int start(struct transfer *transfer, struct recorder *recorder, struct error *error)
{
    int status = follower_create(recorder, transfer->is_last, &transfer->follower, error);
    if (status == 0)
        status =
            recording_writer_create(transfer->socket, &recorder->catalog, &transfer->writer, error);
    if (status == 0 &&
        (status = thread_start(&transfer->thread, STACK_BYTES, run_transfer, transfer)) < 0) {
        error_set_system(error, status, "cannot start a thread for the recording");
        recording_writer_end(transfer->writer, NULL);
    }
    if (status < 0)
        follower_destroy(transfer->follower);
    return status;
}

int transfers_start(struct transfer **transfers, struct recorder *recorder, json_t *names,
                    bool is_last, struct error *error)
{
    if (reap(transfers) >= MAX_TRANSFERS)
        return fail(error, -ENOSPC, "%d recordings are running already", MAX_TRANSFERS);
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return fail_memory(error);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        int code = system_error();
        free(transfer);
        return fail_system(error, code, "cannot create a socket for the recording");
    }
    *transfer = (struct transfer){*transfers, .socket = ends[0], .is_last = is_last,
                                  .names = json_incref(names)};
    int status = start(transfer, recorder, error);
    if (status < 0) {
        close(ends[1]);
        free_transfer(transfer);
        return status;
    }
    *transfers = transfer;
    return ends[1];
}

void transfers_end(struct transfer **transfers, int64_t deadline)
{
    while (reap(transfers) > 0) {
        int how = clock_now() < deadline ? SHUT_RD : SHUT_RDWR;
        for (const struct transfer *transfer = *transfers; transfer; transfer = transfer->next)
            shutdown(transfer->socket, how);
        clock_sleep(MILLISECOND);
    }
}
