"""A pod of real daemons under a controller, and a relay that stands between the two."""

import contextlib
import json
import socket
import ssl
import threading

from harness import BINARY, TIMEOUT, wait_for
from test_tls import address_of, context, reserve_port

HOSTS = {"spine": "switch_planes: 0-1", "node0": "accelerators: 0-1", "node1": "accelerators: 2-3"}
SETTINGS = "planes: 2\nopen_memory: 64KiB\ntimeouts: {link: 30s, transaction: 60s}\n"
OLD = "virtual_pods: {red: {accelerators: [0, 1, 2]}, blue: {accelerators: [3]}}\n"
NEW = ("virtual_pods: {red: {accelerators: [0, 2]}, green: {accelerators: [1, 3]}}\n"
       "groups: {0: [0, 2], 1: [1, 3], 7: [3, 1]}\n")
OLD_VPODS = {"red": [0, 1, 2], "blue": [3]}
NEW_VPODS = {"red": [0, 2], "green": [1, 3]}


class Relay:
    """Passes the controller's requests to one host, one line at a time.

    `hook(host, request, forward)` returns the answer; `forward()` gets it from the daemon.
    """

    def __init__(self, pod, host):
        self.pod, self.host = pod, host
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                raw, _ = self.listener.accept()
                threading.Thread(target=self.converse, args=(raw,), daemon=True).start()

    def converse(self, raw):
        server = context(self.pod.certs, f"host-{self.host}", ssl.PROTOCOL_TLS_SERVER)
        client = context(self.pod.certs, "controller")
        with contextlib.suppress(OSError, ValueError), raw, \
                client.wrap_socket(socket.create_connection(
                    self.pod.ports[self.host].getsockname(), TIMEOUT)) as far, \
                server.wrap_socket(raw, server_side=True) as near, \
                near.makefile("rb") as requests, far.makefile("rb") as answers:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for line in requests:
                def forward(line=line):
                    far.sendall(line)
                    return json.loads(answers.readline())

                answer = self.pod.hook(self.host, json.loads(line), forward)
                near.sendall(json.dumps(answer).encode() + b"\n")

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def pass_on(host, request, forward):
    return forward()


class Pod:
    """Three daemons that start with OLD. `relayed` puts a Relay before each."""

    def __init__(self, harness, settings=SETTINGS, relayed=False, hosts=HOSTS):
        self.harness, self.settings, self.hosts = harness, settings, hosts
        self.memif, self.state, self.socket, self.certs = (
            harness.path(suffix) for suffix in ("memif", "state", "sock", "certs"))
        self.ports = {name: reserve_port() for name in hosts}
        self.hook = pass_on
        self.relays = {name: Relay(self, name) for name in hosts if relayed}
        self.daemons, self.controller = {}, None
        harness.run("certs", self.file(""), self.certs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hook = pass_on
        for each in *self.relays.values(), *self.ports.values():
            each.close()

    def file(self, layout=OLD, for_daemon=False, settings=None):
        doors = self.ports if for_daemon or not self.relays else {
            name: relay.listener for name, relay in self.relays.items()}
        return self.harness.file((settings or self.settings) + layout + "hosts:\n" + "".join(
            f'  {name}: {{{what}, port: "memif:{self.memif}", '
            f'control: "{address_of(doors[name])}"}}\n' for name, what in self.hosts.items()))

    def start_hosts(self, *names, layout=OLD, settings=None):
        """Starts these or all, and kills any that are running."""
        path = self.file(layout, True, settings)
        for name in names or self.hosts:
            if name in self.daemons:
                self.daemons[name].kill()
            self.daemons[name] = self.harness.start(path, name, "--tls", self.certs, wait=False)
        for daemon in self.daemons.values():
            daemon.stopped or daemon.wait_ready()

    def command(self, *args, layout=OLD):
        patience = () if "--timeout" in args else ("--timeout", TIMEOUT)
        return ["controller", self.file(layout), "--tls", self.certs, "--state", self.state,
                *patience, *args]

    def start_controller(self, *args, layout=OLD, wait=True):
        """Kills any that is running. With `wait`, returns when the whole pod is up."""
        if self.controller:
            self.controller.kill()
        self.controller = self.harness.serve(
            [BINARY, *self.command(*args, layout=layout), "--socket", self.socket], self.socket)
        if wait:
            self.controller.wait_links()
        return self.controller

    def standing(self, name):
        return next(host for host in self.controller.json("status")["hosts"]
                    if host["name"] == name)

    def wait_state(self, name, state):
        return wait_for(lambda: (host := self.standing(name))["state"] == state and host,
                        f"host {name} to be {state}")

    def views(self):
        """Each daemon's own virtual pods."""
        return [vpods(daemon) for daemon in self.daemons.values()]


def call(daemon, method, **params):
    """Returns the result, or the error."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(TIMEOUT)
        connection.connect(str(daemon.socket))
        request = {"version": 1, "method": method, "params": params}
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as answers:
            answer = json.loads(answers.readline())
    return answer.get("result", answer.get("error"))


def vpods(daemon):
    return {vpod["name"]: vpod["accelerators"]
            for vpod in call(daemon, "vpod.list")["virtual_pods"]}


def allowed(daemon):
    """The routes that are open, as (plane, ingress, destination)."""
    return {(row["plane"], row["ingress"], dst)
            for row in call(daemon, "route.show")["routes"] for dst in row["allow"]}


def routes_of(layout):
    return {(plane, a, b) for plane in (0, 1) for ids in layout.values() for a in ids for b in ids}


def events(daemon, name=None):
    lines = daemon.run("events", "--json").stdout.splitlines()
    return [event for event in map(json.loads, lines) if name in (None, event["event"])]
