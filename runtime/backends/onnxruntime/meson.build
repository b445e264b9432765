runtime_sources += files('api.c', 'encoder.c', 'onnxruntime.c', 'parts.c', 'run.c')
