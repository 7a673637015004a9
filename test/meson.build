criterion = dependency('criterion', required: false)
if not criterion.found()
  subdir_done()
endif

test_include = include_directories('.')

subdir('unit')
subdir('sim')
subdir('smoke')
