#include "users.h"

#include "harness.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

void admit_other_users(uid_t owner)
{
    umask(022);
    if (geteuid() != 0 || chown(".", owner, owner) < 0)
        skip("acting as other users needs root");
    CHECK_OK(chmod(".", 0755));
}

void become(uid_t user, gid_t group, gid_t supplementary)
{
    CHECK_OK(setgroups(1, &supplementary));
    CHECK_OK(setresgid(group, group, group));
    CHECK_OK(setresuid(user, user, user));
}

void act_as(uid_t user, gid_t group, gid_t supplementary, void (*body)(void))
{
    pid_t child = fork_child();
    if (child == 0) {
        become(user, group, supplementary);
        body();
        _exit(0);
    }
    CHECK_EQUAL(exit_status(child), 0);
}

void connect_as(uid_t user)
{
    CHECK_OK(seteuid(user));
    /* A change of user clears both. */
    CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
}
