app_sources = files(
  'bench.c',
  'bench_coll.c',
  'bench_common.c',
  'bench_hop.c',
  'bench_rma.c',
  'check.c',
  'cli.c',
  'demo.c',
  'doctor.c',
  'export.c',
  'main.c',
  'ping.c',
  'recover.c',
  'route.c',
  'run.c',
  'socket.c',
  'status.c',
  'terminal.c',
  'top.c',
  'transfer.c',
)

ualpod = executable('ualpod', app_sources, dependencies: [lib_pmd, lib_ual], install: true)
