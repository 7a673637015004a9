lib_sources += files(
  'forward.c',
  'recover.c',
  'switch.c',
)
