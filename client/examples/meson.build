executable(
  'cartpole-balance',
  'cartpole/balance.c',
  'cartpole/cart.c',
  dependencies: [ringside_dep, libm, threads],
)
executable('robot', 'robot.c', dependencies: [ringside_dep, threads])

if add_languages('cpp', required: get_option('tests'), native: false)
  executable(
    'strategy',
    'strategy.cpp',
    dependencies: [ringside_dep, threads],
    override_options: ['cpp_std=c++17'],
  )
endif
