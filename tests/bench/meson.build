test(
  'histogram',
  executable(
    'test_histogram',
    'test_histogram.c',
    '../../runtime/cli/bench_histogram.c',
    include_directories: runtime_include,
    dependencies: criterion,
  ),
  timeout: 300,
)
