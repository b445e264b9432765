/* Deals items to cores that may differ in speed. Each core takes those of its own hand from the
 * front, and then helps with the others' from the back. Every item is taken exactly once. */
#pragma once

#include "base/threads/team.h"

#include <stddef.h>

typedef void deal_job(const void *context, struct team_part part, size_t item);

/* As team_run(). Looking at another hand costs a trip to that core, so an item should take many
 * microseconds. */
void team_deal(unsigned max_parts, size_t items, deal_job *job, const void *context);
