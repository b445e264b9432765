runtime_sources += files(
  'channel.c',
  'command.c',
  'guard.c',
  'latest.c',
  'request.c',
  'stream.c',
  'topology.c',
  'turns.c',
  'worker.c',
)
