shm_sources = files(
  'tensor.c',
)
