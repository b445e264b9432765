runtime_sources += files(
  'channel.c',
  'command.c',
  'doorbell.c',
  'guard.c',
  'in_flight.c',
  'latest.c',
  'request.c',
  'stream.c',
  'topology.c',
  'turns.c',
  'worker.c',
)
