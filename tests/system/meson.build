sanitized = get_option('b_sanitize') != 'none'

puppet_command = executable(
  'ringside-with-puppets',
  'support/puppet_backend.c',
  objects: ringside_command.extract_all_objects(recursive: false),
  dependencies: runtime_dep,
  link_args: '-Wl,--wrap=backends_choose',
)

fault_shim = static_library('fault_shim', 'support/fault_shim.c', c_args: '-fno-sanitize=all')
fault_wrapping = []
foreach call : [
  'bind', 'chmod', 'fsync', 'listen', 'mkdirat', 'mknodat', 'mmap64', 'openat64',
  'posix_fallocate64', 'pread64', 'pthread_create', 'renameat', 'shm_unlink', 'unlink', 'unlinkat',
  'write',
]
  fault_wrapping += '-Wl,--wrap=' + call
endforeach

faulty_command = executable(
  'ringside-with-faults',
  objects: ringside_command.extract_all_objects(recursive: false),
  link_whole: fault_shim,
  dependencies: runtime_dep,
  link_args: fault_wrapping,
)

executable('driver', 'support/driver.c', dependencies: client_static)

system_arguments = [
  '-DSANITIZED=@0@'.format(sanitized.to_int()),
  '-DCOMMAND_PATH="@0@"'.format(ringside_command.full_path()),
  '-DFAULTY_COMMAND_PATH="@0@"'.format(faulty_command.full_path()),
  '-DPUPPET_COMMAND_PATH="@0@"'.format(puppet_command.full_path()),
]
system_dependencies = [ringside_dep, dependency('jansson'), dependency('numa'), liburing, threads]

system_support = static_library(
  'support',
  'support/faults.c',
  'support/files.c',
  'support/harness.c',
  'support/models.c',
  'support/onnx_writer.c',
  'support/peer.c',
  'support/process.c',
  'support/puppet.c',
  'support/runtime.c',
  'support/users.c',
  'support/witness.c',
  shm_sources,
  c_args: system_arguments,
  include_directories: client_include,
  dependencies: system_dependencies,
)

system_groups = [
  'access',
  'bad_peers',
  'bad_rings',
  'churn',
  'connections',
  'failures',
  'generations',
  'host',
  'instances',
  'isolation',
  'loading',
  'protocol',
  'refusals',
  'saved_state',
  'scheduling',
  'shortages',
  'slots',
  'starting',
  'states',
  'streams',
  'swaps_under_load',
  'tensors',
  'waiting',
  'wake_ups',
  'weights_in_memory',
  'windows',
  'work_ahead',
]

system_sources = []
foreach group : system_groups
  system_sources += group + '.c'
endforeach

system_tests = executable(
  'system-tests',
  system_sources,
  c_args: system_arguments,
  include_directories: client_include,
  link_with: system_support,
  dependencies: system_dependencies,
)

# ThreadSanitizer would otherwise wait a second at the end of each of hundreds of processes.
system_environment = environment()
system_environment.append('TSAN_OPTIONS', 'atexit_sleep_ms=0', separator: ':')

foreach group : system_groups
  test(
    'system-' + group,
    system_tests,
    args: group,
    depends: [ringside_command, faulty_command, puppet_command],
    env: system_environment,
    protocol: 'tap',
    suite: 'concurrent',
    timeout: 600,
  )
endforeach

if not sanitized
  allocations = shared_library('allocations', 'support/allocations.c')
  steady_state = executable(
    'steady-state',
    'steady_state.c',
    c_args: system_arguments + ['-DALLOCATIONS_PATH="@0@"'.format(allocations.full_path())],
    include_directories: client_include,
    link_with: [system_support, allocations],
    dependencies: system_dependencies,
  )
  # Both sides spin, each on a CPU of its own.
  test(
    'system-steady_state',
    steady_state,
    depends: ringside_command,
    is_parallel: false,
    protocol: 'tap',
    timeout: 600,
  )
endif
