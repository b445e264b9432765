# The package has the command inside it, so that serve() always starts the matching runtime.
wheel_targets += custom_target(
  'packaged-command',
  input: ringside_command,
  output: 'ringside',
  command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'],
  build_by_default: true,
  install: is_wheel,
  install_dir: package_folder / 'bin',
  install_tag: 'python-runtime',
)
