test(
  'settings',
  executable(
    'test_settings',
    'test_config.c',
    'test_topology.c',
    dependencies: [runtime_dep, criterion],
  ),
  timeout: 300,
)
