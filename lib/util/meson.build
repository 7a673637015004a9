lib_sources += files(
  'counters.c',
)
