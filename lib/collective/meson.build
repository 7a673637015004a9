# libualpod has these too. They need only util/cpu.c.
reduce_sources = files(
  'kernels_baseline.c',
  'reduce.c',
  'reduce_plain.c',
)
if host_machine.cpu_family() == 'x86_64'
  reduce_sources += files('kernels_avx2.c', 'kernels_avx512.c')
endif

lib_sources += reduce_sources + files(
  'collective.c',
)
