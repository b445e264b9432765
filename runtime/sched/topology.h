/* The host's CPUs, and where streams go among them. Decisions take a topology, so that tests can
 * make one up. */
#pragma once

#include "base/error.h"

#include <sched.h>
#include <stdbool.h>

#define CPU_FOLDER "/sys/devices/system/cpu"
#define ANY_CPU (-1)

struct topology {
    cpu_set_t allowed;  /* the affinity mask at start, so cpusets apply */
    cpu_set_t isolated; /* from isolcpus: outside the mask, but open to a thread that asks */
    int node_count;
    cpu_set_t slow; /* efficiency cores, where the host has faster ones */
    short node_of[CPU_SETSIZE];
    short core_of[CPU_SETSIZE]; /* equal for SMT siblings */
};

int topology_read(struct topology *topology, struct error *error);

/* The CPUs of `usable` whose cores are much slower than the fastest of them, going by the files
 * under `root`. */
cpu_set_t topology_read_slow_cpus(const char *root, const cpu_set_t *usable);

/* Room for any list that format_cpu_list() writes. */
#define CPU_LIST_SIZE (4 * CPU_SETSIZE)

/* "0,2-5" */
int parse_cpu_list(const char *text, cpu_set_t *cpus, struct error *error);
void format_cpu_list(const cpu_set_t *cpus, char *text, size_t size);

/* Fails with the CPUs that can be used instead. */
int topology_check_cpu(const struct topology *topology, int cpu, struct error *error);

/* For a stream that names no CPU: one on a core without a worker, else one without a worker, else
 * any. Among those a fast one, and the highest, since interrupts and other programs favour the low
 * ones. */
int topology_choose_cpu(const struct topology *topology, const cpu_set_t *workers);

/* For a worker that leaves CPU `from`: one of `candidates` that is not `occupied`, with the same
 * preferences. It is the next one down from `from`, after skipping `skip` of them and wrapping
 * round. ANY_CPU if there is none. */
int topology_choose_free_cpu(const struct topology *topology, const cpu_set_t *candidates,
                             const cpu_set_t *occupied, int from, unsigned skip);

/* The allowed CPUs on the NUMA node of `cpu`. */
cpu_set_t topology_node_cpus(const struct topology *topology, int cpu);

/* Where a stream on `cpu` keeps its memory; ANY_NODE on a host with one node. */
int topology_memory_node(const struct topology *topology, int cpu);

/* For the control loop and the I/O pool: off the workers' cores if possible, else off their CPUs,
 * else anywhere. */
void topology_housekeeping_cpus(const struct topology *topology, const cpu_set_t *workers,
                                cpu_set_t *cpus);
