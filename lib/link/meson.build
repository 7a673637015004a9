lib_sources += files(
  'link.c',
  'rx.c',
  'tx.c',
)
