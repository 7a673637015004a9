# All use of DPDK. Its flags stay here: the headers that others include are free of it.
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
dpdk_ring_port = cc.find_library('rte_net_ring')

pmd_sources = files(
  'daemon.c',
  'eal.c',
  'memif_relay.c',
  'nic.c',
  'nic_af_packet.c',
  'nic_io.c',
  'nic_memif.c',
  'nic_probe.c',
  'private_pod.c',
  'worker.c',
)

lib_pmd = declare_dependency(
  link_with: static_library('ualpmd', pmd_sources,
    dependencies: [dpdk, dpdk_ring_port, lib_ual]),
  include_directories: include_directories('.'),
  dependencies: lib_ual)
