#include "base/fpmode.h"
#include "base/threads/deal.h"
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define PARTS 4

/* Plain fields, so that ThreadSanitizer checks the ordering around a job. */
static struct {
    unsigned round, count;
    unsigned done[PARTS];
} work;

static atomic_bool has_begun;
static bool makes_up_cpus;
static pthread_t helper;

static void find_cpus(struct team *unused, cpu_set_t *cpus)
{
    (void)unused;
    CHECK_OK(sched_getaffinity(0, sizeof *cpus, cpus));
    for (int i = 1; makes_up_cpus && i <= PARTS; i++)
        CPU_SET(CPU_SETSIZE - i, cpus);
}

static struct team team = {.find_cpus = find_cpus, .poll_time_ns = MILLISECOND};

/* With CPUs that do not exist, the team has more threads than this host may have cores. */
static void lead_full_team(void)
{
    makes_up_cpus = true;
    team_lead(&team);
}

static void mark_part(const void *context, struct team_part part)
{
    (void)context;
    CHECK_EQUAL(work.done[part.index], 0);
    work.done[part.index] = work.round;
    if (part.index == 0)
        work.count = part.count;
}

static unsigned run_checked(unsigned max_parts)
{
    work.round++;
    team_run(max_parts, mark_part, NULL);
    CHECK_AT_MOST(work.count, max_parts);
    for (unsigned i = 0; i < PARTS; i++) {
        CHECK_EQUAL(work.done[i], i < work.count ? work.round : 0);
        work.done[i] = 0;
    }
    return work.count;
}

/* Part 0 lasts until part 1 has begun, so only the helper can take that, which calls `context`. */
static void meet(const void *context, struct team_part part)
{
    if (part.index == 0) {
        EVENTUALLY(part.count == 1 || has_begun);
        return;
    }
    helper = pthread_self();
    has_begun = true;
    (*(void (*const *)(void))context)();
}

/* False while the helper rests. */
static bool run_on_helper(void (*body)(void))
{
    has_begun = false;
    team_run(2, meet, &body);
    return has_begun;
}

static void do_nothing(void)
{
}

static bool helper_stays_idle(void)
{
    clockid_t clock;
    struct timespec before, after;
    CHECK_OK(pthread_getcpuclockid(helper, &clock));
    clock_gettime(clock, &before);
    sleep_for(MOMENT);
    clock_gettime(clock, &after);
    return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

TEST(each_part_is_done_once_whatever_the_helpers_are_doing)
{
    lead_full_team();
    CHECK_EQUAL(run_checked(PARTS), PARTS);
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        run_checked(1 + random_below(&seed, PARTS));
        if (random_below(&seed, 200) == 0) {
            team_sleep(&team);
            spin_for(random_below(&seed, 20) * MICROSECOND);
        }
        if (random_below(&seed, 200) == 0)
            team_wake(&team);
    }
    team_stop(&team);
}

TEST(a_job_is_one_part_without_a_team_or_a_second_cpu)
{
    CHECK_EQUAL(run_checked(PARTS), 1);
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(sched_getcpu(), &own);
    CHECK_OK(sched_setaffinity(0, sizeof own, &own));
    team_lead(&team);
    CHECK_EQUAL(run_checked(PARTS), 1);
    CHECK_EQUAL(team.started, 0);
}

static void nest(const void *context, struct team_part part)
{
    (void)context;
    if (part.index == 0)
        CHECK_EQUAL(run_checked(PARTS), 1);
}

TEST(a_job_within_a_job_is_one_part)
{
    lead_full_team();
    team_run(2, nest, NULL);
    team_stop(&team);
}

static void check_modes(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    CHECK(sigismember(&blocked, SIGINT) && !sigismember(&blocked, SIGBUS));
    CHECK_EQUAL(fp_mode_get() & FP_MODE_FLUSH_BITS, FP_MODE_FLUSH_BITS);
}

TEST(a_helper_flushes_denormals_and_leaves_signals_to_others)
{
    fp_mode_flush_denormals();
    lead_full_team();
    CHECK(run_on_helper(check_modes));
    team_stop(&team);
}

TEST(a_helper_sleeps_after_its_poll_time_or_when_told_and_wakes_ahead)
{
    lead_full_team();
    CHECK(run_on_helper(do_nothing));
    EVENTUALLY(helper_stays_idle());
    team.poll_time_ns = NEVER;
    EVENTUALLY(team_wake(&team) && !helper_stays_idle());
    team_sleep(&team);
    EVENTUALLY(helper_stays_idle());
    team_stop(&team);
}

static void lose_cpu(void)
{
    sleep_for(MOMENT);
    work.round++;
}

TEST(a_helper_that_loses_its_cpu_in_a_part_rests_and_comes_back)
{
    lead_full_team();
    unsigned stalls = 0;
    EVENTUALLY(run_on_helper(lose_cpu) && ++stalls && team.resting == 1);
    CHECK_EQUAL(work.round, stalls);
    team.rest_end = NEVER;
    CHECK_EQUAL(run_checked(2), 1);
    team.rest_end = clock_now();
    CHECK(run_on_helper(do_nothing));
    team_stop(&team);
}

static void lead_in_child(void)
{
    CHECK(run_on_helper(do_nothing));
    team_stop(&team);
}

TEST(a_forked_child_gets_helpers_of_its_own)
{
#ifdef __SANITIZE_THREAD__
    skip("ThreadSanitizer lets no thread start after the fork of a process with threads");
#endif
    lead_full_team();
    CHECK(run_on_helper(do_nothing));
    CHECK_EQUAL(exit_status(start_child(lead_in_child)), 0);
    EVENTUALLY(run_on_helper(do_nothing));
    team_stop(&team);
}

enum { ITEMS = 23 };
static unsigned takers[ITEMS]; /* the part's index, plus 1 */
static atomic_uint items_done;

/* With a context, the leader stays in its first item until the others have done all the rest. */
static void take_item(const void *context, struct team_part part, size_t item)
{
    CHECK_EQUAL(takers[item], 0);
    takers[item] = part.index + 1;
    if (context && part.index == 0 && part.count > 1)
        EVENTUALLY(items_done == ITEMS - 1);
    items_done++;
}

static void deal_checked(size_t items, const void *context)
{
    memset(takers, 0, sizeof takers);
    items_done = 0;
    team.resting = 0;
    team_deal(PARTS, items, take_item, context);
    CHECK_EQUAL(items_done, items);
    for (size_t item = 0; item < items; item++)
        CHECK(takers[item] > 0);
}

TEST(each_dealt_item_is_taken_once)
{
    lead_full_team();
    for (size_t round = 0; round < 200; round++)
        deal_checked(round % (ITEMS + 1), NULL);
    team_stop(&team);
}

TEST(the_others_take_the_items_of_a_slow_core)
{
    lead_full_team();
    deal_checked(ITEMS, &team);
    unsigned by_leader = 0;
    for (size_t item = 0; item < ITEMS; item++)
        by_leader += takers[item] == 1;
    CHECK_AT_MOST(by_leader, 1);
    team_stop(&team);
}
