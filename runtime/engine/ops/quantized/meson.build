runtime_sources += files(
  'bytes.c',
  'family.c',
  'in_floats.c',
  'integer_conv.c',
  'integer_product.c',
  'lstm.c',
  'product_rewrites.c',
  'scaled_products.c',
  'wrapped.c',
)
