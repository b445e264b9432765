runtime_sources += files('choice.c')

subdir('cuda')
subdir('native')
