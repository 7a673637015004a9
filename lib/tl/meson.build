lib_sources += files(
  'credit.c',
  'rx.c',
  'tl.c',
  'tx.c',
)
