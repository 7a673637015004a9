lib_sources += files(
  'counters.c',
  'error.c',
  'log.c',
  'suggest.c',
  'units.c',
)
