subdir('lightgbm')
subdir('onnx')
