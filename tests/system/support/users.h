/* Acting as other users, which needs root. */
#pragma once

#include <sys/types.h>

/* Numbers that need no account. */
enum { OWNER = 61001, STRANGER = 61002, USERS = 61003, ADMINS = 61004 };

/* Opens the test's folder to them and gives it to `owner`, or skips the test. */
void admit_other_users(uid_t owner);

void become(uid_t user, gid_t group, gid_t supplementary);

/* Runs `body` in a child. */
void act_as(uid_t user, gid_t group, gid_t supplementary, void (*body)(void));

/* Connections that this process makes from now on are the user's. 0 is root again. */
void connect_as(uid_t user);
