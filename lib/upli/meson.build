lib_sources += files(
  'txn.c',
)
