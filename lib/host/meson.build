lib_sources += files(
  'host.c',
  'host_call.c',
  'host_plan.c',
  'mailbox.c',
)
