runtime_sources += files('family.c')
