kernel_sources += files('depthwise.c', 'direct.c', 'pool.c', 'stage.c')
kernel_common_sources += files('plan.c')
