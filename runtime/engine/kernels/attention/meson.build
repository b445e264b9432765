kernel_sources += files('attention.c')
