client_sources = files(
  'attach.c',
  'error.c',
  'ops.c',
  'staged.c',
  'wait.c',
)
lib_sources += client_sources

# ualpod.h marks what is exported.
libualpod = shared_library('ualpod',
  client_sources, files('../control/client.c', '../util/error.c'),
  include_directories: lib_include,
  dependencies: jansson,
  gnu_symbol_visibility: 'hidden',
  link_with: reduce_kernels,
  version: '1.0.0',
  install: true)
install_headers('ualpod.h', 'ualpod_coll.h')
import('pkgconfig').generate(libualpod, description: 'Use an emulated UALink accelerator')

# For a program that uses the library as any other would, with #include <ualpod.h>.
libualpod_dep = declare_dependency(link_with: libualpod,
  include_directories: include_directories('.'))
