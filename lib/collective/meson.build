lib_sources += files(
  'collective.c',
)
