kernel_sources += files('activation.c')
