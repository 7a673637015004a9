project('ualpod', 'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'buildtype=release', 'warning_level=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DUAL_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', language: 'c')

threads = dependency('threads')
isal = dependency('libisal')
jansson = dependency('jansson')
yaml = dependency('yaml-0.1')
libm = cc.find_library('m')

subdir('lib')
subdir('pmd')
subdir('app')
subdir('doc/examples')
subdir('test')
