#include "cli/monitor/totals.h"

#include "base/json.h"
#include "cli/monitor/snapshot.h"
#include "model/report.h"
#include "shm/clock.h"

#include <stdlib.h>

double bucket_limit_seconds(size_t bucket)
{
    return (double)(UINT64_C(1) << (bucket + STATS_FIRST_BUCKET_BITS)) / SECOND;
}

static json_t *report_counter(const stats_counter *counter)
{
    return report_number(stats_read(counter));
}

static json_t *report_histogram(const struct stats_histogram *histogram)
{
    json_t *buckets = json_array();
    for (size_t i = 0; i < STATS_BUCKETS; i++)
        buckets = json_append(buckets, report_counter(&histogram->buckets[i]));
    return json_pack("{sf so}", "sum_seconds", (double)stats_read(&histogram->sum_ns) / SECOND,
                     "buckets", buckets);
}

static json_t *report_traffic(const struct stats_page *page)
{
    const struct stats_labels *labels = &page->labels;
    json_t *list = json_array();
    for (uint32_t i = 0; i < labels->cell_count; i++) {
        if (labels->cells[i].model == STATS_NO_MODEL)
            continue;
        const struct stats_cell *cell = &page->cells[i];
        json_t *entry = json_pack(
            "{so so so so so so so so so so so}", "model",
            json_text(labels->models[labels->cells[i].model].name), "stream",
            json_text(labels->streams[labels->cells[i].stream].name), "requests",
            report_counter(&cell->requests), "errors", report_counter(&cell->errors), "expired",
            report_counter(&cell->expired), "cancelled", report_counter(&cell->cancelled), "late",
            report_counter(&cell->late), "nans", report_counter(&cell->nans), "abandoned",
            report_counter(&cell->abandoned), "queue", report_histogram(&cell->queue), "compute",
            report_histogram(&cell->compute));
        list = json_append(list, entry);
    }
    return list;
}

static json_t *report_model_totals(const struct stats_labels *labels)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < labels->model_count; i++)
        list = json_append(
            list, json_pack("{so so so so so so sf}", "model", json_text(labels->models[i].name),
                            "generation", report_number(labels->models[i].generation),
                            "arena_bytes", report_number(labels->models[i].arena_bytes),
                            "overflows", report_number(labels->models[i].overflows),
                            "refused_updates", report_number(labels->models[i].refused_updates),
                            "process_failures", report_number(labels->models[i].process_failures),
                            "running_seconds", (double)labels->models[i].running_ns / SECOND));
    return list;
}

static json_t *report_shadows(const struct stats_labels *labels)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < labels->model_count; i++) {
        const struct shadow_totals *shadow = &labels->models[i].shadow;
        if (shadow->generation)
            list = json_append(
                list,
                json_pack("{so so so so so sf so}", "model", json_text(labels->models[i].name),
                          "generation", report_number(shadow->generation), "runs",
                          report_number(shadow->runs), "skipped", report_number(shadow->skipped),
                          "failures", report_number(shadow->failures), "run_seconds",
                          (double)shadow->run_ns / SECOND, "largest_difference",
                          json_any_real(shadow->largest_difference)));
    }
    return list;
}

static json_t *report_stream_totals(const struct stats_page *page)
{
    const struct stats_labels *labels = &page->labels;
    json_t *list = json_array();
    for (uint32_t i = 0; i < labels->stream_count; i++)
        list = json_append(list, json_pack("{so si so so so}", "stream",
                                           json_text(labels->streams[i].name), "cpu",
                                           labels->streams[i].cpu, "channels",
                                           report_number(labels->streams[i].channels), "sleeps",
                                           report_counter(&page->workers[i].sleeps), "wakes",
                                           report_counter(&page->workers[i].wakes)));
    return list;
}

static json_t *report_clients(const struct stats_labels *labels)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < labels->client_count; i++)
        list = json_append(list, json_pack("{si so so so}", "pid", labels->clients[i].pid, "uid",
                                           report_number(labels->clients[i].uid), "command",
                                           json_text(labels->clients[i].command), "channels",
                                           report_number(labels->clients[i].channels)));
    return list;
}

static json_t *report_totals(const struct snapshot *snapshot)
{
    const struct stats_page *page = &snapshot->page;
    return json_pack("{sf so so so so so}", "uptime_seconds",
                     (double)(snapshot->taken_ns - page->started_ns) / SECOND, "models",
                     report_model_totals(&page->labels), "streams", report_stream_totals(page),
                     "traffic", report_traffic(page), "clients", report_clients(&page->labels),
                     "shadows", report_shadows(&page->labels));
}

int fetch_totals(ringside_client *client, json_t **totals, struct error *error)
{
    struct snapshot *snapshot;
    int status = snapshot_take(client, &snapshot, error);
    if (status < 0)
        return status;
    *totals = report_totals(snapshot);
    free(snapshot);
    return *totals ? 0 : fail_memory(error);
}
