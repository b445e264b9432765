kernel_sources += files('finish.c', 'integer.c', 'product.c', 'runs.c')
kernel_common_sources += files('pack.c')
