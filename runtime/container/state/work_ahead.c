#include "container/state/work_ahead.h"

#include "base/checked.h"
#include "base/pages.h"

#define NO_KEY UINT32_MAX

static size_t input_bytes(const struct work_ahead *work)
{
    size_t bytes = work->input_count * sizeof(struct run_tensor);
    return (bytes / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT;
}

bool work_ahead_plan(struct work_ahead *work, struct key_store *store,
                     const struct signature *signature, const struct program *program)
{
    *work = (struct work_ahead){.store = store,
                                .first_waiting = NO_KEY,
                                .next_key = NO_KEY,
                                .input_count = signature->inputs.program_count};
    if (program && program->batches_ahead && store->key_count > 1) {
        work->batch_size = store->key_count < MAX_AHEAD_JOBS ? store->key_count : MAX_AHEAD_JOBS;
        work->scratch_bytes = program->ahead_scratch_bytes;
    }
    size_t each, scratch;
    return checked_align(work->scratch_bytes, TENSOR_ALIGNMENT, &work->scratch_bytes) &&
           checked_multiply(work->scratch_bytes, work->batch_size, &scratch) &&
           checked_add(input_bytes(work), store->arranged_bytes, &each) &&
           checked_multiply(each, 1 + work->batch_size, &work->page_bytes) &&
           checked_add(work->page_bytes, scratch, &work->page_bytes);
}

int work_ahead_allocate(struct work_ahead *work, int node, struct error *error)
{
    int status = pages_allocate(work->page_bytes, node, &work->pages, error);
    char *next = work->pages;
    for (size_t i = 0; status == 0 && i <= work->batch_size; i++) {
        struct key_job *each = &work->jobs[i];
        each->job.inputs = (struct run_tensor *)next;
        key_store_describe_inputs(work->store, each->job.inputs);
        each->arranged = next += input_bytes(work);
        next += work->store->arranged_bytes;
        if (i > 0) {
            each->job.scratch = next;
            next += work->scratch_bytes;
        }
    }
    return status;
}

void work_ahead_destroy(struct work_ahead *work)
{
    pages_free(work->pages, work->page_bytes);
}

static uint32_t index_of(const struct work_ahead *work, const struct key *key)
{
    return (uint32_t)(key - work->store->keys);
}

static void end_job(struct work_ahead *work, struct key_job *job)
{
    if (!job->key)
        return;
    job->key->lag = job->job.lag;
    job->key->job = 0;
    job->key = NULL;
    if (job != work->jobs && --work->batch_count == 0)
        work->has_batch_begun = false;
}

static void restart_forecast(struct work_ahead *work, uint32_t last)
{
    work->forecast = last;
    work->forecasts_left = work->store->key_count;
}

static void expect_next_key(struct work_ahead *work)
{
    work->next_key =
        work->keeps_turns ? work->store->keys[work->last_advanced].successor - 1 : NO_KEY;
}

void work_ahead_start_over(struct work_ahead *work)
{
    for (size_t i = 0; i <= work->batch_size; i++)
        end_job(work, &work->jobs[i]);
    expect_next_key(work);
    restart_forecast(work, work->last_advanced);
    work->sweep = 0;
}

void work_ahead_forget(struct work_ahead *work)
{
    work->first_waiting = NO_KEY;
    work->keeps_turns = false;
    work_ahead_start_over(work);
}

static void abandon_job(struct work_ahead *work, const struct key *key)
{
    if (key->job)
        end_job(work, &work->jobs[key->job - 1]);
}

void work_ahead_discard(struct work_ahead *work, struct key *key)
{
    key->ahead_for = 0;
    abandon_job(work, key);
}

static void put_in_queue(struct work_ahead *work, struct key *key)
{
    abandon_job(work, key);
    if (key->waiting)
        return;
    key->waiting = true;
    key->next_waiting = NO_KEY;
    if (work->first_waiting == NO_KEY)
        work->first_waiting = index_of(work, key);
    else
        work->store->keys[work->last_waiting].next_waiting = index_of(work, key);
    work->last_waiting = index_of(work, key);
}

void work_ahead_note_change(struct work_ahead *work, struct key *key)
{
    key->ahead_for = 0;
    put_in_queue(work, key);
}

void work_ahead_note_turn(struct work_ahead *work, struct key *key)
{
    uint32_t index = index_of(work, key);
    struct key *last = &work->store->keys[work->last_advanced];
    work->keeps_turns = last->successor == index + 1 && key->successor;
    if (key != last)
        last->successor = index + 1;
    work->last_advanced = index;
    expect_next_key(work);
    put_in_queue(work, key);
    key->lag.rows += key->lag.rows < UINT32_MAX;
}

/* A replacement can need more than the channel set aside; then each run does all of its work. */
static bool keys_can_hold(const struct work_ahead *work, const struct runner *runner)
{
    size_t needed = runner->program->ahead_bytes;
    return needed > 0 && needed <= work->store->ahead_bytes;
}

static bool can_batch(const struct work_ahead *work, const struct program *program)
{
    return work->batch_size && program->batches_ahead &&
           program->ahead_scratch_bytes <= work->scratch_bytes;
}

static void *ahead_memory(const struct work_ahead *work, const struct runner *runner,
                          const struct key *key)
{
    const struct key_store *store = work->store;
    return keys_can_hold(work, runner) ? store->aheads + index_of(work, key) * store->ahead_bytes
                                       : runner->instance->ahead;
}

static void begin_job(struct work_ahead *work, const struct runner *runner, struct key *key,
                      struct key_job *job)
{
    if (job->key)
        put_in_queue(work, job->key);
    job->key = key;
    key->job = (uint8_t)(job - work->jobs + 1);
    if (key->ahead_for != runner->generation)
        key->lag = AHEAD_FROM_NOTHING;
    key->ahead_for = keys_can_hold(work, runner) ? runner->generation : 0;
    key_point_inputs(work->store, key, job->arranged, job->job.inputs);
    job->job = (struct ahead_job){job->job.inputs, ahead_memory(work, runner, key),
                                  job->job.scratch, key->lag, .status = RUN_PENDING};
    work->batch_count += job != work->jobs;
}

/* A key whose job has failed stays out of date, so that a request meets the failure again. */
static void run_jobs(struct work_ahead *work, const struct runner *runner, struct key_job *first,
                     size_t count, bool at_once)
{
    struct pooled_instance *instance = runner->instance;
    if (first == work->jobs) {
        if (work->instance != instance || work->ticket != instance->ahead_ticket)
            first->job.step = first->job.piece = 0;
        work->instance = instance;
        work->ticket = ++instance->ahead_ticket;
    }
    struct ahead_job *jobs[MAX_AHEAD_JOBS];
    size_t live = 0;
    for (struct key_job *job = first; job < first + count; job++)
        if (job->key)
            jobs[live++] = &job->job;
    runner->backend->work_ahead(runner->executable, instance->instance, jobs, live, at_once);
    for (struct key_job *job = first; job < first + count; job++)
        if (job->job.status != RUN_PENDING)
            end_job(work, job);
}

/* A key in the batch goes on from where that has got to. */
static struct key_job *job_for(struct work_ahead *work, const struct runner *runner,
                               struct key *key)
{
    if (!key->job)
        begin_job(work, runner, key, work->jobs);
    return &work->jobs[key->job - 1];
}

int work_ahead_finish(struct work_ahead *work, const struct runner *runner, struct key *key,
                      struct run *run)
{
    run->ahead = ahead_memory(work, runner, key);
    if (runner->program->ahead_bytes == 0 || key_has_work_ahead(key, runner))
        return 0;
    /* The requests have overtaken the work, so what is needed soonest lies after this key. */
    if (work->store->key_count > 1)
        restart_forecast(work, index_of(work, key));
    struct key_job *job = job_for(work, runner, key);
    job->job.error = run->error;
    run_jobs(work, runner, job, 1, true);
    return job->job.status;
}

/* Makes the key ready for its job, and says whether it needs one. */
static bool is_out_of_date(const struct work_ahead *work, const struct runner *runner,
                           struct key *key)
{
    key_catch_up(work->store, key, runner);
    key_roll(work->store, key);
    return keys_can_hold(work, runner) && !key_has_work_ahead(key, runner);
}

static struct key *take_forecast(struct work_ahead *work)
{
    uint32_t successor = work->forecasts_left ? work->store->keys[work->forecast].successor : 0;
    if (successor == 0) {
        work->forecasts_left = 0;
        return NULL;
    }
    work->forecasts_left--;
    work->forecast = successor - 1;
    return &work->store->keys[work->forecast];
}

static struct key *take_waiting(struct work_ahead *work)
{
    if (work->first_waiting == NO_KEY)
        return NULL;
    struct key *key = &work->store->keys[work->first_waiting];
    key->waiting = false;
    work->first_waiting = key->next_waiting;
    return key;
}

/* Where keys take turns, those that have just had theirs are the last to be needed. */
static struct key *take_key(struct work_ahead *work, const struct runner *runner)
{
    if (!keys_can_hold(work, runner))
        return take_waiting(work);
    struct key *key = work->keeps_turns ? take_forecast(work) : NULL;
    if (key || (key = take_waiting(work)) || (key = take_forecast(work)))
        return key;
    return work->sweep < work->store->key_count ? &work->store->keys[work->sweep++] : NULL;
}

/* NULL if what is under way has to be finished first. */
static struct key_job *free_job(struct work_ahead *work, const struct runner *runner)
{
    if (work->jobs[0].key || work->has_batch_begun)
        return NULL;
    if (!can_batch(work, runner->program))
        return work->jobs;
    for (size_t i = 1; i <= work->batch_size; i++)
        if (!work->jobs[i].key)
            return &work->jobs[i];
    return NULL;
}

/* It goes alone, since a batch takes longer to get any one key done. */
static void work_for_next_key(struct work_ahead *work, const struct runner *runner)
{
    struct key *key = &work->store->keys[work->next_key];
    if (is_out_of_date(work, runner, key))
        run_jobs(work, runner, job_for(work, runner, key), 1, false);
    if (!key->job)
        work->next_key = NO_KEY;
}

bool work_ahead_do_slice(struct work_ahead *work, const struct runner *runner)
{
    if (work->next_key != NO_KEY) {
        work_for_next_key(work, runner);
        return true;
    }
    struct key_job *job = free_job(work, runner);
    struct key *key = job ? take_key(work, runner) : NULL;
    if (key) {
        if (!key->job && is_out_of_date(work, runner, key))
            begin_job(work, runner, key, job);
    } else if (work->jobs[0].key) {
        run_jobs(work, runner, work->jobs, 1, false);
    } else if (work->batch_count) {
        work->has_batch_begun = true;
        run_jobs(work, runner, work->jobs + 1, work->batch_size, false);
    } else {
        return false;
    }
    return true;
}
