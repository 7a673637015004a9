lib_sources += files(
  'access.c',
  'access_socket.c',
  'api.c',
  'http.c',
  'metrics.c',
  'snapshot.c',
)

subdir('gnmi')
subdir('web')
