kernel_sources += files('chain.c', 'convert.c', 'move.c', 'reduce.c', 'resample.c', 'typed.c')
