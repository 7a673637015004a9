lib_sources += files(
  'fec.c',
)
