/* A mailbox: two threads post LETTERS letters each, while the owner delivers them or sleeps with no
 * timeout. Checked: every letter is delivered once, in its sender's order, without a data race. */

byte delivered;
#define all_is_well (delivered == 2 * LETTERS)

hidden int LETTERS;

#include "memory.pml"

#define OWNER 0
#define SENDERS (1 << 1 | 1 << 2)
#define MOST_LETTERS 4

/* Letters are numbered from 1, the two senders' in turn. */
#define newest 0
#define asleep 1
#define contents(letter) (1 + (letter))
#define wake (2 + MOST_LETTERS)

byte next[1 + MOST_LETTERS];
bool is_delivered[1 + MOST_LETTERS];

/* assumed: io_wake */
inline io_wake() { raise_signal(wake) }

/* assumed: io_dispatch */
inline io_dispatch()
{
    if
    :: seen -> seen = 0; lower_signal(wake, _)
    :: else -> await_signal(wake)
    fi
}

/* runtime/base/mailbox.c: mailbox_post */
inline mailbox_post()
{
    load(newest, SEQ_CST, seen); /* needs RELAXED */
    do
    ::  touch(contents(letter));
        next[letter] = seen;
        expected_newest = seen;
        compare_exchange(newest, expected_newest, letter, SEQ_CST, seen);
        if
        :: seen == expected_newest -> break
        :: else
        fi
    od;
    exchange(asleep, false, SEQ_CST, seen);
    if
    :: seen -> io_wake()
    :: else
    fi
}

/* runtime/base/mailbox.c: mailbox_sleep */
inline mailbox_sleep()
{
    store(asleep, true, SEQ_CST);
    load(newest, SEQ_CST, seen);
    io_dispatch();
    store(asleep, false, RELAXED)
}

/* runtime/base/mailbox.h: mailbox_has_mail */
inline mailbox_has_mail() { load(newest, RELAXED, seen) }

/* runtime/base/mailbox.c: mailbox_deliver */
inline mailbox_deliver()
{
    exchange(newest, 0, SEQ_CST, letter); /* needs ACQUIRE */
    do
    :: letter ->
        touch(contents(letter));
        seen = next[letter];
        next[letter] = oldest;
        oldest = letter;
        letter = seen
    :: else -> break
    od;
    do
    :: oldest ->
        assert(!is_delivered[oldest] && (oldest <= 2 || is_delivered[oldest - 2]));
        is_delivered[oldest] = true;
        delivered++;
        oldest = next[oldest]
    :: else -> break
    od
}

proctype sender(byte me)
{
    byte letter = me, seen, expected_newest;
    atomic {
        do
        :: letter <= 2 * LETTERS -> mailbox_post(); letter = letter + 2
        :: else -> break
        od
    }
}

proctype owner()
{
    byte me = OWNER, letter, oldest, seen;
    atomic {
        do
        ::  mailbox_has_mail();
            if
            :: seen -> mailbox_deliver()
            :: else -> mailbox_sleep()
            fi
        od
    }
}

init
{
    byte letter;
    atomic {
        parameter(LETTERS);
        start_memory();
        d_step {
            declare_atomic(newest, SENDERS | 1 << OWNER);
            declare_atomic(asleep, SENDERS);
            for (letter : 1 .. MOST_LETTERS) {
                declare_plain(contents(letter))
            }
            declare_signal(wake)
        }
        run owner();
        run sender(1);
        run sender(2)
    }
}
