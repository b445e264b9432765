/* The test's side of the fault board. */
#pragma once

#include "fault_board.h"

#include <stdbool.h>

extern struct fault_board *faults;

/* Later runtimes are the copy of the command that obeys the board. */
void use_faults(void);

/* Calls `attempt` until no fault is left to try, and returns how many there were. Each attempt
 * meets one, between its faults_begin() and faults_end(): at each site in turn or, in the long
 * form, at each call. */
int try_each_fault(int calls, enum fault_effect effect, void (*attempt)(void));

/* At each `stride`th call, or BY_SITE. */
#define BY_SITE 0
int try_calls(int calls, int stride, enum fault_effect effect, void (*attempt)(void));

void faults_begin(void);

/* Whether a fault has struck. */
bool faults_end(void);

/* Until faults_end(). */
void stall(int calls);
