#include "cli/monitor/snapshot.h"

#include "cli/connection.h"
#include "client/connection.h"
#include "shm/clock.h"
#include "shm/segment.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LABEL_TRIES 2000

static int map_page(ringside_client *client, struct segment *mapping, struct error *error)
{
    struct message reply;
    int status = client_call(client, CALL_STATS, &(struct message){0}, &reply, NULL);
    if (status < 0)
        return library_result(status, error);
    uint64_t version = message_number(&reply);
    if (version != STATS_VERSION || reply.fd_count != 1)
        status = fail(error, -EPROTONOSUPPORT,
                      "the runtime's statistics have version %" PRIu64
                      ", and this command reads version %d; use the runtime's own command",
                      version, STATS_VERSION);
    else if ((status = segment_attach(reply.fds[0], sizeof(struct stats_page), false, mapping)) < 0)
        error_set_system(error, status, "cannot map the statistics");
    message_free(&reply);
    return status;
}

static void copy_counters(stats_counter *to, const stats_counter *from, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *to; i++)
        atomic_init(&to[i], stats_read(&from[i]));
}

static int copy_page(struct stats_page *copy, const struct stats_page *page, struct error *error)
{
    for (int tries = 1; !stats_copy_labels(page, &copy->labels); tries++) {
        if (tries == MAX_LABEL_TRIES)
            return fail(error, -EAGAIN, "the runtime has stalled while writing its statistics");
        clock_sleep(MILLISECOND);
    }
    copy->started_ns = page->started_ns;
    copy_counters(&copy->workers->sleeps, &page->workers->sleeps,
                  copy->labels.stream_count * sizeof *page->workers);
    copy_counters(&copy->cells->requests, &page->cells->requests,
                  copy->labels.cell_count * sizeof *page->cells);
    return 0;
}

static void merge_connections(struct stats_labels *labels)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < labels->client_count; i++) {
        uint32_t same = 0;
        while (same < count && (labels->clients[same].pid != labels->clients[i].pid ||
                                labels->clients[same].uid != labels->clients[i].uid))
            same++;
        if (same < count)
            labels->clients[same].channels += labels->clients[i].channels;
        else if (labels->clients[i].pid != getpid() || labels->clients[i].channels)
            labels->clients[count++] = labels->clients[i];
    }
    labels->client_count = count;
}

int snapshot_take(ringside_client *client, struct snapshot **result, struct error *error)
{
    struct snapshot *snapshot = aligned_alloc(_Alignof(struct snapshot), sizeof *snapshot);
    if (!snapshot)
        return fail_memory(error);
    memset(snapshot, 0, sizeof *snapshot);
    struct segment mapping = {0};
    int status = map_page(client, &mapping, error);
    if (status == 0)
        status = copy_page(&snapshot->page, mapping.base, error);
    segment_destroy(&mapping);
    if (status < 0) {
        free(snapshot);
        return status;
    }
    snapshot->taken_ns = clock_now() + client->clock_offset;
    merge_connections(&snapshot->page.labels);
    *result = snapshot;
    return 0;
}
