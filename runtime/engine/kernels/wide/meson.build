kernel_sources += files('convert.c', 'evaluate.c', 'lines.c', 'product.c')
