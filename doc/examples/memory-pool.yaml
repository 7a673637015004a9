# One server lends 384 GiB to two others. On the pool, once its daemon runs:
#   ualpod export --as 2 --addr 0 --bytes 384GiB
memory: 384GiB  # The compute hosts touch only what they use of theirs.
hosts:
  spine: {port: "af_packet:eth1", switch_planes: [0]}
  node0: {port: "af_packet:eth1", accelerators: [0]}
  node1: {port: "af_packet:eth1", accelerators: [1]}
  pool: {port: "af_packet:eth1", accelerators: [2], huge_pages: 1GiB}
