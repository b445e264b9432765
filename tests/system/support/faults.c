#include "faults.h"

#include "files.h"
#include "runtime.h"

#include <string.h>

#define AT_A_NEW_SITE (-1)

struct fault_board *faults;

static int planned_calls;
static int planned_calls_to_spare;

void use_faults(void)
{
    faults = map_file(FAULT_BOARD, sizeof *faults);
    runtime.command = FAULTY_COMMAND_PATH;
}

int try_calls(int calls, int stride, enum fault_effect effect, void (*attempt)(void))
{
    if (stride == BY_SITE)
        memset((void *)faults->sites, 0, sizeof faults->sites);
    faults->effect = (int)effect;
    planned_calls = calls;
    for (int count = 0;; count++) {
        planned_calls_to_spare = stride == BY_SITE ? AT_A_NEW_SITE : count * stride;
        attempt();
        if (faults->strikes == 0) {
            CHECK(count > 0);
            return count;
        }
    }
}

int try_each_fault(int calls, enum fault_effect effect, void (*attempt)(void))
{
    return try_calls(calls, soaking() ? 1 : BY_SITE, effect, attempt);
}

void faults_begin(void)
{
    faults->strikes = 0;
    faults->calls_to_spare = planned_calls_to_spare;
    faults->calls = planned_calls;
}

bool faults_end(void)
{
    faults->calls = 0;
    return faults->strikes > 0;
}

void stall(int calls)
{
    faults->effect = STALL;
    planned_calls = calls;
    planned_calls_to_spare = 0;
    faults_begin();
}
