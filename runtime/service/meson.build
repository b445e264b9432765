runtime_sources += files(
  'local.c',
  'model_files.c',
  'model_report.c',
)
