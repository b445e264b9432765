# What a host needs besides the programs. The install tags let a wheel leave it out.
paths = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'sysconfdir': get_option('prefix') / get_option('sysconfdir'),
}

configure_file(
  input: 'ringside.service.in',
  output: '@BASENAME@',
  configuration: paths,
  install_dir: 'lib/systemd/system',
  install_tag: 'deploy',
)

# As an example only, so that installing again never replaces a host's own.
install_data(
  'ringside.ini',
  install_dir: get_option('datadir') / 'ringside',
  install_tag: 'deploy',
)

manual = [find_program('python3'), files('manual.py'), meson.project_version(), '@OUTPUT@', '@INPUT@']

custom_target(
  input: [
    'ringside.3.in',
    '../../include/ringside/tensor.h',
    '../../include/ringside/client.h',
    '../../include/ringside/admin.h',
  ],
  output: 'ringside.3',
  command: manual,
  install: true,
  install_dir: get_option('mandir') / 'man3',
  install_tag: 'man',
)

foreach word : import('fs').read(symbols).split()
  if word.startswith('ringside_')
    install_symlink(
      word.strip(';') + '.3',
      pointing_to: 'ringside.3',
      install_dir: get_option('mandir') / 'man3',
      install_tag: 'man',
    )
  endif
endforeach

if meson.can_run_host_binaries()
  custom_target(
    input: ['ringside.1.in', ringside_command],
    output: 'ringside.1',
    command: manual,
    env: {'ASAN_OPTIONS': 'detect_leaks=0'},
    install: true,
    install_dir: get_option('mandir') / 'man1',
    install_tag: 'man',
  )
endif
