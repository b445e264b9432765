runtime_sources += files(
  'attributes.c',
  'cell_ops.c',
  'family.c',
  'rewrites.c',
  'sequence.c',
  'sequence_float32.c',
  'sequence_wide.c',
)
