runtime_sources += files(
  'digest.c',
  'error.c',
  'file.c',
  'json.c',
  'log.c',
  'pages.c',
  'reclaim.c',
  'tensors.c',
  'text.c',
)
