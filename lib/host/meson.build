lib_sources += files(
  'allocator.c',
  'device.c',
  'host.c',
  'host_call.c',
  'host_plan.c',
  'mailbox.c',
  'session.c',
)
