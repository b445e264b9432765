ringside_command = executable(
  'ringside',
  'arguments.c',
  'help.c',
  'inputs.c',
  'main.c',
  'output.c',
  dependencies: runtime_dep,
  install: true,
)
