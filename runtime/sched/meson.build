runtime_sources += files(
  'channel.c',
  'guard.c',
  'request.c',
  'stream.c',
  'topology.c',
  'turns.c',
  'worker.c',
)
