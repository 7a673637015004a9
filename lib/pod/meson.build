lib_sources += files(
  'json.c',
  'network.c',
  'pod.c',
  'schema.c',
  'tree.c',
  'values.c',
  'wiring.c',
)
