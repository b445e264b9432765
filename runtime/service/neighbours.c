#include "service/neighbours.h"

#include "base/json.h"
#include "base/log.h"
#include "service/streams.h"
#include "shm/clock.h"

static int64_t run_time(const struct served_model *model)
{
    struct generation_set generations = container_generations(model->container);
    int64_t run_ns = generations.active ? atomic_load(&generations.active->run_ns) : 0;
    generation_set_release(&generations);
    return run_ns;
}

/* Two slow models of about the same time are no news. */
static bool delays(int64_t slow, int64_t fast)
{
    return slow > SLOW_RUN && fast > 0 && (fast <= SLOW_RUN || fast < slow / 2);
}

/* Each stream once: its home, where channels go unless they name another, and those that have one.
 */
static size_t find_streams(struct service *service, const struct served_model *model,
                           size_t streams[MAX_STREAMS])
{
    bool is_listed[MAX_STREAMS] = {0};
    size_t count = 0;
    const struct stream_entry *home = streams_home(service, model);
    if (home)
        is_listed[streams[count++] = home->index] = true;
    const struct open_channel *open;
    LIST_FOREACH (open, &model->channels, of_model)
        if (!is_listed[open->stream->index])
            is_listed[streams[count++] = open->stream->index] = true;
    return count;
}

void neighbours_survey(struct service *service, struct neighbours *neighbours)
{
    *neighbours = (struct neighbours){.service = service};
    const struct served_model *model;
    TAILQ_FOREACH (model, &service->models, link) {
        struct neighbour own = {model, model->container ? run_time(model) : 0};
        size_t streams[MAX_STREAMS];
        size_t count = own.run_ns > 0 ? find_streams(service, model, streams) : 0;
        for (size_t i = 0; i < count; i++) {
            struct neighbour *slowest = &neighbours->slowest[streams[i]];
            struct neighbour *fastest = &neighbours->fastest[streams[i]];
            if (own.run_ns > slowest->run_ns)
                *slowest = own;
            if (!fastest->model || own.run_ns < fastest->run_ns)
                *fastest = own;
        }
    }
}

static json_t *warn_of_delay(const struct neighbours *neighbours, size_t stream,
                             struct neighbour slow, json_t *warnings)
{
    struct error text;
    error_set(&text,
              "model \"%s\" takes %.1f ms and shares stream \"%s\" with the faster \"%s\"; every "
              "model there has to wait for its runs, so give it another --stream",
              slow.model->name, (double)slow.run_ns / MILLISECOND,
              neighbours->service->streams[stream].settings.name,
              neighbours->fastest[stream].model->name);
    return json_append(warnings, json_text(text.message));
}

static json_t *warn_of_missing_stream(struct service *service, const struct served_model *model,
                                      json_t *warnings)
{
    struct generation_set generations = container_generations(model->container);
    const char *name =
        generations.active ? model_option(&generations.active->model->options, "stream", 0) : NULL;
    struct stream_entry *entry;
    if (name && streams_find(service, name, &entry, NULL) < 0) {
        struct error text;
        error_set(&text, "model \"%s\" uses the default stream until there is a stream \"%s\"",
                  model->name, name);
        warnings = json_append(warnings, json_text(text.message));
    }
    generation_set_release(&generations);
    return warnings;
}

/* With `only_news`, a sentence that does not name the model is left out. */
static json_t *warn(const struct neighbours *neighbours, const struct served_model *model,
                    bool only_news)
{
    json_t *warnings = warn_of_missing_stream(neighbours->service, model, json_array());
    struct neighbour own = {model, run_time(model)};
    size_t streams[MAX_STREAMS];
    size_t count = find_streams(neighbours->service, model, streams);
    for (size_t i = 0; i < count; i++) {
        if (neighbours->service->streams[streams[i]].sorts_by_pace)
            continue;
        struct neighbour slowest = neighbours->slowest[streams[i]];
        struct neighbour fastest = neighbours->fastest[streams[i]];
        if (delays(own.run_ns, fastest.run_ns))
            warnings = warn_of_delay(neighbours, streams[i], own, warnings);
        else if (delays(slowest.run_ns, own.run_ns) && fastest.model &&
                 (fastest.model == model || !only_news))
            warnings = warn_of_delay(neighbours, streams[i], slowest, warnings);
    }
    return warnings;
}

json_t *neighbours_warnings(const struct neighbours *neighbours, const struct served_model *model)
{
    return warn(neighbours, model, false);
}

void neighbours_log(struct service *service, const struct served_model *model)
{
    struct neighbours neighbours;
    neighbours_survey(service, &neighbours);
    json_t *warnings = warn(&neighbours, model, true);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        log_warning("%s", json_string_value(json_array_get(warnings, i)));
    json_decref(warnings);
}
