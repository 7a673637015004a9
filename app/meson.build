app_sources = files(
  'check.c',
  'cli.c',
  'main.c',
  'socket.c',
)

ualpod = executable('ualpod', app_sources, dependencies: [lib_pmd, lib_ual], install: true)
