#include "sched/placement/realtime.h"

#include "base/files/file.h"
#include "sched/topology.h"
#include "shm/clock.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Of the kernel's share, for interrupts and for what the limits below let through. */
#define MARGIN 0.97

#define ACCOUNT_INTERVAL (500 * MICROSECOND)
#define MAX_CREDIT (5 * MILLISECOND)
#define CREDIT_AFTER_REST (500 * MICROSECOND)
#define MAX_DEBT (2 * MILLISECOND)

static double read_number(const char *root, const char *name)
{
    char path[PATH_MAX];
    char text[32];
    snprintf(path, sizeof path, "%s/proc/sys/kernel/%s", root, name);
    return file_read_line(path, text, sizeof text) ? strtod(text, NULL) : -1;
}

double realtime_host_share(const char *root)
{
    double runtime = read_number(root, "sched_rt_runtime_us");
    double period = read_number(root, "sched_rt_period_us");
    return runtime > 0 && runtime < period ? runtime / period : 1;
}

void realtime_budget_init(struct realtime_budget *budget, double host_share, int64_t wall,
                          int64_t cpu)
{
    *budget = (struct realtime_budget){.share = host_share < 1 ? host_share * MARGIN : 0,
                                       .credit = MAX_CREDIT,
                                       .wall = wall,
                                       .cpu = cpu};
}

bool realtime_account_is_due(const struct realtime_budget *budget, int64_t wall)
{
    return budget->share > 0 && (budget->is_resting || wall - budget->wall >= ACCOUNT_INTERVAL);
}

static int64_t time_to_earn(const struct realtime_budget *budget, int64_t credit)
{
    return (int64_t)((double)(credit - budget->credit) / budget->share) + 1;
}

int64_t realtime_account(struct realtime_budget *budget, int64_t wall, int64_t cpu)
{
    int64_t earned = (int64_t)((double)(wall - budget->wall) * budget->share);
    budget->credit = MIN(budget->credit + earned - (cpu - budget->cpu), MAX_CREDIT);
    budget->wall = wall;
    budget->cpu = cpu;
    budget->is_resting = budget->credit < (budget->is_resting ? CREDIT_AFTER_REST / 2 : 0);
    return budget->credit < -MAX_DEBT ? time_to_earn(budget, -MAX_DEBT) : 0;
}

int64_t realtime_rest_end(const struct realtime_budget *budget)
{
    return budget->wall + time_to_earn(budget, CREDIT_AFTER_REST);
}
