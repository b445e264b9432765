/* The test's side of the puppet. */
#pragma once

#include "puppet_board.h"
#include "runtime.h"

extern struct puppet_board *board;

const char *puppet_model(enum puppet_kind kind, int weight);

/* Later runtimes are the copy of the command that knows puppets. */
void use_puppets(void);

/* Like SERVE(), with a prompt puppet of weight 1 as the model "puppet". */
void serve_with_puppet(const char *const *arguments);
#define SERVE_PUPPET(...) serve_with_puppet(WORDS(__VA_ARGS__))

/* Returns like update(). */
int64_t puppet_update(const char *model, int weight);

#define ORDER(channel, ...) prepare(channel, &(struct puppet_order){__VA_ARGS__})
#define SEND(channel, ...) submit(ORDER(channel, __VA_ARGS__))

/* Waits for success and releases the request. */
struct puppet_answer puppet_collect(ringside_request *request);

/* Keeps a stream's worker inside one run until release_worker(), and empties the log. */
#define HOLDING_GATE (PUPPET_GATES - 1)
void hold_worker(const char *stream);
void release_worker(void);

/* Checks the tags of all the runs that have started, in their order. */
void check_log(const char *place, const int *tags, size_t count);
#define CHECK_RAN(...) check_log(HERE, (int[]){__VA_ARGS__}, COUNT(((int[]){__VA_ARGS__})))
