runtime_sources += files(
  'attention.c',
  'family.c',
  'fused.c',
  'heads.c',
  'linear.c',
  'recognized.c',
  'rewrites.c',
  'rotary.c',
  'wide.c',
)
