lib_sources += files(
  'arp.c',
  'engine.c',
  'iface.c',
)
