executable(
  'engine_driver',
  'engine_driver.c',
  dependencies: runtime_dep,
  link_args: quick_start + [
    '-Wl,--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=region_allocate',
    '-Wl,--wrap=batch_multiply',
  ],
)
