/* The well-behaved client: a process that keeps sending, and checks every answer, while a test
 * misbehaves. It counts on "counter", where an answer that is lost or repeated shows in the total
 * and the step. It also asks "layers", which a test can update between variants 1 and 2. */
#pragma once

#include "runtime.h"

/* Like SERVE(), with those two models and "negate", and then starts the witness. */
void serve_with_witness(const char *const *arguments);
#define SERVE_WITNESSED(...) serve_with_witness(WORDS(__VA_ARGS__))

/* Waits until it has had answers to requests that it sent after this call. */
void witness_check(void);

/* Prints the round trips of "layers" since the last call. `label` can be NULL, to print nothing. */
void witness_report(const char *label);

/* Checks that it was content, and that the runtime then falls idle. */
void witness_dismiss(void);
