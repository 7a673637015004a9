lib_sources += files(
  'request.c',
  'txn.c',
)
