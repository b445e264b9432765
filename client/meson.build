client_objects = static_library(
  'client',
  shm_sources,
  include_directories: client_include,
  dependencies: [liburing, threads],
)

# The runtime and the command link the same code statically, with its internal symbols.
client_static = declare_dependency(
  link_with: client_objects,
  include_directories: client_include,
  dependencies: [liburing, threads],
)

libringside = shared_library('ringside', link_whole: client_objects, dependencies: [liburing, threads])

# What a user's program gets.
ringside_dep = declare_dependency(link_with: libringside, include_directories: public_include)
