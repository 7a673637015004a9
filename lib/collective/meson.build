# libualpod has these too. They need only util/cpu.c.
reduce_sources = files(
  'reduce.c',
  'reduce_plain.c',
)
lib_sources += reduce_sources + files(
  'collective.c',
)
