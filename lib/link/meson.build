lib_sources += files(
  'link.c',
  'rx.c',
  'status.c',
  'tx.c',
  'window.c',
)
