lib_sources += files(
  'channel.c',
  'crc.c',
  'dl.c',
  'message.c',
  'pack.c',
  'replay.c',
  'uart.c',
)
