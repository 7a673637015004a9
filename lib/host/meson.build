lib_sources += files(
  'allocator.c',
  'device.c',
  'event_records.c',
  'events.c',
  'groups.c',
  'host.c',
  'host_call.c',
  'host_memory.c',
  'host_plan.c',
  'jobs.c',
  'mailbox.c',
  'session.c',
)
