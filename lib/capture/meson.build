lib_sources += files(
  'writer.c',
)
