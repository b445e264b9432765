runtime_sources += files('ahead.c', 'instances.c', 'native.c', 'report.c', 'run.c', 'timing.c')
