/* The client of a session. session.h has the language. */
#pragma once

#include "base/source.h"

/* Every whole message must get its reply. Gives the number of calls that were refused. */
int script_follow(const char *socket_path, struct bytes script);
