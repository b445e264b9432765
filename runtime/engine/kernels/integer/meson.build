kernel_sources += files('depthwise.c', 'finish.c', 'integer.c', 'product.c', 'runs.c')
kernel_common_sources += files('pack.c')
