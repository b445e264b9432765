#include "base/threads/deal.h"

#include <stdatomic.h>

/* No more items are claimed than a hand has, so its two ends cannot cross. */
struct hand {
    _Alignas(128) atomic_size_t claimed;
    atomic_size_t taken_from_back;
};

struct deal {
    size_t items;
    deal_job *job;
    const void *context;
    struct hand *hands;
};

static size_t count_up(atomic_size_t *counter)
{
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static void take_items(const void *context, struct team_part part)
{
    const struct deal *deal = context;
    for (unsigned i = 0; i < part.count; i++) {
        unsigned owner = (part.index + i) % part.count;
        struct hand *hand = &deal->hands[owner];
        size_t first = deal->items * owner / part.count;
        size_t end = deal->items * (owner + 1) / part.count;
        for (size_t next = first; count_up(&hand->claimed) < end - first;)
            deal->job(deal->context, part,
                      owner == part.index ? next++ : end - 1 - count_up(&hand->taken_from_back));
    }
}

void team_deal(unsigned max_parts, size_t items, deal_job *job, const void *context)
{
    struct hand hands[MAX_TEAM_THREADS];
    unsigned parts = items < max_parts ? (unsigned)items : max_parts;
    for (unsigned i = 0; i < parts; i++) {
        atomic_init(&hands[i].claimed, 0);
        atomic_init(&hands[i].taken_from_back, 0);
    }
    if (parts > 0)
        team_run(parts, take_items, &(struct deal){items, job, context, hands});
}
