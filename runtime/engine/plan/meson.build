runtime_sources += files(
  'disjoint.c',
  'greedy.c',
  'planner.c',
  'ranges.c',
)
