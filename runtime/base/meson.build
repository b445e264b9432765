runtime_sources += files(
  'error.c',
  'file.c',
  'json.c',
  'log.c',
  'pages.c',
  'tensors.c',
  'text.c',
)
