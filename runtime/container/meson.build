runtime_sources += files(
  'options.c',
)
