lib_sources += files(
  'accept.c',
  'collectives.c',
  'cut.c',
  'energy.c',
  'html.c',
  'injector.c',
  'output.c',
  'page.c',
  'plot.c',
  'probe.c',
  'traffic.c',
)
