#include "base/checked.h"
#include "base/pages.h"
#include "sched/topology.h"

#include <criterion/criterion.h>
#include <string.h>

static cpu_set_t cpus(const char *list)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    cr_assert(!*list || parse_cpu_list(list, &set, NULL) == 0);
    return set;
}

/* Two nodes of two cores, with CPUs N and N + 4 as the threads of core N. */
static struct topology two_sockets(const char *allowed, const char *isolated)
{
    struct topology topology = {cpus(allowed), cpus(isolated), .node_count = 2};
    for (int cpu = 0; cpu < 8; cpu++) {
        topology.core_of[cpu] = (short)(cpu % 4);
        topology.node_of[cpu] = (short)(cpu % 4 / 2);
    }
    return topology;
}

static void assert_listed(const cpu_set_t *set, const char *expected)
{
    char text[CPU_LIST_SIZE];
    format_cpu_list(set, text, sizeof text);
    cr_assert_str_eq(text, expected);
}

static void assert_housekeeping(const char *allowed, const char *workers, const char *expected)
{
    struct topology topology = two_sockets(allowed, "");
    cpu_set_t taken = cpus(workers);
    cpu_set_t chosen;
    topology_housekeeping_cpus(&topology, &taken, &chosen);
    assert_listed(&chosen, expected);
}

Test(topology, lists_round_trip)
{
    cpu_set_t set = cpus(" 7, 0 ,2 - 4,3 1023");
    assert_listed(&set, "0,2-4,7,1023");
    char cut[5];
    format_cpu_list(&set, cut, sizeof cut);
    cr_assert_str_eq(cut, "0,2-");
}

Test(topology, bad_lists_are_refused)
{
    static const char *const lists[] = {"",    "-1", "3-1", "1,",   "1-",         "1,,2",
                                        "1;2", "x",  "1.5", "1024", "4294967297", "0-1-2"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        cpu_set_t set;
        cr_assert_eq(parse_cpu_list(lists[i], &set, NULL), -EINVAL, "%s", lists[i]);
    }
}

Test(topology, workers_fill_cores_before_siblings)
{
    struct topology topology = two_sockets("0-7", "");
    static const int expected[] = {7, 6, 5, 4, 3, 2, 1, 0, 7};
    cpu_set_t workers = cpus("");
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        int cpu = topology_choose_cpu(&topology, &workers);
        cr_assert_eq(cpu, expected[i]);
        CPU_SET(cpu, &workers);
    }
    workers = cpus("3,2");
    cr_assert_eq(topology_choose_cpu(&topology, &workers), 5);
}

Test(topology, isolated_cpus_are_used_only_on_request)
{
    struct topology topology = two_sockets("0-1", "3");
    cpu_set_t workers = cpus("");
    cr_assert_eq(topology_choose_cpu(&topology, &workers), 1);
    cr_assert_eq(topology_check_cpu(&topology, 3, NULL), 0);
    struct error error;
    cr_assert_eq(topology_check_cpu(&topology, 2, &error), -EINVAL);
    cr_assert(strstr(error.message, "CPU 2") && strstr(error.message, "0-1,3"));
    cr_assert_eq(topology_check_cpu(&topology, CPU_SETSIZE, NULL), -EINVAL);
}

Test(topology, housekeeping_keeps_its_distance)
{
    assert_housekeeping("0-7", "3,6", "0-1,4-5");
    assert_housekeeping("3,7", "3", "7");
    assert_housekeeping("3", "3", "3");
}

Test(topology, memory_lies_on_the_node_of_its_worker)
{
    struct topology topology = two_sockets("0-6", "7");
    cr_assert_eq(topology_memory_node(&topology, 5), 0);
    cr_assert_eq(topology_memory_node(&topology, 7), 1);
    cr_assert_eq(topology_memory_node(&topology, ANY_CPU), ANY_NODE);
    topology.node_count = 1;
    cr_assert_eq(topology_memory_node(&topology, 5), ANY_NODE);
}

Test(topology, the_real_one_follows_the_affinity_mask)
{
    cpu_set_t here = cpus("");
    int cpu = sched_getcpu();
    CPU_SET(cpu, &here);
    cr_assert_eq(sched_setaffinity(0, sizeof here, &here), 0);
    struct topology topology;
    cr_assert_eq(topology_read(&topology, NULL), 0);
    cr_assert(CPU_EQUAL(&topology.allowed, &here));
    cr_assert_eq(topology_choose_cpu(&topology, &here), cpu);
}
