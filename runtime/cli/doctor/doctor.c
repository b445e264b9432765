#include "base/json.h"
#include "cli/commands.h"
#include "cli/doctor/host_checks.h"
#include "cli/output.h"

#include <string.h>

#define FIX_COLUMNS 72

static const struct option_spec doctor_flags[] = {
    {"cpus", "LIST", "the CPUs meant for workers (default: where `serve` would go)", false},
    {0},
};

static int choose_workers(const struct arguments *arguments, struct host *host, struct error *error)
{
    const char *list = flag_value(arguments, "cpus");
    if (list && parse_cpu_list(list, &host->workers, error) < 0)
        return fail_within(error, WRONG_USAGE, "--cpus");
    if (!list) {
        int cpu = topology_choose_cpu(&host->topology, &host->workers);
        CPU_SET(cpu, &host->workers);
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &host->workers) && topology_check_cpu(&host->topology, cpu, error) < 0)
            return -EINVAL;
    return 0;
}

static json_t *examine_host(const struct host *host)
{
    json_t *checks = json_array();
    for (const struct host_check *check = host_checks; check->name; check++) {
        struct finding finding = {0};
        check->examine(host, &finding);
        json_t *entry = json_pack("{ss sb so so}", "name", check->name, "ok", !*finding.fix,
                                  "found", json_text(finding.found), "fix",
                                  json_text(*finding.fix ? finding.fix : NULL));
        checks = json_append(checks, entry);
    }
    char workers[CPU_LIST_SIZE];
    format_cpu_list(&host->workers, workers, sizeof workers);
    return json_pack("{ss so}", "cpus", workers, "checks", checks);
}

static void add_fix(struct table *table, const char *fix)
{
    for (const char *label = "fix: "; *fix; label = "     ") {
        size_t length = strlen(fix);
        const char *blank = length > FIX_COLUMNS ? memrchr(fix, ' ', FIX_COLUMNS) : NULL;
        if (blank)
            length = (size_t)(blank - fix);
        table_add_row(table, (const char *[]){"", "", NULL});
        table_add(table, "%s%.*s", label, (int)length, fix);
        fix += length + (blank != NULL);
    }
}

static int print_findings(const json_t *report, struct error *error)
{
    print_line("For workers on CPU %s:", member_text(report, "cpus"));
    struct table table = {.columns = 3};
    size_t i;
    const json_t *check;
    json_array_foreach (json_object_get(report, "checks"), i, check) {
        table_add_row(&table, (const char *[]){member_is_true(check, "ok") ? "ok" : "warning",
                                               member_text(check, "name"),
                                               member_text(check, "found"), NULL});
        add_fix(&table, member_text(check, "fix"));
    }
    return table_print(&table, error);
}

static int doctor(const struct arguments *arguments, struct error *error)
{
    struct host host = {.root = ""};
    int status = topology_read(&host.topology, error);
    if (status == 0)
        status = choose_workers(arguments, &host, error);
    return status < 0 ? status
                      : print_report(arguments, examine_host(&host), print_findings, error);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "report what will hurt latency on this host, with each fix",
    .details = "Run it as the runtime's user and in its container, since limits differ.\n"
               "It changes nothing, and warnings do not affect its exit status.",
    .flags = {doctor_flags},
    .run = doctor,
};
