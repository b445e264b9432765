executable(
  'cartpole-balance',
  'cartpole/balance.c',
  'cartpole/cart.c',
  dependencies: [ringside_dep, libm, threads],
)
executable('robot', 'robot.c', dependencies: [ringside_dep, threads])
kalman_plugin = shared_module(
  'kalman',
  'kalman.c',
  name_prefix: '',
  include_directories: public_include,
)

if add_languages('cpp', required: get_option('tests'), native: false)
  executable(
    'strategy',
    'strategy.cpp',
    dependencies: [ringside_dep, threads],
    override_options: ['cpp_std=c++17'],
  )
endif
