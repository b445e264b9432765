subdir('exec')
subdir('graph')
subdir('kernels')
subdir('ops')
subdir('plan')

runtime_libraries += kernels_library
