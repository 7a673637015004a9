# Two accelerators wired to each other with no switch: ours, and someone else's implementation.
timeouts: {link: 10s, transaction: 60s}
hosts:
  node0: {port: "af_packet:eth1", accelerators: 0}
  fpga: {external: true, accelerators: 1, mac: "02:00:00:00:00:01"}
direct: [[0, 1]]
