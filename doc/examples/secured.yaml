# Three tenants. First make the secrets beside this file:
#   ualpod secret red.secret; ualpod secret blue.secret
hosts:
  spine: {port: "af_packet:eth1", switch_planes: [0]}
  node0: {port: "af_packet:eth1", accelerators: 0-2}
  node1: {port: "af_packet:eth1", accelerators: 3-5}
virtual_pods:
  # Trusts neither the wire nor the switch, so its collectives run on the endpoints.
  red: {accelerators: [0, 3], security: integrity, secret: red.secret}
  # Lets the switch compute its collectives. Spine needs only the file from --for-switch.
  blue: {accelerators: [1, 4], security: integrity, secret: blue.secret, trust_switch: true}
  green: {accelerators: [2, 5]}
