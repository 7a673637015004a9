lib_sources += files(
  'api.c',
  'snapshot.c',
)
