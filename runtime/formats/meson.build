runtime_sources += files(
  'archive.c',
  'format.c',
  'npy.c',
  'npz.c',
  'safetensors.c',
  '../base/convert.c',
  '../sched/topology.c',
  '../service/settings.c',
)

subdir('lightgbm')
subdir('onnx')
