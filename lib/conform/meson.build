lib_sources += files(
  'actions.c',
  'blocks.c',
  'cases_carrier.c',
  'end.c',
  'suite.c',
  'tester.c',
)
