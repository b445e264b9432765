#include "service/children/loans.h"

#include "base/log.h"
#include "base/pages.h"
#include "sched/adoption.h"
#include "sched/request.h"
#include "service/calls/terms.h"
#include "service/children/children.h"
#include "service/children/seating.h"
#include "service/statistics.h"
#include "shm/bell.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define RETRY_INTERVAL (20 * MILLISECOND)
#define COUNT_INTERVAL SECOND

/* For a child that is about to end, or to finish a stopped stream's requests. */
#define SHORT_WAIT MILLISECOND

/* The publication that the channel's next request needs, with a hold, if a child runs that. */
static struct publication *find_hosted(const struct channel *channel, struct epoch_span *epochs)
{
    uint64_t held = atomic_load(&channel->ring.header->held_epoch);
    struct publication *publication =
        container_hold_in_epoch(channel->container, channel->binding, held, &epochs->end);
    if (!publication)
        return NULL;
    epochs->first = publication->epoch;
    if (publication->is_hosted)
        return publication;
    hold_drop(&publication->reclaimable);
    return NULL;
}

bool loan_is_needed(const struct open_channel *open)
{
    struct publication *publication = find_hosted(open->channel, &(struct epoch_span){0});
    if (publication)
        hold_drop(&publication->reclaimable);
    return publication != NULL;
}

bool loan_begin(struct service *service, struct open_channel *open)
{
    /* The control loop records the requests that it fails, such as the one that crashed a child. */
    struct tapes *tapes;
    if (recorder_tapes(service->recorder, &service->children, ANY_NODE, &tapes, NULL) < 0)
        return false;
    struct channel_loan *loan = aligned_alloc(_Alignof(struct channel_loan), sizeof *loan);
    if (!loan)
        return false;
    tap_attach(open->channel, tapes);
    *loan = (struct channel_loan){open, open->channel, open->model, .child = NULL};
    hold_add(&open->channel->reclaimable);
    open->channel->is_lent = true;
    open->loan = loan;
    LIST_INSERT_HEAD(&service->children.loans, loan, link);
    service->children.wants_review = true;
    return true;
}

void loan_abandon(struct service *service, struct open_channel *open)
{
    open->loan->open = NULL;
    open->loan = NULL;
    service->children.wants_review = true;
}

static void add_news(stats_counter *total, const stats_counter *counter, stats_counter *counted)
{
    uint64_t value = stats_read(counter);
    if (value > stats_read(counted)) {
        atomic_fetch_add(total, value - stats_read(counted));
        atomic_store(counted, value);
    }
}

static void count(struct channel_loan *loan)
{
    const struct stats_cell *cell = &loan_page(loan)->stats;
    uint64_t nans = stats_read(&loan->counted.nans);
    struct stats_cell unused = {0};
    struct stats_cell *totals = loan->channel->stats ? loan->channel->stats : &unused;
    for (size_t at = 0; at < offsetof(struct stats_cell, abandoned); at += sizeof(stats_counter))
        add_news((void *)((char *)totals + at), (const void *)((const char *)cell + at),
                 (void *)((char *)&loan->counted + at));
    atomic_fetch_add(&loan->channel->container->unlogged_nans,
                     stats_read(&loan->counted.nans) - nans);
    if (!loan->worker_totals)
        return;
    const struct stats_worker *worker = &loan_page(loan)->worker;
    add_news(&loan->worker_totals->sleeps, &worker->sleeps, &loan->counted_worker.sleeps);
    add_news(&loan->worker_totals->wakes, &worker->wakes, &loan->counted_worker.wakes);
}

void loans_count(struct service *service)
{
    struct channel_loan *loan;
    LIST_FOREACH (loan, &service->children.loans, link)
        if (loan_page(loan))
            count(loan);
}

/* A child runs one generation only, so this copy still knows which resets the states have had. */
static bool resume(struct channel_loan *loan)
{
    struct channel *channel = loan->channel;
    struct keyed_state *state = channel->session.state;
    uint64_t seen_serial = state ? state->seen_serial : 0;
    struct error error;
    loan->is_damaged = channel_resume(channel, &error) < 0;
    if (state)
        state->seen_serial = seen_serial;
    if (loan->is_damaged && loan->open) {
        log_warning("model %s: closing a channel of process %d: %s", loan->model->name,
                    loan->open->client->peer.pid, error.message);
        channel_refuse(channel, -ESTALE);
        shutdown(channel->ring.bell, SHUT_RDWR);
    }
    return !loan->is_damaged;
}

static void fail_requests(struct channel *channel, size_t count, const char *text)
{
    for (; count > 0 && channel_has_request(channel); count--)
        channel_fail_request(channel, text);
    bell_fence(); /* twin in the client's park */
    if (park_needs_bell(&channel->ring.header->client_park, &channel->ring.client_park_rung))
        bell_ring(channel->ring.bell);
}

static void fail_waiting_requests(struct channel_loan *loan, const char *text, int64_t now)
{
    fail_requests(loan->channel, loan->channel->ring.layout.slot_count, text);
    loan->not_before = now + RETRY_INTERVAL;
}

/* The child has returned the channel, or has ended. */
static void take_back(struct channel_loan *loan, int64_t now)
{
    const struct loan_page *page = loan_page(loan);
    struct channel *channel = loan->channel;
    count(loan);
    if (channel->tap)
        channel->tap->header.sequence = atomic_load(&page->recorded);
    atomic_store(&channel->entry.pace.is_slow, atomic_load(&page->is_slow));
    if (resume(loan)) {
        uint64_t answered = channel->ring.awaited - !channel->ring.latest_only;
        struct error error;
        if (*page->problem) {
            error_set(&error, "the model's process cannot serve the channel: %.*s",
                      LOAN_PROBLEM_BYTES, page->problem);
            fail_waiting_requests(loan, error.message, now);
        } else if (loan->child->has_ended && atomic_load(&page->sequence) > answered) {
            error_set(&error, "the model's process %s", loan->child->process->cause.message);
            fail_requests(channel, 1, error.message);
        }
    }
    segment_destroy(&loan->page);
    loan->is_recalled = false;
}

static void put_metadata(struct message *message, json_t *restated)
{
    message_put_number(message, json_object_size(restated));
    const char *key;
    const json_t *value;
    json_object_foreach (restated, key, value) {
        message_put_text(message, key);
        message_put_text(message, json_string_value(value));
    }
}

static int send_terms(struct service *service, struct channel_loan *loan)
{
    const struct generation *generation = loan->publication->generation;
    struct loan_terms terms;
    memset(&terms, 0, sizeof terms);
    terms.generation = generation->number;
    terms.digest = generation->digest;
    terms.largest_run_ns = loan->channel->largest_run_ns;
    terms.is_slow = atomic_load(&loan->channel->entry.pace.is_slow);
    seating_choose(service, loan, &terms);
    struct tapes *tapes;
    int status = child_tapes(loan->child, &terms.seat, &tapes);
    if (status < 0)
        return status;
    if (tapes) {
        terms.tapes_bytes = tapes->segment.size;
        terms.recorded_as = loan->channel->tap->header;
        atomic_store(&loan_page(loan)->recorded, terms.recorded_as.sequence);
    }
    loan->seat = terms.seat;
    loan_page(loan)->epochs = loan->epochs;
    atomic_store(&loan_page(loan)->is_slow, terms.is_slow);
    atomic_store(&loan_page(loan)->cpu, terms.seat.cpu);
    struct message message = {.header.call = CHILD_TERMS};
    message_put_fd(&message, loan->page.fd);
    loan->page.fd = -1;
    if (tapes)
        message_put_duplicate(&message, tapes->segment.fd);
    message_put_numbers(&message, &terms, sizeof terms);
    put_metadata(&message, generation->restated_metadata);
    status = message_send(loan->child->process->socket, &message);
    message_free(&message);
    return status;
}

static int send_channel(const struct channel_loan *loan)
{
    const struct channel *channel = loan->channel;
    const struct message *call = &loan->open->request;
    struct message message = {.header.call = CHILD_CHANNEL};
    message_put_number(&message, call->header.body_bytes);
    message_put_numbers(&message, call->body, call->header.body_bytes);
    terms_put_room(channel, &message);
    message_put_duplicate(&message, channel->ring.segment.fd);
    message_put_duplicate(&message, channel->entry.doorbell.fd);
    message_put_duplicate(&message, channel->ring.bell);
    int status = message_send(loan->child->process->socket, &message);
    message_free(&message);
    return status;
}

/* Only the runtime knows whether a change has reset the states, so that is done here. */
static int bring_states_up_to_date(const struct channel_loan *loan)
{
    struct keyed_state *state = loan->channel->session.state;
    struct runner runner = publication_runner(loan->publication, loan->channel->binding);
    if (!tap_is_ready(loan->channel, loan->publication, &runner))
        return -EAGAIN;
    if (state)
        keyed_state_follow(state, &runner);
    return 0;
}

static void lend(struct service *service, struct channel_loan *loan, int64_t now)
{
    loan->counted = (struct stats_cell){0};
    loan->counted_worker = (struct stats_worker){0};
    loan->worker_totals = statistics_worker(service, loan->open->stream->index);
    int status = bring_states_up_to_date(loan);
    if (status == 0)
        status = segment_create(sizeof(struct loan_page), SEGMENT_MEMFD, &loan->page);
    if (status == 0)
        status = send_terms(service, loan);
    if (status == 0)
        status = send_channel(loan);
    if (status == 0)
        return;
    segment_destroy(&loan->page);
    loan->not_before = now + SHORT_WAIT;
    if (status == -EAGAIN || status == -EPIPE)
        return; /* it is busy, or about to be replaced */
    struct error error;
    error_set_system(&error, status, "cannot pass the channel to the model's process");
    fail_waiting_requests(loan, error.message, now);
}

static void leave_child(struct channel_loan *loan)
{
    if (loan->child)
        loan->child->loan_count--;
    if (loan->publication)
        hold_drop(&loan->publication->reclaimable);
    loan->child = NULL;
    loan->publication = NULL;
}

/* A stopped stream's channel stays until its requests have run. A worker here refuses the rest. */
static bool has_drained(struct service *service, struct channel_loan *loan, int64_t now)
{
    if (!loan->open->stream->is_stopped)
        return false;
    if (!loan->drain_deadline)
        loan->drain_deadline = clock_after(now, service->settings->drain_timeout_ns);
    return channel_in_flight(loan->channel) == 0 || now >= loan->drain_deadline ||
           (service->is_stopping && now >= service->drain_deadline);
}

static struct publication *find_wanted(struct service *service, struct channel_loan *loan,
                                       struct epoch_span *epochs, int64_t now)
{
    bool is_over = !loan->open || loan->is_damaged || has_drained(service, loan, now);
    return is_over ? NULL : find_hosted(loan->channel, epochs);
}

static const struct executable *executable_of(const struct channel_loan *loan,
                                              const struct publication *publication)
{
    return publication->replicas[loan->channel->binding]->executable;
}

static void recall_if_misplaced(struct service *service, struct channel_loan *loan, int64_t now)
{
    struct epoch_span epochs;
    struct publication *wanted = find_wanted(service, loan, &epochs, now);
    bool stays = wanted && executable_of(loan, wanted) == loan->child->executable &&
                 wanted->resets == loan->publication->resets &&
                 epochs.first == loan->epochs.first && epochs.end == loan->epochs.end &&
                 seating_suits_pace(loan);
    if (wanted)
        hold_drop(stays ? &loan->publication->reclaimable : &wanted->reclaimable);
    if (stays) {
        loan->publication = wanted;
        return;
    }
    loan->is_recalled = true;
    atomic_store(&loan_page(loan)->is_recalled, true);
    child_alert(loan->child);
}

static void end_loan(struct service *service, struct channel_loan *loan)
{
    struct channel *channel = loan->channel;
    leave_child(loan);
    channel->is_lent = false;
    if (loan->open) {
        loan->open->loan = NULL;
        slow_workers_take(service, loan->open);
    } else {
        tap_close(channel);
    }
    hold_drop(&channel->reclaimable);
    LIST_REMOVE(loan, link);
    free(loan);
}

/* For a channel that no child has. Returns when to try again. */
static int64_t place(struct service *service, struct channel_loan *loan, int64_t now)
{
    if (loan->open && loan->is_damaged) {
        leave_child(loan);
        return NEVER; /* its hang-up closes it */
    }
    struct publication *wanted = find_wanted(service, loan, &loan->epochs, now);
    if (!wanted) {
        end_loan(service, loan);
        return NEVER;
    }
    struct child *child = children_join(service, loan->model, executable_of(loan, wanted));
    leave_child(loan);
    loan->child = child;
    loan->publication = wanted;
    if (!child)
        return now + RETRY_INTERVAL;
    if (now < loan->not_before)
        return loan->not_before;
    if (*child->failure.message)
        fail_waiting_requests(loan, child->failure.message, now);
    int64_t wake = child_restart(child, wanted, now);
    if (child->process && !child->killed_at)
        lend(service, loan, now);
    return now < loan->not_before ? MIN(wake, loan->not_before) : wake;
}

void loans_review(struct service *service)
{
    int64_t now = clock_now();
    int64_t wake = NEVER;
    service->children.wants_review = false;
    struct channel_loan *loan;
    LIST_FOREACH (loan, &service->children.loans, link) {
        if (!loan_page(loan))
            continue;
        if (loan->child->has_ended || atomic_load(&loan_page(loan)->is_returned))
            take_back(loan, now);
        else if (!loan->is_recalled)
            recall_if_misplaced(service, loan, now);
    }
    for (struct channel_loan *next = LIST_FIRST(&service->children.loans); (loan = next);) {
        next = LIST_NEXT(loan, link);
        int64_t due = loan->drain_deadline ? now + SHORT_WAIT : NEVER;
        wake = MIN(wake, due);
        due = loan_page(loan) ? NEVER : place(service, loan, now);
        wake = MIN(wake, due);
    }
    children_forget_unused(service);
    seating_note_neighbours(service);
    service->children.next_review = wake;
}

/* Returns when to look again. */
static int64_t examine_children(struct service *service, int64_t now)
{
    struct child *child;
    LIST_FOREACH (child, &service->children.all, link)
        child->longest_run_ns = 0;
    const struct channel_loan *loan;
    LIST_FOREACH (loan, &service->children.loans, link) {
        int64_t run_ns = loan_run_ns(loan, now);
        if (run_ns > 0)
            loan->child->longest_run_ns = MAX(loan->child->longest_run_ns, run_ns);
    }
    int64_t next = now + CHILD_LOOK_INTERVAL;
    LIST_FOREACH (child, &service->children.all, link) {
        child_examine(child, now);
        if (child->killed_at && !child->has_ended && !child_is_stuck(child, now))
            next = now + SHORT_WAIT;
    }
    return next;
}

int64_t loans_mind(struct service *service, int64_t now)
{
    struct child_table *table = &service->children;
    if (!table->wants_review && LIST_EMPTY(&table->loans))
        return NEVER;
    if (table->wants_review || now >= table->next_look)
        table->next_look = examine_children(service, now);
    if (table->wants_review || now >= table->next_review)
        loans_review(service);
    if (now >= table->next_count) {
        table->next_count = now + COUNT_INTERVAL;
        loans_count(service); /* for the log of NaNs */
    }
    return table->wants_review ? now : MIN(table->next_look, table->next_review);
}

void loans_end(struct service *service)
{
    for (struct channel_loan *loan, *next = LIST_FIRST(&service->children.loans); (loan = next);) {
        next = LIST_NEXT(loan, link);
        if (loan_page(loan))
            child_kill(loan->child->process, NULL);
        segment_destroy(&loan->page);
        end_loan(service, loan);
    }
    children_forget_unused(service);
}
