# Two planes, each with its own NIC port and core, and two tenants that cannot reach each other.
planes: 2
memory: 4GiB
hosts:
  spine:
    ports: ["pci:0000:3b:00.0", "pci:0000:3b:00.1"]
    switch_planes: 0-1
    cores: [2, 3]
  node0: &node
    ports: ["pci:0000:5e:00.0", "pci:0000:5e:00.1"]
    cores: [2, 3]
    accelerators: 0-3
  node1:
    <<: *node
    accelerators: 4-7
virtual_pods:
  red: {accelerators: [0-1, 4-5]}
  blue: {accelerators: [2-3, 6-7]}
groups:
  0: [0, 4, 1, 5]
  1: [2, 6, 3, 7]
