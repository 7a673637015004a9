# A switch and four accelerators in one process. It needs no NIC and no privileges:
#   ualpod run doc/examples/minimal.yaml --host all
hosts:
  spine: {switch_planes: [0]}
  node0: {accelerators: 0-3}
