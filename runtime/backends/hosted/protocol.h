/* What the runtime and a child say to each other. Both are the same executable, so none of this has
 * a version. */
#pragma once

#include "shm/message.h"

/* The child's first argument. The others are struct child_settings' first three fields. */
#define CHILD_FLAG "--child"

/* The child's end of its socket, and of a pipe whose hang-up kills it. */
#define CHILD_SOCKET 3
#define CHILD_LIFELINE 4

/* The exit status of a child that has no memory to start, or to take a message. */
#define CHILD_OUT_OF_MEMORY 112

#define CHILD_MAX_MESSAGE_BYTES ((size_t)1 << 30)

enum child_message {
    /* On the child's socket, with no reply. */
    CHILD_CALL,    /* a new socket, for one of the calls below */
    CHILD_TERMS,   /* a loan's terms and its page, ahead of: */
    CHILD_CHANNEL, /* the channel's own terms and descriptors */
    CHILD_LOOK,    /* either way: a loan's page has changed */

    /* The calls, which a thread of its own answers. */
    CHILD_LOAD,     /* backend, options, whether to describe, the file -> description, weights */
    CHILD_EXTERNAL, /* from the child, within a load: a name -> that file */
    CHILD_FOLD,     /* weights */
    CHILD_WARM,
    CHILD_RUN, /* tensors, their values -> status, error, time, the outputs' shapes */
};
