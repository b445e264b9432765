kernel_sources += files('cell.c')
