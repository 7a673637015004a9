project('ualpod', 'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'buildtype=release', 'warning_level=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DUAL_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', language: 'c')

# GCC would gather a descriptor's small fields into vectors, which costs more than it saves.
if cc.get_id() == 'gcc'
  add_project_arguments('-fno-tree-slp-vectorize', language: 'c')
endif

threads = dependency('threads')
isal = dependency('libisal')
jansson = dependency('jansson')
yaml = dependency('yaml-0.1')
libpcap = dependency('libpcap')
libfec = cc.find_library('fec', has_headers: 'fec.h')
openssl = dependency('openssl', version: '>= 3')
microhttpd = dependency('libmicrohttpd')
gnmi_deps = [dependency('libnghttp2'), dependency('libprotobuf-c'), dependency('libyang')]
ipsec_mb = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h', required: false)
libm = cc.find_library('m')

subdir('lib')
subdir('lib/python')
subdir('pmd')
subdir('app')
subdir('doc/examples')
subdir('scripts/packaging')
subdir('scripts/wireshark')
if get_option('tests')
  subdir('test')
endif
