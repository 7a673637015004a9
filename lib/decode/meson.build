lib_sources += files(
  'decode.c',
  'fields.c',
  'flits.c',
  'frames.c',
  'hunt.c',
  'line.c',
  'reader.c',
  'rules.c',
  'show.c',
  'show_txn.c',
  'summary.c',
  'transactions.c',
)
