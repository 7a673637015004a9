"""`certs`, and what `run --tls` makes of files that are wrong. The openssl command is the judge."""

import os
import shutil

import pytest

from certificates import expire, openssl
from harness import at_once

POD = """hosts:
  a: {switch_planes: 0, accelerators: 0, control: '127.0.0.1:1'}
  b: {accelerators: 1, control: '127.0.0.1:2'}
  unmanaged: {accelerators: 2}
"""


@pytest.fixture
def certs(ualpod):
    directory = ualpod.path("certs")
    ualpod.run("certs", ualpod.file(POD), directory)
    return directory


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def new_files(ualpod, directory, pod=POD, *options):
    """Runs `certs` again, which must change no file."""
    before = contents(directory)
    report = ualpod.json("certs", ualpod.file(pod), directory, *options)["certificates"]
    after = contents(directory)
    assert before.items() <= after.items()
    assert {row["certificate"] for row in report if row["new"]} == \
        {name for name in after.keys() - before.keys() if name.endswith(".pem")}
    return after.keys() - before.keys()


def verifies(directory, name, *options):
    return openssl("verify", "-x509_strict", "-CAfile", directory / "ca.pem", *options,
                   directory / name, check=False).returncode == 0


def test_the_files_and_where_they_go(ualpod):
    directory = ualpod.path("certs")
    result = ualpod.run("certs", ualpod.file(POD), directory, umask=0)
    assert {path.name: path.stat().st_mode & 0o777 for path in directory.iterdir()} == \
        {f"{stem}.{kind}": mode for stem in ("ca", "controller", "host-a", "host-b")
         for kind, mode in (("pem", 0o644), ("key", 0o600))}
    assert "host-b.pem, host-b.key: to host b\n" in result.stdout
    assert "host unmanaged has no 'control' address" in result.stderr
    assert verifies(directory, "controller.pem", "-purpose", "sslclient")
    assert verifies(directory, "host-a.pem", "-purpose", "sslserver")
    assert not verifies(directory, "host-a.pem", "-purpose", "sslclient")


def test_the_controllers_names(ualpod):
    directory = ualpod.path("certs")
    ualpod.run("certs", ualpod.file(POD.replace(" b:", " localhost:")), directory,
               "--name", "pod.example.org", "--name", "192.0.2.9", "--name", "2001:db8::9")
    for name in "localhost", "pod.example.org":
        assert verifies(directory, "controller.pem", "-purpose", "sslserver",
                        "-verify_hostname", name)
    for address in "127.0.0.1", "::1", "192.0.2.9", "2001:db8::9":
        assert verifies(directory, "controller.pem", "-verify_ip", address)
    assert not verifies(directory, "controller.pem", "-verify_hostname", "other.example.org")
    assert not verifies(directory, "host-localhost.pem", "-verify_hostname", "localhost")
    assert new_files(ualpod, directory, POD, "--name", "192.0.2.9") == {"host-b.pem", "host-b.key"}
    assert "does not have the name new.example.org" in ualpod.run(
        "certs", ualpod.file(POD), directory, "--name", "new.example.org", status=2).stderr


@pytest.mark.parametrize("name", ["a,DNS:b", "a..b", "192.0.2.256", "x" * 64, "a b"])
def test_a_bad_name_makes_nothing(ualpod, name):
    directory = ualpod.path("certs")
    result = ualpod.run("certs", ualpod.file(POD), directory, "--name", name, status=2)
    assert "neither a DNS name nor an IP address" in result.stderr
    assert not directory.exists()


def test_a_bad_directory(ualpod):
    for directory in ualpod.file(""), ualpod.path("absent") / "certs":
        assert "as a directory" in ualpod.run("certs", ualpod.file(POD), directory, status=2).stderr


def test_only_what_is_missing_is_made(ualpod, certs):
    assert new_files(ualpod, certs) == set()
    (certs / "host-a.key").unlink()  # Moved to its host.
    grown = POD + "  '../é x': {accelerators: 3, control: '127.0.0.1:3'}\n"
    assert new_files(ualpod, certs, grown) == {"host-..%2F%C3%A9%20x.pem",
                                               "host-..%2F%C3%A9%20x.key"}
    assert new_files(ualpod, certs, grown) == set()


def test_renewal_keeps_the_key(ualpod, certs):
    for name in "ca.pem", "host-b.pem":
        (certs / name).rename(ualpod.directory / name)
    assert new_files(ualpod, certs) == {"ca.pem", "host-b.pem"}
    assert (certs / "ca.pem").read_bytes() != (ualpod.directory / "ca.pem").read_bytes()
    assert verifies(certs, "host-a.pem") and verifies(certs, "host-b.pem")
    assert verifies(ualpod.directory, certs / "host-b.pem")
    assert new_files(ualpod, certs) == set()


def test_a_short_life_is_warned_of(ualpod):
    directory, pod = ualpod.path("certs"), ualpod.file(POD)
    ualpod.run("certs", pod, directory, "--days", 3)
    for days, status in (2, 0), (4, 1):
        assert openssl("x509", "-in", directory / "host-a.pem", "-checkend", days * 86400,
                       check=False).returncode == status
    assert "host-a.pem expires on" in ualpod.run("certs", pod, directory).stderr


def test_runs_at_once_agree(ualpod):
    directory, pod = ualpod.path("certs"), ualpod.file(POD)
    at_once(*[lambda: ualpod.run("certs", pod, directory)] * 3)
    assert new_files(ualpod, directory) == set()


@pytest.mark.parametrize("lost, message", [
    (["ca.key", "host-b.pem"], "without the authority's key"),
    (["ca.key", "ca.pem"], "its authority's ca.pem is not"),
])
def test_a_lost_authority_is_not_replaced(ualpod, certs, lost, message):
    for name in lost:
        (certs / name).unlink()
    before = contents(certs)
    assert message in ualpod.run("certs", ualpod.file(POD), certs, status=2).stderr
    assert contents(certs) == before


def test_another_authoritys_key_is_not_adopted(ualpod, certs):
    (certs / "ca.pem").unlink()
    shutil.copy(certs / "host-a.key", certs / "ca.key")
    assert "is not signed by" in ualpod.run("certs", ualpod.file(POD), certs, status=2).stderr
    assert not (certs / "ca.pem").exists()


def copy(source, target):
    return lambda _, certs: shutil.copy(certs / source, certs / target)


def of_another_pod(ualpod, certs):
    other = ualpod.path("certs")
    ualpod.run("certs", ualpod.file(POD), other)
    shutil.copy(other / "ca.pem", certs)
    shutil.copy(other / "ca.key", certs)


def with_passphrase(_, certs):
    key = certs / "host-a.key"
    key.write_text(openssl("pkey", "-in", key, "-aes128", "-passout", "pass:secret").stdout)


def fifo(_, certs):
    (certs / "host-a.pem").unlink()
    os.mkfifo(certs / "host-a.pem")


DAMAGE = {
    "host-a.key is a key, but others have access": lambda _, d: (d / "host-a.key").chmod(0o604),
    "chmod 600 it": lambda _, d: (d / "host-a.key").chmod(0o640),
    "host-a.pem expired on": lambda _, d: expire(d, "host-a"),
    "ca.pem expired on": lambda _, d: expire(d, "ca"),
    "host-a.pem is not the certificate of host a": copy("host-b.pem", "host-a.pem"),
    "is not the certificate of host a": copy("controller.pem", "host-a.pem"),
    "ca.pem is not the certificate of the authority": copy("host-a.pem", "ca.pem"),
    "host-a.key is not the key of": copy("host-b.key", "host-a.key"),
    "host-a.pem is not a certificate in PEM": copy("host-a.key", "host-a.pem"),
    "host-a.key is not a key in PEM": lambda _, d: (d / "host-a.key").write_text(""),
    "without a passphrase": with_passphrase,
    "is not signed by the ca.pem beside it": of_another_pod,
    "host-a.pem is not a file": fifo,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_wrong_file_is_named(ualpod, certs, message):
    DAMAGE[message](ualpod, certs)
    (certs / "host-b.pem").unlink()
    before, pod = contents(certs), ualpod.file(POD)
    assert message in ualpod.run("run", pod, "--host", "a", "--tls", certs, status=2).stderr
    assert message in ualpod.run("certs", pod, certs, status=2).stderr
    assert contents(certs) == before


@pytest.mark.parametrize("name", ["ca.pem", "host-a.pem", "host-a.key"])
def test_a_missing_file_is_named(ualpod, certs, name):
    (certs / name).unlink()
    result = ualpod.run("run", ualpod.file(POD), "--host", "a", "--tls", certs, status=2)
    assert f"{certs / name} is missing" in result.stderr
