lib_sources += files(
  'rates.c',
  'view.c',
)
