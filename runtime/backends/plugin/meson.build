runtime_sources += files('describe.c', 'plugin.c')
