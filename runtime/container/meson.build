runtime_sources += files(
  'carry.c',
  'compiled.c',
  'container.c',
  'generation.c',
  'instances.c',
  'keyed_state.c',
  'keys.c',
  'lease.c',
  'options.c',
  'signature.c',
  'trial.c',
  'weights.c',
)
