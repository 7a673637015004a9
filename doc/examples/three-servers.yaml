# Three servers on one Ethernet switch, sharing their NICs with the kernel. On each, as root:
#   ualpod run three-servers.yaml --host NAME
pod_id: 1
mtu: 9000
memory: 1GiB
open_memory: 1MiB
hosts:
  spine:
    port: "af_packet:eth1"
    switch_planes: [0]
  node0:
    port: "af_packet:eth1"
    accelerators: 0-1
  node1:
    port: "af_packet:eth1"
    accelerators: 2-3
