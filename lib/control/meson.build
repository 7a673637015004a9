lib_sources += files(
  'client.c',
  'connection.c',
  'device_methods.c',
  'fault_methods.c',
  'group_methods.c',
  'listener.c',
  'params.c',
  'recover_methods.c',
  'route_methods.c',
  'server.c',
  'service.c',
  'status_methods.c',
)
