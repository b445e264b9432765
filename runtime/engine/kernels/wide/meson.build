kernel_sources += files('convert.c', 'evaluate.c', 'product.c')
