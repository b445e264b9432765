runtime_sources += files(
  'concat.c',
  'family.c',
  'gather.c',
  'generate.c',
  'indexing.c',
  'mask.c',
  'query.c',
  'rearrange.c',
  'reshape.c',
  'scatter.c',
  'simplify.c',
  'window.c',
)
