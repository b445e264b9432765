#include "base/mailbox.h"

/* Both sides store and then load, all seq_cst, so that one of them sees the other. */

void mailbox_post(struct mailbox *mailbox, struct letter *letter, struct io_loop *from)
{
    struct letter *newest = atomic_load(&mailbox->newest);
    do
        letter->next = newest;
    while (!atomic_compare_exchange_weak(&mailbox->newest, &newest, letter));
    if (atomic_exchange(&mailbox->asleep, false))
        io_wake(from, mailbox->loop);
}

void mailbox_sleep(struct mailbox *mailbox, int64_t deadline)
{
    atomic_store(&mailbox->asleep, true);
    io_dispatch(mailbox->loop, atomic_load(&mailbox->newest) ? 0 : deadline);
    atomic_store_explicit(&mailbox->asleep, false, memory_order_relaxed);
}

void mailbox_deliver(struct mailbox *mailbox)
{
    struct letter *oldest = NULL;
    struct letter *next;
    for (struct letter *letter = atomic_exchange(&mailbox->newest, NULL); letter; letter = next) {
        next = letter->next;
        letter->next = oldest;
        oldest = letter;
    }
    for (struct letter *letter = oldest; letter; letter = next) {
        next = letter->next;
        letter->deliver(letter);
    }
}
