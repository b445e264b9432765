#include "sched/topology.h"

#include "base/pages.h"

#include <ctype.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool read_system_line(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "re");
    bool found = file && fgets(text, (int)size, file);
    if (file)
        fclose(file);
    text[found ? strcspn(text, "\n") : 0] = '\0';
    return found;
}

static void read_cpu_list(const char *path, cpu_set_t *cpus)
{
    char text[CPU_LIST_SIZE];
    if (!read_system_line(path, text, sizeof text) || parse_cpu_list(text, cpus, NULL) < 0)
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

int topology_read(struct topology *topology, struct error *error)
{
    *topology = (struct topology){.node_count = 1};
    if (sched_getaffinity(0, sizeof topology->allowed, &topology->allowed) < 0) {
        int code = system_error();
        return fail_system(error, code, "cannot read the affinity mask (the limit is %d CPUs)",
                           CPU_SETSIZE);
    }
    read_cpu_list(CPU_FOLDER "/isolated", &topology->isolated);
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

void topology_housekeeping_cpus(const struct topology *topology, const cpu_set_t *workers,
                                cpu_set_t *cpus)
{
    cpu_set_t busy_cores;
    cpu_set_t off_cores;
    cpu_set_t off_cpus;
    CPU_ZERO(&busy_cores);
    CPU_ZERO(&off_cores);
    CPU_ZERO(&off_cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, workers))
            CPU_SET(topology->core_of[cpu], &busy_cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &topology->allowed) || CPU_ISSET(cpu, workers))
            continue;
        CPU_SET(cpu, &off_cpus);
        if (!CPU_ISSET(topology->core_of[cpu], &busy_cores))
            CPU_SET(cpu, &off_cores);
    }
    *cpus = CPU_COUNT(&off_cores) ? off_cores : CPU_COUNT(&off_cpus) ? off_cpus : topology->allowed;
}

int topology_choose_cpu(const struct topology *topology, const cpu_set_t *workers)
{
    cpu_set_t quietest;
    topology_housekeeping_cpus(topology, workers, &quietest);
    int cpu = CPU_SETSIZE - 1;
    while (cpu > 0 && !CPU_ISSET(cpu, &quietest))
        cpu--;
    return cpu;
}

int topology_memory_node(const struct topology *topology, int cpu)
{
    return topology->node_count > 1 && is_usable(topology, cpu) ? topology->node_of[cpu] : ANY_NODE;
}
