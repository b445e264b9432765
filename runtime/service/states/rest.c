#include "service/states/rest.h"

#include "base/log.h"
#include "sched/adoption.h"
#include "service/children/loans.h"
#include "service/models/registry.h"
#include "service/states/records.h"
#include "shm/clock.h"

/* A worker that has drained is idle, but the host may be busy. */
#define IDLE_WORKER_TIME (10 * SECOND)
#define BUSY_WORKER_TIME (100 * MILLISECOND)
#define LOOK_INTERVAL (100 * MICROSECOND)

static int put_to_rest(struct open_channel *open, int64_t deadline, struct error *error)
{
    open_channel_let_go(open);
    while (!open_channel_is_let_go(open)) {
        if (clock_now() > deadline)
            return fail(error, -ETIMEDOUT, "its worker is stuck in a run");
        loans_mind(open->client->service, clock_now());
        clock_sleep(LOOK_INTERVAL);
    }
    int status = open->named ? named_state_copy(open->named, open->channel, error) : 0;
    if (status == 0)
        channel_put_to_rest(open->channel);
    return status;
}

void states_put_to_rest(struct service *service, bool has_drained)
{
    int64_t deadline = clock_now() + (has_drained ? IDLE_WORKER_TIME : BUSY_WORKER_TIME);
    for (struct open_channel *open = NULL; (open = clients_next_channel(service, open));) {
        struct error error;
        if (open->channel->session.state && !open->is_dormant &&
            put_to_rest(open, deadline, &error) < 0)
            log_warning("the states of process %d on model %s stay with it alone: %s",
                        open->client->peer.pid, open->model->name, error.message);
    }
    named_states_save(service);
}
