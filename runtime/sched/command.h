/* Requests that reset, read or write a channel's states instead of running the model. */
#pragma once

#include "sched/channel.h"

/* `command` is the request's flags among REQUEST_COMMANDS. */
int command_obey(struct channel *channel, struct lease *lease, struct flight *flight,
                 uint32_t command);
