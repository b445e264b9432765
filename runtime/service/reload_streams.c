#include "service/reload_parts.h"

#include "base/log.h"
#include "service/streams.h"

#include <stdio.h>
#include <string.h>

int reload_try_streams(const struct reload *reload, struct error *error)
{
    for (size_t i = 0; i < reload->fresh.stream_count; i++) {
        const struct stream_settings *stream = &reload->fresh.streams[i];
        if (stream->cpu != ANY_CPU && topology_check_cpu(reload->topology, stream->cpu, error) < 0)
            return fail_within(error, -EINVAL, "stream \"%s\"", stream->name);
    }
    return 0;
}

static ringside_wait_mode wait_mode_of(const struct reload *reload,
                                       const struct stream_settings *stream)
{
    return stream->has_wait ? stream->wait : reload->at_start->wait;
}

static bool runs_as_declared(const struct reload *reload, const struct stream_settings *stream,
                             const json_t *served)
{
    const char *device, *wait;
    int cpu, fifo, background, stopped;
    return json_unpack((json_t *)served, "{ss ss si si sb sb}", "device", &device, "wait", &wait,
                       "cpu", &cpu, "fifo", &fifo, "background", &background, "stopped",
                       &stopped) == 0 &&
           strcmp(device, device_text(stream->device).text) == 0 &&
           strcmp(wait, wait_mode_names[wait_mode_of(reload, stream)]) == 0 &&
           (stream->cpu == ANY_CPU || cpu == stream->cpu) && fifo == stream->fifo &&
           background == stream->background && !stopped;
}

static int create_stream(const struct reload *reload, const struct stream_settings *stream)
{
    char device[32], wait[32], fifo[32], cpu[32];
    snprintf(device, sizeof device, "device=%s", device_text(stream->device).text);
    snprintf(wait, sizeof wait, "wait=%s", wait_mode_names[wait_mode_of(reload, stream)]);
    snprintf(fifo, sizeof fifo, "fifo=%d", stream->fifo);
    snprintf(cpu, sizeof cpu, "cpu=%d", stream->cpu);
    const char *options[] = {device,
                             wait,
                             fifo,
                             stream->background ? "background=on" : "background=off",
                             stream->cpu == ANY_CPU ? NULL : cpu,
                             NULL};
    return ringside_create_stream(reload->client, stream->name, options, NULL);
}

int reload_apply_streams(const struct reload *reload, struct error *error)
{
    for (size_t i = 0; i < reload->fresh.stream_count; i++) {
        const struct stream_settings *stream = &reload->fresh.streams[i];
        const json_t *served = reload_find_served(reload, "streams", stream->name);
        if (served && !runs_as_declared(reload, stream, served))
            log_warning("stream %s differs from its section, which takes a restart", stream->name);
        int status = served ? 0 : create_stream(reload, stream);
        if (status == 0 && stream->is_default && !json_is_true(json_object_get(served, "stopped")))
            status = ringside_set_default_stream(reload->client, stream->name);
        if (status < 0)
            return fail(error, status, "%s", ringside_last_error());
    }
    for (size_t i = 0; i < reload->at_start->stream_count; i++) {
        const char *name = reload->at_start->streams[i].name;
        if (!settings_find_stream(&reload->fresh, name))
            log_warning("stream %s has lost its section, but lasts until a restart", name);
    }
    return 0;
}
