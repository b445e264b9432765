#include "sched/topology.h"

#include "base/files/file.h"
#include "base/pages.h"

#include <ctype.h>
#include <limits.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of the fastest core's speed. Cores of one type differ by less. */
#define SLOW_CORE_SHARE 0.8

static void read_cpu_list(const char *path, cpu_set_t *cpus)
{
    char text[CPU_LIST_SIZE];
    if (!file_read_line(path, text, sizeof text) || parse_cpu_list(text, cpus, NULL) < 0)
        CPU_ZERO(cpus);
}

/* A core goes by its lowest CPU. */
static int read_core(int cpu)
{
    char path[128];
    snprintf(path, sizeof path, CPU_FOLDER "/cpu%d/topology/thread_siblings_list", cpu);
    cpu_set_t siblings;
    read_cpu_list(path, &siblings);
    for (int sibling = 0; sibling < cpu; sibling++)
        if (CPU_ISSET(sibling, &siblings))
            return sibling;
    return cpu;
}

static bool is_usable(const struct topology *topology, int cpu)
{
    return cpu >= 0 && cpu < CPU_SETSIZE &&
           (CPU_ISSET(cpu, &topology->allowed) || CPU_ISSET(cpu, &topology->isolated));
}

static double read_speed(const char *root, int cpu, const char *file)
{
    char path[PATH_MAX];
    char text[32];
    snprintf(path, sizeof path, "%s" CPU_FOLDER "/cpu%d/%s", root, cpu, file);
    return file_read_line(path, text, sizeof text) ? strtod(text, NULL) : 0;
}

static cpu_set_t slow_by(const char *root, const cpu_set_t *usable, const char *file)
{
    double speeds[CPU_SETSIZE];
    double fastest = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        speeds[cpu] = CPU_ISSET(cpu, usable) ? read_speed(root, cpu, file) : 0;
        fastest = speeds[cpu] > fastest ? speeds[cpu] : fastest;
    }
    cpu_set_t slow;
    CPU_ZERO(&slow);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (speeds[cpu] > 0 && speeds[cpu] < SLOW_CORE_SHARE * fastest)
            CPU_SET(cpu, &slow);
    return slow;
}

cpu_set_t topology_read_slow_cpus(const char *root, const cpu_set_t *usable)
{
    /* Intel names its efficiency cores. Arm gives capacities, and AMD only frequencies. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys/devices/cpu_atom/cpus", root);
    cpu_set_t slow;
    read_cpu_list(path, &slow);
    CPU_AND(&slow, &slow, usable);
    if (CPU_COUNT(&slow) == 0 || CPU_EQUAL(&slow, usable))
        slow = slow_by(root, usable, "cpu_capacity");
    return CPU_COUNT(&slow) ? slow : slow_by(root, usable, "cpufreq/cpuinfo_max_freq");
}

int topology_read(struct topology *topology, struct error *error)
{
    *topology = (struct topology){.node_count = 1};
    if (sched_getaffinity(0, sizeof topology->allowed, &topology->allowed) < 0) {
        int code = system_error();
        return fail_system(error, code, "cannot read the affinity mask (the limit is %d CPUs)",
                           CPU_SETSIZE);
    }
    read_cpu_list(CPU_FOLDER "/isolated", &topology->isolated);
    cpu_set_t usable_cpus;
    CPU_OR(&usable_cpus, &topology->allowed, &topology->isolated);
    topology->slow = topology_read_slow_cpus("", &usable_cpus);
    if (numa_available() == 0)
        topology->node_count = numa_max_node() + 1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        bool usable = is_usable(topology, cpu);
        int node = usable && topology->node_count > 1 ? numa_node_of_cpu(cpu) : 0;
        topology->node_of[cpu] = (short)(node < 0 ? ANY_NODE : node);
        topology->core_of[cpu] = (short)(usable ? read_core(cpu) : cpu);
    }
    return 0;
}

/* Also skips the blanks around the number. */
static bool take_cpu(const char **text, int *cpu)
{
    *text += strspn(*text, " \t");
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    unsigned long number = strtoul(*text, &end, 10);
    *text = end + strspn(end, " \t");
    *cpu = (int)number;
    return number < CPU_SETSIZE;
}

int parse_cpu_list(const char *text, cpu_set_t *cpus, struct error *error)
{
    cpu_set_t listed;
    CPU_ZERO(&listed);
    int first;
    for (const char *at = text; take_cpu(&at, &first); at += *at == ',') {
        int last = first;
        if (*at == '-') {
            at++;
            if (!take_cpu(&at, &last) || last < first)
                break;
        }
        for (int cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, &listed);
        if (!*at) {
            *cpus = listed;
            return 0;
        }
    }
    return fail(error, -EINVAL, "\"%s\" is not a list of CPUs from 0 to %d, such as 2 or 0,4-7",
                text, CPU_SETSIZE - 1);
}

void format_cpu_list(const cpu_set_t *cpus, char *text, size_t size)
{
    size_t used = 0;
    *text = '\0';
    for (int cpu = 0; cpu < CPU_SETSIZE && used < size; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        used += (size_t)snprintf(text + used, size - used, "%s%d", used ? "," : "", first);
        if (cpu > first && used < size)
            used += (size_t)snprintf(text + used, size - used, "-%d", cpu);
    }
}

int topology_check_cpu(const struct topology *topology, int cpu, struct error *error)
{
    if (is_usable(topology, cpu))
        return 0;
    cpu_set_t usable;
    CPU_OR(&usable, &topology->allowed, &topology->isolated);
    char list[CPU_LIST_SIZE];
    format_cpu_list(&usable, list, sizeof list);
    return fail(error, -EINVAL, "CPU %d is not available to this process; choose from %s", cpu,
                list);
}

static cpu_set_t without(const cpu_set_t *cpus, const cpu_set_t *unwanted)
{
    cpu_set_t rest;
    CPU_XOR(&rest, cpus, unwanted);
    CPU_AND(&rest, &rest, cpus);
    return rest;
}

/* Takes `unwanted` out of `cpus`, unless nothing would be left. */
static void avoid(cpu_set_t *cpus, const cpu_set_t *unwanted)
{
    cpu_set_t rest = without(cpus, unwanted);
    if (CPU_COUNT(&rest))
        *cpus = rest;
}

static void avoid_cores_of(const struct topology *topology, cpu_set_t *cpus, const cpu_set_t *busy)
{
    cpu_set_t cores;
    cpu_set_t siblings;
    CPU_ZERO(&cores);
    CPU_ZERO(&siblings);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, busy))
            CPU_SET(topology->core_of[cpu], &cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(topology->core_of[cpu], &cores))
            CPU_SET(cpu, &siblings);
    avoid(cpus, &siblings);
}

void topology_housekeeping_cpus(const struct topology *topology, const cpu_set_t *workers,
                                cpu_set_t *cpus)
{
    *cpus = topology->allowed;
    avoid(cpus, workers);
    avoid_cores_of(topology, cpus, workers);
}

static int count_down(const cpu_set_t *cpus, int from, unsigned skip)
{
    int cpu = from;
    for (int left = 1 + (int)(skip % (unsigned)CPU_COUNT(cpus)); left > 0;
         left -= CPU_ISSET(cpu, cpus) != 0)
        cpu = (cpu + CPU_SETSIZE - 1) % CPU_SETSIZE;
    return cpu;
}

int topology_choose_cpu(const struct topology *topology, const cpu_set_t *workers)
{
    cpu_set_t best;
    topology_housekeeping_cpus(topology, workers, &best);
    avoid(&best, &topology->slow);
    return count_down(&best, 0, 0);
}

int topology_choose_free_cpu(const struct topology *topology, const cpu_set_t *candidates,
                             const cpu_set_t *occupied, int from, unsigned skip)
{
    cpu_set_t best = without(candidates, occupied);
    if (CPU_COUNT(&best) == 0)
        return ANY_CPU;
    avoid_cores_of(topology, &best, occupied);
    avoid(&best, &topology->slow);
    return count_down(&best, from, skip);
}

cpu_set_t topology_node_cpus(const struct topology *topology, int cpu)
{
    cpu_set_t cpus = topology->allowed;
    for (int other = 0; other < CPU_SETSIZE; other++)
        if (topology->node_of[other] != topology->node_of[cpu])
            CPU_CLR(other, &cpus);
    return cpus;
}

int topology_memory_node(const struct topology *topology, int cpu)
{
    return topology->node_count > 1 && is_usable(topology, cpu) ? topology->node_of[cpu] : ANY_NODE;
}
