runtime_sources += files('native.c', 'report.c', 'run.c', 'timing.c')
