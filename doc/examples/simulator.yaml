# A simulated accelerator, and `ualpod conform` in place of its switch, on one machine.
encapsulation: udp
hosts:
  tester: {port: kernel_udp, ip: 127.0.0.1, switch_planes: [0], accelerators: 1-4}
  simulator: {external: true, ip: 127.0.0.2, accelerators: [0]}
