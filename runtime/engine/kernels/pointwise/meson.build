kernel_sources += files('chain.c', 'move.c', 'reduce.c')
