lib_sources += files(
  'api.c',
)
