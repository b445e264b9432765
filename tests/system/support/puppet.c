#include "puppet.h"

#include "files.h"
#include "models.h"

struct puppet_board *board;

static ringside_channel *holding_channel;
static ringside_request *holding_request;

const char *puppet_model(enum puppet_kind kind, int weight)
{
    struct puppet_file file = {PUPPET_MAGIC, (float)weight, kind};
    return write_file("puppet.model", &file, sizeof file);
}

void use_puppets(void)
{
    if (!board)
        board = map_file(PUPPET_BOARD, sizeof *board);
    runtime.command = PUPPET_COMMAND_PATH;
}

void serve_with_puppet(const char *const *arguments)
{
    use_puppets();
    serve(arguments);
    CHECK_EQUAL(load("puppet", puppet_model(PUPPET_PROMPT, 1), NULL), 1);
}

int64_t puppet_update(const char *model, int weight)
{
    float values[PUPPET_WEIGHTS];
    for (size_t i = 0; i < COUNT(values); i++)
        values[i] = (float)weight;
    ringside_weight weights = {FLOATS("weight", PUPPET_WEIGHTS), values, 0};
    return update_from(model, FROM_MEMORY(&weights, 1), NULL);
}

struct puppet_answer puppet_collect(ringside_request *request)
{
    CHECK_OK(await(request));
    struct puppet_answer answer = *(const struct puppet_answer *)ringside_output(request, 0);
    CHECK_EQUAL(answer.folded, 2 * answer.weight);
    ringside_release(request);
    return answer;
}

void hold_worker(const char *stream)
{
    holding_channel = open_channel("puppet", CHANNEL(.stream = stream));
    board->open[HOLDING_GATE] = false;
    board->started = 0;
    holding_request = SEND(holding_channel, .tag = -1, .gate = HOLDING_GATE);
    EVENTUALLY(board->started == 1);
    board->started = 0;
}

void release_worker(void)
{
    board->open[HOLDING_GATE] = true;
    CHECK_OK(finish(holding_request));
    ringside_close(holding_channel);
}

void check_log(const char *place, const int *tags, size_t count)
{
    check_equal(place, "the number of runs", board->started, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        check_equal(place, text("the tag of run %zu", i), board->log[i], tags[i]);
}
