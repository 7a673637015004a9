"""The settings for meeting another implementation."""

import pytest

from traffic import there_and_back

HOSTS = "hosts: {{spine: {{switch_planes: 0}}, node: {{accelerators: 0-1, accepts: {{{}}}}}}}"


def totals(daemon, end, counter):
    return sum(link["counters"][counter] for link in daemon.json("status")["links"]
               if link["end"] == end)


def test_a_partner_is_sent_only_what_it_accepts(ualpod):
    daemon = ualpod.start(HOSTS.format("address_cache: false, compressed_responses: 0, "
                                       "uncompressed_requests: 1, flow_control: 1"))
    there_and_back(daemon, 0, 1, 1 << 18)
    sent = totals(daemon, "switch", "tx_requests") + totals(daemon, "switch", "tx_responses")
    assert totals(daemon, "switch", "tx_uncompressed") == sent > 4000
    assert totals(daemon, "accelerator", "tx_uncompressed") < sent / 10
    assert totals(daemon, "accelerator", "tl_errors") == 0


def test_fec_corrects_injected_symbols(ualpod):
    daemon = ualpod.start("fec: true\n" + HOSTS.format(""))
    daemon.wait_links()
    daemon.run("fault", "set", "--accelerators", 0, "--direction", "tx", "--symbol-errors", "2%")
    there_and_back(daemon, 0, 1, 1 << 17)
    assert totals(daemon, "switch", "fec_corrected") > 100
    assert totals(daemon, "switch", "fec_uncorrectable") > 0
    assert totals(daemon, "accelerator", "fec_corrected") == 0


@pytest.mark.parametrize("pod, words", [
    (HOSTS.format("uncompressed_requests: 0"), "uncompressed_requests"),
    (HOSTS.format("cache: false"), "cache"),
    ("fec: true\nmtu: 700\n" + HOSTS.format(""), "at least 704"),
])
def test_wrong_settings_are_named(ualpod, pod, words):
    assert words in ualpod.run("check", ualpod.file(pod), status=2).stderr
