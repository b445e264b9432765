runtime_sources += files(
  'convert.c',
  'digest.c',
  'error.c',
  'file.c',
  'json.c',
  'log.c',
  'mailbox.c',
  'pages.c',
  'pool.c',
  'reclaim.c',
  'tensors.c',
  'text.c',
)
