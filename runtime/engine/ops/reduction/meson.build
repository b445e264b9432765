runtime_sources += files('cumulative.c', 'family.c', 'order.c', 'reduce.c')
