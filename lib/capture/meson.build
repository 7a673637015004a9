lib_sources += files(
  'recorder.c',
  'writer.c',
)
