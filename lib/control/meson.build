lib_sources += files(
  'client.c',
)
