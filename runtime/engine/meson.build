subdir('graph')
subdir('kernels')
subdir('ops')
subdir('plan')
