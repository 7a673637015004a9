# The fuzzers link only in the build that scripts/fuzz sets up. Elsewhere they are here for lint.

# Of the library, they wait for no more to be compiled than the daemon uses.
unfuzzed = ['accept', 'bench', 'client', 'conform', 'decode', 'doctor', 'mgmt', 'top']
fuzzed_sources = []
foreach source : lib_sources
  path = '@0@'.format(source)
  if path.split('/')[1] not in unfuzzed and not path.endswith('collective/reduce.c')
    fuzzed_sources += source
  endif
endforeach

lib_fuzzed = static_library('fuzzed', 'reduce.c', 'scene.c',
  objects: [
    ual.extract_objects(fuzzed_sources),
    sim.extract_objects('client.c', 'host.c', 'net.c', 'pod.c', 'raw.c'),
  ],
  include_directories: [lib_include, test_include],
  build_by_default: false)

foreach name : ['control', 'frames', 'pod', 'queues', 'tl']
  executable('fuzz_' + name, name + '.c',
    include_directories: [lib_include, test_include],
    link_with: lib_fuzzed,
    link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=ual_recorder_start'],
    dependencies: lib_deps,
    build_by_default: false)
endforeach
