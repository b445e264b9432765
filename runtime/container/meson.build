runtime_sources += files(
  'carry.c',
  'compiled.c',
  'generation.c',
  'instances.c',
  'options.c',
  'signature.c',
  'trial.c',
  'weights.c',
)
