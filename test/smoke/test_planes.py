"""Planes die, return, are drained and are restored, under a load that checks its own results."""

import subprocess

import pytest

from harness import BUILD_DIR, TIMEOUT, at_once, environment, wait_for

HOST_OF = ("a", "a", "b")


class Pod:
    """Two switch hosts with a plane each, and two hosts of accelerators."""

    def __init__(self, ualpod):
        first, second = (f'"memif:{ualpod.path("memif")}"' for _ in range(2))
        self.ualpod = ualpod
        self.text = f"""
planes: 2
timeouts: {{link: 1s, transaction: 20s, collective: 20s}}
hosts:
  s0: {{port: {first}, switch_planes: [0]}}
  s1: {{port: {second}, switch_planes: [1]}}
  a: {{ports: [{first}, {second}], accelerators: 0-1}}
  b: {{ports: [{first}, {second}], accelerators: [2]}}
"""
        self.daemons = {name: ualpod.start(self.text, name) for name in ("s0", "s1", "a", "b")}
        self.nodes = [self.daemons["a"], self.daemons["b"]]
        self.ranks = []
        self.outputs = [ualpod.path("rounds") for _ in HOST_OF]
        self.errors = ualpod.path("errors")
        for daemon in self.daemons.values():
            daemon.wait_links()

    def start_load(self):
        for rank, host in enumerate(HOST_OF):
            with open(self.outputs[rank], "wb") as out, open(self.errors, "ab") as err:
                self.ranks.append(subprocess.Popen(
                    [BUILD_DIR / "test/smoke/plane_load", str(rank)], stdout=out, stderr=err,
                    env=environment({"UALPOD_SOCKET": self.daemons[host].socket})))
        self.goes_on()

    def goes_on(self):
        """Waits until every rank has done each algorithm twice more in a row without failure."""
        before = [len(path.read_text()) for path in self.outputs]

        def done():
            assert all(rank.poll() is None for rank in self.ranks), self.errors.read_text()
            return all(path.read_text()[start:].endswith("." * 6)
                       for path, start in zip(self.outputs, before))

        wait_for(done, "rounds without a failure")

    def failures(self):
        return [path.read_text().count("x") for path in self.outputs]

    def end_load(self):
        self.ranks[0].terminate()
        for rank, path in zip(self.ranks, self.outputs):
            assert rank.wait(TIMEOUT) == 0, self.errors.read_text()
            added, lost, counter = map(int, path.read_text().split()[1:])
            assert 0 < added <= counter <= added + lost

    def plane(self, plane, key):
        return [node.json("plane", "list")["planes"][plane][key] for node in self.nodes]

    def wait_state(self, plane, state):
        wait_for(lambda: self.plane(plane, "state") == [state] * 2, f"plane {plane} to be {state}")

    def posts(self, plane):
        links = self.daemons[f"s{plane}"].json("status")["links"]
        return sum(link["counters"]["posts"] for link in links)

    def wait_used(self, plane):
        """By more jobs than an election takes."""
        self.wait_state(plane, "in_service")
        before = self.posts(plane)
        wait_for(lambda: self.posts(plane) > before + 60, f"jobs on plane {plane}")

    def restart(self, plane):
        self.daemons[f"s{plane}"] = self.ualpod.start(self.text, f"s{plane}")
        self.daemons[f"s{plane}"].wait_links()


@pytest.fixture
def pod(ualpod):
    made = Pod(ualpod)
    yield made
    for rank in made.ranks:
        rank.kill()
        rank.wait()


def test_traffic_goes_on_when_a_plane_dies_and_uses_it_when_it_returns(pod):
    pod.start_load()
    for plane in (0, 1):
        before = pod.failures()
        pod.daemons[f"s{plane}"].kill()
        pod.wait_state(plane, "down")
        pod.goes_on()
        failures = pod.failures()
        assert 1 <= max(now - then for now, then in zip(failures, before)) <= 3, \
            pod.errors.read_text()
        assert f"plane {plane}: down" in pod.nodes[0].run("status").stdout
        pod.restart(plane)
        pod.wait_used(plane)
        assert pod.failures() == failures, pod.errors.read_text()
    pod.end_load()


def test_a_plane_is_drained_replaced_and_restored_with_no_failure(pod):
    pod.start_load()
    for plane in (0, 1):
        for node in pod.nodes:
            assert node.json("plane", "drain", plane)["state"] == "drained"
            pod.goes_on()
        assert "no other plane" in pod.nodes[0].run("plane", "drain", 1 - plane, status=1).stderr
        idle = pod.plane(plane, "operations")
        pod.goes_on()
        assert pod.plane(plane, "operations") == idle
        if plane == 0:
            pod.daemons["s0"].kill()
            pod.goes_on()
            pod.restart(0)
        for node in pod.nodes:
            node.run("plane", "restore", plane)
            pod.goes_on()
        pod.wait_used(plane)
    pod.end_load()
    assert pod.failures() == [0, 0, 0], pod.errors.read_text()


class Steps:
    """Three accelerators that do as they are told; see plane_steps.c."""

    def __init__(self, daemon):
        self.process = subprocess.Popen(
            [BUILD_DIR / "test/smoke/plane_steps"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env=environment({"UALPOD_SOCKET": daemon.socket}))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def do(self, steps):
        for step in steps:
            self.process.stdin.write(step.encode())
            assert self.process.stdout.read(1) == b".", f"step {step} of {steps}"


def start_one_host(ualpod, planes, link="1s"):
    """Its collective time-out is too long for any test to wait out."""
    daemon = ualpod.start(f"""
planes: {planes}
timeouts: {{link: {link}, transaction: 20s, collective: 600s}}
hosts:
  a: {{switch_planes: 0-{planes - 1}, accelerators: 0-2}}
""")
    daemon.wait_links()
    return daemon


def state(daemon, plane):
    return daemon.json("plane", "list")["planes"][plane]["state"]


def cut(daemon, plane):
    daemon.run("fault", "set", "--accelerators", 0, "--planes", plane, "--down")
    wait_for(lambda: state(daemon, plane) == "down", "the link to go down")


def mend(daemon):
    daemon.run("fault", "clear")
    daemon.wait_links()


@pytest.mark.parametrize("plane", [0, 1])
@pytest.mark.parametrize("early, late", [("", "012"), ("0", "12"), ("01", "2"), ("1", "02")])
def test_a_collective_succeeds_across_the_reset_of_one_link(ualpod, plane, early, late):
    daemon = start_one_host(ualpod, 2, link="10s")
    with Steps(daemon) as steps:
        steps.do("012w")
        cut(daemon, plane)
        steps.do(early)
        mend(daemon)
        steps.do(late + "w012w")


def test_an_idle_communicator_works_just_after_a_switch_is_replaced(ualpod):
    port = f'"memif:{ualpod.path("memif")}"'
    other = f'"memif:{ualpod.path("memif")}"'
    text = f"""
planes: 2
timeouts: {{link: 1s, transaction: 20s, collective: 600s}}
hosts:
  s0: {{port: {other}, switch_planes: [0]}}
  s1: {{port: {port}, switch_planes: [1]}}
  a: {{ports: [{other}, {port}], accelerators: 0-2}}
"""
    _, switch, node = (ualpod.start(text, name) for name in ("s0", "s1", "a"))
    node.wait_links()
    with Steps(node) as steps:
        steps.do("012w")
        node.run("plane", "drain", 1)
        switch.kill()
        ualpod.start(text, "s1").wait_links()
        node.run("plane", "restore", 1)
        steps.do("012w")
        wait_for(lambda: state(node, 1) == "in_service", "the plane to return")
        steps.do("012w")


def test_fences_and_signals_keep_their_order_when_the_planes_change(ualpod):
    daemon = start_one_host(ualpod, 3)
    # Pages on this plane arrive long after a flag that did not wait for them.
    daemon.run("fault", "set", "--accelerators", 0, "--planes", 2, "--delay", "5ms")
    with Steps(daemon) as steps:
        for change in ("drain", 0), ("drain", 1), ("restore", 0), ("restore", 1):
            steps.do("sfs")
            daemon.run("plane", *change)
            steps.do("sfsfw")


@pytest.mark.parametrize("planes", [1, 2])
@pytest.mark.parametrize("fault", [("--poison", 0.05), ("--down", "--for", "50ms")])
def test_a_benchmark_that_fails_leaves_no_post_behind(ualpod, planes, fault):
    daemon = start_one_host(ualpod, planes)
    bench = ["bench", "allreduce", "--algo", "switch", "-b", "64K", "-e", "64K", "-n", 2]

    def posts():
        return sum(link["counters"].get("posts", 0) for link in daemon.json("status")["links"])

    def disturb():
        wait_for(lambda: posts() > 100, "the benchmark to start")
        daemon.run("fault", "set", "--accelerators", 0, *fault)

    failed, _ = at_once(lambda: daemon.run(*bench, "-w", 1000000, status=1), disturb)
    assert "a collective failed" in failed.stderr
    mend(daemon)
    daemon.run(*bench)


def test_virtual_pods_are_ready_without_a_drained_plane(ualpod):
    daemon = start_one_host(ualpod, 2)

    def ready(*command):
        return [vpod["ready"] for vpod in daemon.json("vpod", *command)["hosts"][0]["virtual_pods"]]

    cut(daemon, 1)
    assert ready("list") == [False]
    daemon.run("plane", "drain", 1)
    daemon.run("vpod", "remove", "default", "0-1")
    assert ready("create", "blue", "0-1", "--wait", f"{TIMEOUT // 2}s") == [True, True]


def test_commands_can_be_repeated_and_refuse_a_plane_that_does_not_exist(ualpod):
    daemon = ualpod.start("planes: 2\nhosts:\n  a: {switch_planes: 0-1, accelerators: 0-1}\n")
    daemon.wait_links()
    for command, state in ("drain", "drained"), ("restore", "in_service"):
        for _ in range(2):
            assert daemon.run("plane", command, 1).stdout == f"plane 1: {state}\n"
        assert [plane["state"] for plane in daemon.json("status")["plane_states"]] == \
            ["in_service", state]
        assert "plane" in daemon.run("plane", command, 2, status=2).stderr
    log = daemon.run("events", "--json").stdout
    assert log.count('"plane_drained"') == log.count('"plane_restored"') == 1
