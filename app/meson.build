app_sources = files(
  'cli.c',
  'main.c',
)

ualpod = executable('ualpod', app_sources, dependencies: [lib_pmd, lib_ual], install: true)
