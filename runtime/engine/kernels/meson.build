# This folder needs only libc, libm and `runtime_include`, so that it can be cross-compiled alone.

# Each area adds to these: sources compiled once for every instruction set, and once in all.
kernel_sources = []
kernel_common_sources = files('isa.c')

subdir('activation')
subdir('attention')
subdir('cell')
subdir('convolution')
subdir('integer')
subdir('matrix')
subdir('normalize')
subdir('pointwise')
subdir('wide')

isa_flags = {'generic': []}
if host_machine.cpu_family() == 'x86_64'
  isa_flags += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma'],
  }
elif host_machine.cpu_family() == 'aarch64'
  isa_flags += {'neon': []}
endif

detection_flags = []
if get_option('emulate_avx512')
  emulation = meson.project_source_root() / 'tests/engine/kernels/emulation'
  detection_flags = ['-include', emulation / 'detection.h']
  emulation_flags = ['-mf16c', '-w', '-Wno-psabi', '-include', emulation / 'avx512.h']
  isa_flags += {'avx512': isa_flags['avx2'] + emulation_flags}
endif

# For the loops marked VECTORIZED. No kernel looks at errno or at floating-point exceptions.
loop_flags = ['-fopenmp-simd', '-fno-math-errno', '-fno-trapping-math']

isa_libraries = []
foreach isa, flags : isa_flags
  isa_libraries += static_library(
    'kernels_' + isa,
    kernel_sources,
    c_args: flags + loop_flags + ['-DKERNEL_ISA_' + isa.to_upper()],
    include_directories: runtime_include,
  )
endforeach

kernels_library = static_library(
  'kernels',
  kernel_common_sources,
  c_args: detection_flags,
  include_directories: runtime_include,
  link_whole: isa_libraries,
  dependencies: libm,
)
kernels_dep = declare_dependency(
  link_with: kernels_library,
  include_directories: runtime_include,
  dependencies: libm,
)
