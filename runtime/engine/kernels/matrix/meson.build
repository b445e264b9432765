kernel_sources += files(
  'matrix_batch.c',
  'matrix_matrix.c',
  'matrix_narrow.c',
  'matrix_transposed.c',
  'matrix_vector.c',
  'multiply.c',
)
kernel_common_sources += files('narrow_pack.c', 'pack.c')
