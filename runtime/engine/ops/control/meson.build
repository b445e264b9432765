runtime_sources += files('branch.c', 'family.c', 'loop.c', 'loop_shapes.c', 'past_rows.c')
