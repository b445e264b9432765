foreach name : ['faulty_plugin', 'layers_plugin', 'old_onnxruntime']
  shared_module(name, name + '.c', name_prefix: '', include_directories: public_include)
endforeach
