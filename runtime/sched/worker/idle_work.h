/* What a worker does for its channels while no request waits. All of this runs on the worker. */
#pragma once

#include "sched/stream.h"

void idle_work_start(struct stream *stream);

/* One short slice of reading weights, working ahead or warming up. Whether it got anywhere. */
bool idle_work_do_slice(struct stream *stream);

/* Call now and then while polling. Through a silence, interrupts and an SMT sibling push the last
 * model's weights and code out of the caches. */
void idle_work_keep_warm(struct stream *stream);

/* Call in place of a pause while polling. A larger model's weights stay in a shared cache only if
 * they are read all the time. False if it read nothing. */
bool idle_work_reread_weights(struct stream *stream);
