/* The work ahead. Its steps are static, so one frame serves every key: each step is pointed at a
 * key's memory just before it runs. A job makes a pass over the steps for each row that it lags by,
 * up to what the schedule keeps. */
#include "backends/native/program.h"
#include "engine/ops/batch.h"

#include <assert.h>
#include <math.h>

_Static_assert(MAX_AHEAD_JOBS <= MATRIX_MAX_BATCH, "a batch is one call of the kernel");

/* The jobs that are furthest behind. Taking those first keeps a batch together. */
struct laggards {
    struct op_batch batch;
    struct ahead_job *jobs[MAX_AHEAD_JOBS];
    struct step *step;
};

static char *job_memory(const struct machine *machine, const struct ahead_job *job, uint32_t index)
{
    const struct storage *storage = &machine->schedule->storages[index];
    if (storage->kind == STORAGE_INPUT)
        return job->inputs[storage->index].data;
    if (storage->kind == STORAGE_AHEAD)
        return (char *)job->ahead + storage->index;
    if (storage->kind != STORAGE_ARENA || !storage->is_ahead)
        return NULL;
    char *own = machine->rooms[index].data;
    bool is_moved = job->scratch && storage->bytes;
    return is_moved ? (char *)job->scratch + (own - machine->ahead_arena) : own;
}

static void point_tensor(struct frame *frame, const struct ahead_job *job,
                         const struct tensor *tensor)
{
    if (!tensor)
        return;
    size_t index = (size_t)(tensor - frame->tensors);
    const struct scheduled_tensor *scheduled = &frame->machine->schedule->tensors[index];
    char *memory = job_memory(frame->machine, job, scheduled->storage);
    if (memory)
        frame->tensors[index].data = memory + scheduled->offset;
}

static const struct op_call *call_for_job(const struct op_batch *batch, size_t key)
{
    const struct laggards *laggards = (const struct laggards *)batch;
    const struct ahead_job *job = laggards->jobs[key];
    struct step *step = laggards->step;
    for (size_t i = 0; i < step->call.input_count; i++)
        point_tensor(step->frame, job, step->call.inputs[i]);
    for (size_t i = 0; i < step->call.output_count; i++)
        point_tensor(step->frame, job, step->call.outputs[i]);
    if (step->scheduled->scratch != NO_INDEX)
        step->call.scratch = job_memory(step->frame->machine, job, step->scheduled->scratch);
    return &step->call;
}

static bool is_in_same_step(const struct ahead_job *job, const struct ahead_job *other)
{
    return job->lag.rows == other->lag.rows && job->step == other->step;
}

static bool is_behind(const struct ahead_job *job, const struct ahead_job *other)
{
    if (job->lag.rows != other->lag.rows)
        return job->lag.rows > other->lag.rows;
    return job->step != other->step ? job->step < other->step : job->piece < other->piece;
}

/* False if every job is over. */
static bool find_laggards(struct laggards *laggards, struct ahead_job *const *jobs, size_t count)
{
    const struct ahead_job *last = NULL;
    for (size_t i = 0; i < count; i++)
        if (jobs[i]->status == RUN_PENDING && (!last || is_behind(jobs[i], last)))
            last = jobs[i];
    if (!last)
        return false;
    struct op_batch *batch = &laggards->batch;
    batch->count = 0;
    batch->piece = last->piece;
    batch->limit = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        if (jobs[i]->status != RUN_PENDING || !is_in_same_step(jobs[i], last))
            continue;
        if (jobs[i]->piece == last->piece)
            laggards->jobs[batch->count++] = jobs[i];
        else if (jobs[i]->piece < batch->limit)
            batch->limit = jobs[i]->piece;
    }
    return true;
}

static bool goes_in_pieces(const struct laggards *laggards)
{
    const struct op_batch *batch = &laggards->batch;
    return laggards->step->resume && (batch->count > 1 || batch->piece > 0 ||
                                      laggards->step->scheduled->effort > batch->effort);
}

static void run_pieces(struct laggards *laggards)
{
    bool is_done = laggards->step->resume(&laggards->batch);
    for (size_t i = 0; i < laggards->batch.count; i++) {
        laggards->jobs[i]->piece = is_done ? 0 : laggards->batch.piece;
        laggards->jobs[i]->step += is_done;
    }
}

static void run_whole_step(struct laggards *laggards)
{
    const struct step *step = laggards->step;
    struct ahead_job *job = laggards->jobs[0];
    if (!batch_spend(&laggards->batch, step->scheduled->effort))
        return;
    /* What stands in for a kernel knows only the instance's own arena. */
    op_run *run = job->scratch ? step->kernel : step->run;
    int status = run ? run(call_for_job(&laggards->batch, 0)) : 0;
    job->step++;
    if (step->scheduled->keeps_rows)
        job->lag.steps = (uint32_t)job->step;
    if (status < 0)
        job->status = fail(job->error, step_failed(step, status), "%s", step->call.error->message);
}

/* Moves a job on to the next step that it has to run. */
static void skip_idle_steps(const struct body *body, struct ahead_job *job)
{
    while (job->status == RUN_PENDING) {
        if (body->first + job->step == body->end) {
            job->lag = (struct ahead_lag){job->lag.rows - 1, 0};
            job->step = 0;
            job->status = job->lag.rows ? RUN_PENDING : 0;
            continue;
        }
        const struct scheduled_node *next = body->first[job->step].scheduled;
        if (next->passes >= job->lag.rows && !(next->keeps_rows && job->step < job->lag.steps))
            return;
        job->step++;
    }
}

void native_work_ahead(const struct executable *executable, struct instance *instance,
                       struct ahead_job *const *jobs, size_t count, bool at_once)
{
    assert(count <= MAX_AHEAD_JOBS);
    struct machine *machine = (struct machine *)instance;
    const struct body *body = &machine->frame->bodies[BLOCK_AHEAD];
    native_bind_constants(machine->frame, executable);
    for (size_t i = 0; i < count; i++) {
        assert(jobs[i]->lag.rows > 0);
        if (jobs[i]->lag.rows > machine->schedule->ahead_passes)
            jobs[i]->lag = (struct ahead_lag){machine->schedule->ahead_passes, 0};
        skip_idle_steps(body, jobs[i]);
    }
    struct laggards laggards = {
        .batch = {.effort = at_once ? INFINITY : SLICE_EFFORT, .call = call_for_job}};
    while (laggards.batch.effort > 0 && find_laggards(&laggards, jobs, count)) {
        laggards.step = body->first + laggards.jobs[0]->step;
        machine->passes_left = laggards.jobs[0]->lag.rows - 1;
        if (goes_in_pieces(&laggards))
            run_pieces(&laggards);
        else
            run_whole_step(&laggards);
        for (size_t i = 0; i < laggards.batch.count; i++)
            skip_idle_steps(body, laggards.jobs[i]);
    }
}
