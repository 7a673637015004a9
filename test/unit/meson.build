# One test program for each directory of lib/.
unit_tests = {
  'bench': files('bench/test_stats.c'),
  'control': files('control/test_service.c'),
  'host': files('host/test_allocator.c', 'host/test_host.c', 'host/test_mailbox.c'),
  'pod': files('pod/test_errors.c', 'pod/test_pod.c'),
  'util': files('util/test_units.c'),
}

foreach name, sources : unit_tests
  test(name,
    executable('test_' + name, sources,
      c_args: '-DVECTOR_DIR="@0@"'.format(meson.project_source_root() / 'test' / 'vectors'),
      include_directories: test_include,
      dependencies: [lib_ual, criterion]),
    suite: 'unit', timeout: 300)
endforeach
