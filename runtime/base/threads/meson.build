runtime_sources += files('deal.c', 'interrupt.c', 'mailbox.c', 'pool.c', 'reclaim.c', 'team.c', 'thread.c')
