lib_sources += files(
  'channel.c',
  'crc.c',
  'dl.c',
  'fused.c',
  'message.c',
  'pack.c',
  'replay.c',
  'uart.c',
)
