kernel_sources += files('normalize.c', 'softmax.c')
