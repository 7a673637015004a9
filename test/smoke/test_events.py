"""The event log, in its file, on standard error and through `events`."""

import json
import subprocess
from datetime import datetime, timedelta, timezone

from harness import BINARY, wait_for

POD = "hosts: {a: {switch_planes: [0], accelerators: 0-1}}\n"


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def events_of(daemon, name=None):
    return [event for event in parse(daemon.run("events", "--json").stdout)
            if name in (None, event["event"])]


def test_the_file_and_the_command_agree(ualpod):
    path = ualpod.file('{"event": "older"}\n', "jsonl")
    daemon = ualpod.start(POD, "a", "--events", path)
    daemon.wait_links()
    events = events_of(daemon)

    assert [event["event"] for event in events] == ["started"] + ["link_up"] * 4
    assert [(event["seq"], event["host"]) for event in events] == [(n, "a") for n in range(1, 6)]
    for event in events:
        age = datetime.now(timezone.utc) - datetime.fromisoformat(event["time"])
        assert timedelta(0) < age < timedelta(minutes=10)
    assert parse(daemon.run("events", "--json", "--after", 3).stdout) == events[3:]
    assert daemon.run("events", "--after", 99).stdout == ""
    assert "plane 0, accelerator 1 to switch: link up" in daemon.run("events").stdout
    daemon.stop()
    older, *written, last = parse(path.read_text())
    assert (older, written, last["event"]) == ({"event": "older"}, events, "stopped")


def test_a_file_that_cannot_be_written(ualpod):
    result = ualpod.run("run", ualpod.file(POD), "--host", "a", "--socket", ualpod.path("sock"),
                        "--events", ualpod.directory / "no/such", status=2)
    assert "cannot write events to" in result.stderr


def test_failures_name_their_cause(ualpod):
    a, b = ualpod.start_two_hosts("open_memory: 64KiB")
    a.run("get", "--as", 0, "--peer", 1, "--addr", "1MiB", "--bytes", 8, status=1)
    b.kill()
    [down] = wait_for(lambda: events_of(a, "link_down"), "the link's fall")
    for _ in range(5):
        a.run("get", "--as", 0, "--peer", 2, "--addr", 0, "--bytes", 8, status=1)
    failed = sum(link["counters"]["failed_operations"] for link in a.json("status")["links"])
    wait_for(lambda: sum(event["count"] for event in events_of(a, "operation_failed")) == failed,
             "every failure to be counted")

    assert (down["accelerator"], down["end"], down["level"]) == (2, "switch", "warning")
    assert {(event["accelerator"], event["peer"], event["status"], event.get("cause"))
            for event in events_of(a, "operation_failed")} == {(0, 1, 6, None),
                                                               (0, 2, 8, down["seq"])}
    assert f"(cause: event {down['seq']})" in a.run("events").stdout


def test_a_failed_job_ties_a_link_to_operations(ualpod):
    a, b = ualpod.start_two_hosts("open_memory: 64KiB")
    ranks = [subprocess.Popen([BINARY, "bench", "barrier", "--algo", "switch", "--iters",
                               "1000000", "--socket", host.socket],
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
             for host in (a, b)]
    try:
        wait_for(lambda: max(link["counters"]["posts"] for link in a.json("status")["links"]) > 50,
                 "barriers")
        b.kill()
        failures = wait_for(lambda: [event for event in events_of(a, "operation_failed")
                                     if "group" in event], "a post to fail")
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    events = {event["seq"]: event for event in events_of(a)}
    job = events[failures[0]["cause"]]
    assert (job["event"], job["kind"], job["at_fault"]) == ("job_failed", "barrier", [2])
    assert events[job["cause"]].items() >= {"event": "link_down", "accelerator": 2}.items()


def test_a_large_pod_is_brief_on_standard_error(ualpod):
    daemon = ualpod.start("memory: 1MiB\nopen_memory: 64KiB\n"
                          "hosts: {a: {switch_planes: [0], accelerators: 0-63}}\n")
    daemon.wait_links()
    assert len(events_of(daemon, "link_up")) >= 128
    daemon.stop()
    assert daemon.log().count("link up") < 64
    assert "more link_up events" in daemon.log()


def test_following_outlives_the_daemon(ualpod):
    daemon = ualpod.start(POD)
    path = ualpod.path("jsonl")
    with open(path, "w") as out, subprocess.Popen(
            [BINARY, "events", "--follow", "--json", "--socket", daemon.socket],
            stdout=out, stderr=subprocess.DEVNULL) as follower:
        try:
            wait_for(lambda: path.read_text().count("link_up") == 4, "the first life")
            daemon.kill()
            ualpod.start(POD, socket=daemon.socket)
            wait_for(lambda: path.read_text().count("link_up") == 8, "the second life")
        finally:
            follower.kill()
    assert [event["seq"] for event in parse(path.read_text())] == [1, 2, 3, 4, 5] * 2
