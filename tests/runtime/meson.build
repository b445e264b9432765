test(
  'shared_layouts',
  executable('test_shared', 'test_messages.c', 'test_paths.c', 'test_ring.c',
             dependencies: [runtime_dep, criterion]),
)

test('nodes', executable('test_nodes', 'test_nodes.c', dependencies: [runtime_dep, criterion]))
test('memory', executable('test_memory', 'test_memory.c', dependencies: [runtime_dep, criterion]))

foreach name : ['pool', 'reclaim']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: runtime_dep),
       suite: 'concurrent', timeout: 120)
endforeach
