runtime_sources += files(
  'archive.c',
  'format.c',
  'ini_file.c',
  'npy.c',
  'npz.c',
  'safetensors.c',
  '../base/convert.c',
  '../sched/topology.c',
  '../service/config.c',
  '../service/settings.c',
)

subdir('lightgbm')
subdir('onnx')
