/* The classic two-thread tests, which show that memory.pml reorders what it should and no more. */

bool done[2];
byte result[2];

/* Store buffering: each thread stores, then loads the other's location. One must see the other. */
#define all_is_well (done[0] && done[1] && (TEST > WITH_SEQ_CST || result[0] || result[1]))
#define WITH_FENCES 0
#define WITH_SEQ_CST 1

/* Message passing: whoever sees the flag sees the data, whether that is atomic or plain. */
#define ATOMIC_MESSAGE 2
#define PLAIN_MESSAGE 3

hidden int TEST;

#include "memory.pml"

#define flag(thread) (thread)
#define data 2
#define plain_data 3

proctype thread(byte me)
{
    atomic {
        if
        :: TEST == WITH_FENCES && me == 0 ->
            store(flag(0), 1, RELAXED);
            thread_fence(SEQ_CST);
            load(flag(1), RELAXED, result[0])
        :: TEST == WITH_FENCES && me == 1 ->
            store(flag(1), 1, RELAXED);
            thread_fence(SEQ_CST);
            load(flag(0), RELAXED, result[1])
        :: TEST == WITH_SEQ_CST ->
            store(flag(me), 1, SEQ_CST);
            load(flag(1 - me), SEQ_CST, result[me])
        :: TEST == ATOMIC_MESSAGE && me == 0 ->
            store(data, 1, RELAXED);
            store(flag(0), 1, RELEASE)
        :: TEST == ATOMIC_MESSAGE && me == 1 ->
            load(flag(0), ACQUIRE, result[0]);
            load(data, RELAXED, result[1]);
            assert(!result[0] || result[1])
        :: TEST == PLAIN_MESSAGE && me == 0 ->
            touch(plain_data);
            store(flag(0), 1, RELEASE)
        :: TEST == PLAIN_MESSAGE && me == 1 ->
            load(flag(0), ACQUIRE, result[0]);
            if
            :: result[0] -> touch(plain_data)
            :: else
            fi
        fi;
        done[me] = true
    }
}

init
{
    atomic {
        parameter(TEST);
        start_memory();
        d_step {
            declare_atomic(flag(0), 1 << 1);
            declare_atomic(flag(1), 1 << 0);
            declare_atomic(data, 1 << 1);
            declare_plain(plain_data)
        }
        run thread(0);
        run thread(1)
    }
}
