lib_sources += files(
  'arp.c',
  'engine.c',
  'event.c',
  'iface.c',
)
