runtime_sources += files(
  'carry.c',
  'frames.c',
  'handover.c',
  'key_image.c',
  'keyed_state.c',
  'keys.c',
  'saved_keys.c',
  'work_ahead.c',
)
