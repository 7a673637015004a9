# A slower, longer fabric: 10 Gb/s links over 2 km of fibre, and one rack 20 km away on a worse line.
#
#   ualpod run doc/examples/long-fabric.yaml --host all
planes: 2
hosts:
  spine: {switch_planes: 0-1}
  near: {accelerators: 0-1}
  far: {accelerators: 2-3}
faults:
  - {delay: 10us, rate: 10Gb/s}
  # A later entry replaces an earlier one on the links that it chooses.
  - {accelerators: 2-3, delay: 100us, jitter: 5us, rate: 1Gb/s, loss: 0.01%, seed: 7}
