shm_sources = files(
  'paths.c',
  'segment.c',
  'tensor.c',
)
