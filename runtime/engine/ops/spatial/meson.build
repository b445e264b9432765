runtime_sources += files(
  'conv.c',
  'conv_direct.c',
  'conv_rewrites.c',
  'family.c',
  'global_pool.c',
  'pad.c',
  'pool.c',
  'resize.c',
  'resize_run.c',
  'unpool.c',
  'window.c',
)
