lib_sources += files(
  'environment.c',
  'report.c',
  'stats.c',
)
