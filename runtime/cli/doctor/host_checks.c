#include "cli/doctor/host_checks.h"

#include "base/files/file.h"
#include "engine/kernels/isa.h"
#include "sched/placement/realtime.h"
#include "shm/io.h"

#include <glob.h>
#include <limits.h>
#include <linux/capability.h>
#include <numaif.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CGROUPS "/sys/fs/cgroup"

/* An idle state that takes longer to leave shows in a tick that the worker did not expect. */
#define SHALLOW_IDLE_US 50

#define MEBIBYTE (1024 * 1024)
#define AMPLE_LOCKED_MIB 1024
#define AMPLE_SHARED_MIB 256

struct setting {
    char text[CPU_LIST_SIZE]; /* empty if the host has no such setting */
};

PRINTF_LIKE(2) static void note_found(struct finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->found, sizeof finding->found, format, arguments);
    va_end(arguments);
}

PRINTF_LIKE(2) static void note_fix(struct finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->fix, sizeof finding->fix, format, arguments);
    va_end(arguments);
}

PRINTF_LIKE(2) static struct setting read_setting(const struct host *host, const char *format, ...)
{
    char path[PATH_MAX];
    size_t used = (size_t)snprintf(path, sizeof path, "%.*s", PATH_MAX / 2, host->root);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + used, sizeof path - used, format, arguments);
    va_end(arguments);
    struct setting setting;
    file_read_line(path, setting.text, sizeof setting.text);
    return setting;
}

/* Empty, unless the setting is a list of CPUs. */
static cpu_set_t as_cpus(struct setting setting)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    parse_cpu_list(setting.text, &cpus, NULL);
    return cpus;
}

static struct setting as_list(const cpu_set_t *cpus)
{
    struct setting list;
    format_cpu_list(cpus, list.text, sizeof list.text);
    return list;
}

static bool holds_workers(const struct host *host, cpu_set_t cpus)
{
    CPU_AND(&cpus, &cpus, &host->workers);
    return CPU_EQUAL(&cpus, &host->workers);
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static void examine_io_uring(const struct host *host, struct finding *finding)
{
    (void)host;
    struct io_loop loop;
    int status = io_open(&loop, IO_RESIDENT);
    if (status < 0) {
        note_found(finding, "neither it nor epoll works: %s", strerror(-status));
        note_fix(finding, "raise the limit on open files, with ulimit -n");
        return;
    }
    note_found(finding, "%s", loop.uses_uring ? "works" : io_describe(&loop));
    if (loop.fallback_cause == -ENOMEM)
        note_fix(finding, "raise the memlock limit");
    else if (loop.fallback_cause < 0)
        note_fix(finding, "use Linux 5.18 or later, set the sysctl kernel.io_uring_disabled to 0, "
                          "and allow io_uring_setup, io_uring_enter and io_uring_register in the "
                          "seccomp profile (Docker's default denies them)");
    else if (!loop.uses_uring)
        note_fix(finding, "unset RINGSIDE_IO");
    io_close(&loop);
}

static void examine_memlock(const struct host *host, struct finding *finding)
{
    (void)host;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY || has_capability(CAP_IPC_LOCK)) {
        note_found(finding, "no limit");
        return;
    }
    note_found(finding, "limited to %.1f MiB", (double)limit.rlim_cur / MEBIBYTE);
    if (limit.rlim_cur / MEBIBYTE < AMPLE_LOCKED_MIB)
        note_fix(finding, "--mlock and io_uring need more: set LimitMEMLOCK=infinity under "
                          "systemd, --ulimit memlock=-1 under Docker, or ulimit -l "
                          "unlimited");
}

static void examine_shared_memory(const struct host *host, struct finding *finding)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/dev/shm", host->root);
    struct statvfs space;
    double free_mib = 0;
    if (access(path, W_OK) == 0 && statvfs(path, &space) == 0) {
        free_mib = (double)space.f_bavail * (double)space.f_frsize / MEBIBYTE;
        note_found(finding, "%.0f MiB free", free_mib);
    } else {
        note_found(finding, "not usable: %m");
    }
    if (free_mib < AMPLE_SHARED_MIB)
        note_fix(finding, "enlarge it with mount -o remount,size=1G /dev/shm or Docker's "
                          "--shm-size 1g, or serve with --shm memfd");
}

static void examine_cpu_count(const struct host *host, struct finding *finding)
{
    cpu_set_t usable;
    CPU_OR(&usable, &host->topology.allowed, &host->topology.isolated);
    note_found(finding, "%s available, on %d NUMA node%s", as_list(&usable).text,
               host->topology.node_count, host->topology.node_count == 1 ? "" : "s");
    if (CPU_EQUAL(&usable, &host->workers))
        note_fix(finding, "no CPU is left for clients and the control loop: name fewer in "
                          "--cpus, or widen the cpuset or affinity mask");
}

/* In CPUs, or 0. Under cgroup v1 the two numbers have a file each. */
static double quota_of(const struct host *host, bool is_v1, const char *group)
{
    struct setting limit = is_v1 ? read_setting(host, CGROUPS "/cpu%s/cpu.cfs_quota_us", group)
                                 : read_setting(host, CGROUPS "%s/cpu.max", group);
    char *rest;
    double allowance = strtod(limit.text, &rest);
    struct setting v1_period = read_setting(host, CGROUPS "/cpu%s/cpu.cfs_period_us", group);
    double period = strtod(is_v1 ? v1_period.text : rest, NULL);
    return allowance > 0 && period > 0 ? allowance / period : 0;
}

/* The tightest of a group and those above it. A container can see its own group as the root. */
static double quota_from(const struct host *host, bool is_v1, char *group)
{
    double tightest = 0;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        double quota = quota_of(host, is_v1, group);
        tightest = quota > 0 && (tightest == 0 || quota < tightest) ? quota : tightest;
    }
    return tightest;
}

/* Each line is "ID:CONTROLLERS:GROUP", with no controllers under cgroup v2. */
static double cpu_quota(const struct host *host)
{
    char path[PATH_MAX];
    char line[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", host->root);
    FILE *file = fopen(path, "re");
    double quota = 0;
    while (file && quota == 0 && fgets(line, sizeof line, file)) {
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        for (const char *name; group && quota == 0 && (name = strsep(&controllers, ","));)
            if (!*name || strcmp(name, "cpu") == 0)
                quota = quota_from(host, *name, group);
    }
    if (file)
        fclose(file);
    return quota;
}

static void examine_quota(const struct host *host, struct finding *finding)
{
    double quota = cpu_quota(host);
    if (quota == 0) {
        note_found(finding, "none");
        return;
    }
    note_found(finding, "the time of %.2f CPUs", quota);
    if (quota < CPU_COUNT(&host->workers) + 1)
        note_fix(finding, "polling can use it up, and the kernel then stalls every thread "
                          "for milliseconds: limit with a cpuset (Docker's --cpuset-cpus) "
                          "in place of a quota (--cpus, CPUQuota=)");
}

static void examine_isolation(const struct host *host, struct finding *finding)
{
    struct setting isolated = as_list(&host->topology.isolated);
    struct setting workers = as_list(&host->workers);
    bool tickless = holds_workers(host, as_cpus(read_setting(host, CPU_FOLDER "/nohz_full")));
    bool alone = holds_workers(host, host->topology.isolated);
    note_found(finding, "%s%s", *isolated.text ? isolated.text : "none",
               alone && !tickless ? ", but timer ticks still interrupt the workers" : "");
    if (!alone && *isolated.text)
        note_fix(finding, "put the workers there, with --cpus from %s", isolated.text);
    else if (!alone || !tickless)
        note_fix(finding,
                 "keep other tasks and ticks off the workers: boot with isolcpus=%s nohz_full=%s "
                 "rcu_nocbs=%s, and serve with --cpus %s",
                 workers.text, workers.text, workers.text, workers.text);
}

static void examine_siblings(const struct host *host, struct finding *finding)
{
    note_found(finding, "each worker has a core to itself");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &host->workers))
            continue;
        cpu_set_t core =
            as_cpus(read_setting(host, CPU_FOLDER "/cpu%d/topology/thread_siblings_list", cpu));
        for (int sibling = 0; sibling < CPU_SETSIZE; sibling++) {
            bool is_worker = CPU_ISSET(sibling, &host->workers);
            if (sibling == cpu || !CPU_ISSET(sibling, &core) ||
                (!is_worker && CPU_ISSET(sibling, &host->topology.isolated)))
                continue;
            note_found(finding, "CPU %d shares its core with CPU %d", cpu, sibling);
            note_fix(finding,
                     "keep CPU %d idle: leave it out of --cpus and add it to isolcpus, or turn "
                     "SMT off with echo off > " CPU_FOLDER "/smt/control",
                     sibling);
            return;
        }
    }
}

static void examine_governor(const struct host *host, struct finding *finding)
{
    note_found(finding, "none; the firmware or the hypervisor sets the frequency");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &host->workers))
            continue;
        struct setting governor =
            read_setting(host, CPU_FOLDER "/cpu%d/cpufreq/scaling_governor", cpu);
        if (strcmp(governor.text, "performance") == 0) {
            note_found(finding, "performance");
        } else if (*governor.text) {
            note_found(finding, "%s on CPU %d, which slows it after idling", governor.text, cpu);
            note_fix(finding, "cpupower -c %s frequency-set -g performance",
                     as_list(&host->workers).text);
            return;
        }
    }
}

static void examine_core_types(const struct host *host, struct finding *finding)
{
    cpu_set_t usable;
    CPU_OR(&usable, &host->topology.allowed, &host->topology.isolated);
    cpu_set_t slow = topology_read_slow_cpus(host->root, &usable);
    if (CPU_COUNT(&slow) == 0) {
        note_found(finding, "all alike");
        return;
    }
    cpu_set_t fast;
    CPU_XOR(&fast, &usable, &slow);
    note_found(finding, "CPUs %s are fast, and %s slow", as_list(&fast).text, as_list(&slow).text);
    if (!holds_workers(host, fast))
        note_fix(finding, "put the workers on fast cores, with --cpus from %s",
                 as_list(&fast).text);
}

/* In microseconds, for the deepest state that the CPU may enter. */
static long idle_exit_time(const struct host *host, int cpu)
{
    long longest = 0;
    for (int state = 0;; state++) {
        struct setting latency =
            read_setting(host, CPU_FOLDER "/cpu%d/cpuidle/state%d/latency", cpu, state);
        struct setting disabled =
            read_setting(host, CPU_FOLDER "/cpu%d/cpuidle/state%d/disable", cpu, state);
        if (!*latency.text)
            return longest;
        if (strcmp(disabled.text, "1") != 0)
            longest = MAX(longest, strtol(latency.text, NULL, 10));
    }
}

static void examine_idle_states(const struct host *host, struct finding *finding)
{
    long longest = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &host->workers))
            longest = MAX(longest, idle_exit_time(host, cpu));
    if (longest == 0)
        note_found(finding, "none; the firmware or the hypervisor decides");
    else
        note_found(finding, "the deepest takes %ld µs to leave", longest);
    if (longest > SHALLOW_IDLE_US)
        note_fix(finding,
                 "a request that wakes the worker waits that long: cpupower -c %s "
                 "idle-set -D %d",
                 as_list(&host->workers).text, SHALLOW_IDLE_US);
}

static void *try_fifo(void *is_allowed)
{
    struct sched_param lowest = {.sched_priority = 1};
    *(bool *)is_allowed = sched_setscheduler(0, SCHED_FIFO, &lowest) == 0;
    return NULL;
}

/* Limits, capabilities and cgroups all have a say, so a thread tries it. */
static void examine_fifo(const struct host *host, struct finding *finding)
{
    (void)host;
    bool is_allowed = false;
    pthread_t thread;
    if (pthread_create(&thread, NULL, try_fifo, &is_allowed) == 0)
        pthread_join(thread, NULL);
    note_found(finding, is_allowed ? "allowed" : "not allowed");
    if (!is_allowed)
        note_fix(finding, "a stream with fifo needs it: set LimitRTPRIO= under systemd, "
                          "--cap-add SYS_NICE under Docker, or rtprio in limits.conf");
}

static void examine_throttling(const struct host *host, struct finding *finding)
{
    double share = realtime_host_share(host->root);
    if (share >= 1) {
        note_found(finding, "none");
        return;
    }
    note_found(finding, "real-time threads get %.0f%% of the time", 100 * share);
    note_fix(finding, "a worker with fifo takes short sleeps to stay below that; to let it poll "
                      "without any, set the sysctl kernel.sched_rt_runtime_us to -1");
}

static void examine_numa(const struct host *host, struct finding *finding)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/sys/devices/system/node/node[0-9]*", host->root);
    glob_t nodes = {0};
    glob(pattern, 0, NULL, &nodes);
    size_t node_count = nodes.gl_pathc;
    globfree(&nodes);
    if (node_count <= 1) {
        note_found(finding, "not needed, with one node");
    } else if (mbind(NULL, 0, MPOL_DEFAULT, NULL, 0, 0) == 0) {
        note_found(finding, "works, over %zu nodes", node_count);
    } else {
        note_found(finding, "denied, so memory can lie on any of %zu nodes: %m", node_count);
        note_fix(finding, "allow mbind and get_mempolicy (Docker's --cap-add SYS_NICE), or keep "
                          "the container to one node with --cpuset-cpus and --cpuset-mems");
    }
}

static void examine_huge_pages(const struct host *host, struct finding *finding)
{
    static const char path[] = "/sys/kernel/mm/transparent_hugepage/enabled";
    struct setting choices = read_setting(host, "%s", path);
    const char *chosen = strchr(choices.text, '[');
    if (!chosen) {
        note_found(finding, "this kernel has no transparent huge pages");
        note_fix(finding, "for large models, use a kernel with CONFIG_TRANSPARENT_HUGEPAGE");
        return;
    }
    chosen++;
    note_found(finding, "transparent, set to %.*s", (int)strcspn(chosen, "]"), chosen);
    if (strncmp(chosen, "never", strlen("never")) == 0)
        note_fix(finding, "large models miss the TLB more: echo madvise > %s", path);
}

static void examine_clock(const struct host *host, struct finding *finding)
{
    static const char path[] = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    struct setting source = read_setting(host, "%s", path);
    note_found(finding, "%s", *source.text ? source.text : "unknown");
    if (strcmp(source.text, "hpet") == 0 || strcmp(source.text, "acpi_pm") == 0 ||
        strcmp(source.text, "jiffies") == 0)
        note_fix(finding, "reading the time is a system call; if the TSC is stable, echo tsc > %s",
                 path);
}

static void examine_instruction_set(const struct host *host, struct finding *finding)
{
    (void)host;
    enum isa best = ISA_COUNT - 1;
    while (best > ISA_GENERIC && !isa_available(best))
        best--;
    struct error refusal;
    bool usable = isa_check(&refusal) == 0;
    note_found(finding, "%s", usable ? isa_name(isa_in_use) : refusal.message);
    if (!usable || isa_in_use != best)
        note_fix(finding, "unset RINGSIDE_ISA, to use %s", isa_name(best));
    else if (best == ISA_GENERIC)
        note_fix(finding, "use a processor with AVX2 and FMA, AVX-512 or NEON; in a "
                          "virtual machine, pass the host's CPU model through");
}

const struct host_check host_checks[] = {
    {"io_uring", examine_io_uring},
    {"memlock", examine_memlock},
    {"/dev/shm", examine_shared_memory},
    {"CPUs", examine_cpu_count},
    {"CPU quota", examine_quota},
    {"isolated CPUs", examine_isolation},
    {"SMT siblings", examine_siblings},
    {"core types", examine_core_types},
    {"governor", examine_governor},
    {"idle states", examine_idle_states},
    {"SCHED_FIFO", examine_fifo},
    {"real-time limit", examine_throttling},
    {"NUMA binding", examine_numa},
    {"huge pages", examine_huge_pages},
    {"clock source", examine_clock},
    {"instruction set", examine_instruction_set},
    {0},
};
