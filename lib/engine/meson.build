lib_sources += files(
  'engine.c',
  'iface.c',
)
