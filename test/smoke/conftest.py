import tempfile

import pytest

from harness import Harness


def harness():
    # A socket's path is limited to 107 bytes, so neither tmp_path nor $TMPDIR will do.
    with tempfile.TemporaryDirectory(prefix="ual-", dir="/tmp") as directory:
        instance = Harness(directory)
        yield instance
        instance.close()


@pytest.fixture
def ualpod():
    """A Harness for one test."""
    yield from harness()


@pytest.fixture(scope="module")
def shared_ualpod():
    """A Harness for a whole file, whose tests can then share a daemon."""
    yield from harness()


@pytest.fixture(scope="module")
def hosts(shared_ualpod):
    """Two daemons that a whole file shares."""
    return shared_ualpod.start_two_hosts("open_memory: 64KiB")
