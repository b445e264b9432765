runtime_sources += files('lightgbm.c', 'sections.c', 'trees.c')
