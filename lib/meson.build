# Everything here builds without DPDK. Each directory adds its files to lib_sources.
lib_include = include_directories('.')
lib_sources = []
lib_generated = []

foreach dir : [
  'accel',
  'accept',
  'bench',
  'capture',
  'carrier',
  'collective',
  'client', # Shares sources with collective.
  'conform',
  'control',
  'decode',
  'dl',
  'doctor',
  'engine',
  'fabric',
  'host',
  'link',
  'mgmt',
  'mpi',
  'phy',
  'pod',
  'security',
  'switch',
  'tl',
  'top',
  'upli',
  'util',
]
  subdir(dir)
endforeach

lib_deps = gnmi_deps + [libfec, ipsec_mb, isal, jansson, libm, libpcap, microhttpd, openssl, threads, yaml]
ual = static_library('ual', lib_sources, lib_generated,
  include_directories: lib_include, dependencies: lib_deps, link_with: reduce_kernels)
lib_ual = declare_dependency(
  link_with: ual,
  include_directories: lib_include,
  dependencies: lib_deps)
