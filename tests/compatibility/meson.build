test(
  'released_layouts',
  executable(
    'test_released',
    'test_public_functions.c',
    'test_public_layouts.c',
    'test_wire_layouts.c',
    include_directories: client_include,
    dependencies: criterion,
  ),
)
