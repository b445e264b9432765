runtime_sources += files('choice.c')

subdir('native')
