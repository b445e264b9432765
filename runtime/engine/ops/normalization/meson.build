runtime_sources += files(
  'along_axis.c',
  'attention.c',
  'attention_heads.c',
  'attention_rewrites.c',
  'batch_norm.c',
  'family.c',
  'heads.c',
  'layer_norm.c',
  'layer_norm_patterns.c',
  'local_response.c',
  'rotary.c',
  'standardize.c',
)
