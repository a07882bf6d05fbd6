"""Four processes in a ring of friendships, over real TCP with 100 ms of delay and 2% loss.

Nothing calls `sync`: the peers must detect each fault and recover automatically.
"""

import json
import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from namespaces import PROGRAMS, open_bridged_hosts

from commonfinder.transport.p2p import limits

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("COMMONFINDER_LONG"), reason="slow: set COMMONFINDER_LONG=1"
    ),
    pytest.mark.skipif(
        sys.platform != "linux" or os.geteuid() != 0, reason="network namespaces need Linux's root"
    ),
    pytest.mark.skipif(
        not all(map(shutil.which, PROGRAMS)),
        reason="needs Debian's iproute2, nftables, vde-switch and vde-wirefilter",
    ),
]

RING = ["Ann", "Bob", "Di", "Cy"]
# Below the read timeout, so that a peer that only waits for it fails the test.
TIMEOUT_SECONDS = limits.READ_TIMEOUT_SECONDS * 0.6


def call_peer(process, *request):
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def wait_until_equal(get_value, expected):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (actual := get_value()) != expected and time.monotonic() < deadline:
        time.sleep(0.5)
    assert actual == expected


def get_online_names(peer):
    return {friend["name"] for friend in peer("friends") if friend["online"]}


def get_state(peer):
    suggested = [(each["name"], each["mutual"], each["exact"]) for each in peer("recommend")]
    return get_online_names(peer), suggested, peer("unacknowledged")


def wait_for_convergence(peers, names):
    """Each peer links to both neighbours, and is suggested the opposite peer through both."""
    expected = [({names[i - 1], names[i - 3]}, [(names[i - 2], 2, True)], []) for i in range(4)]
    wait_until_equal(lambda: [get_state(peer) for peer in peers], expected)


def search_matches(peer, query):
    return [(match["name"], match["hops"]) for match in peer("search", query)["matches"]]


def test_peers_converge_through_a_partition_and_a_move(tmp_path):
    script = Path(__file__).with_name("remote_peer.py")
    with open_bridged_hosts(RING, tmp_path, delay_ms=100, loss_percent=2) as hosts:
        ann, bob, di, cy = peers = [
            partial(call_peer, host.start_process(sys.executable, script, tmp_path / name, name))
            for name, host in hosts.items()
        ]
        for i, peer in enumerate(peers):
            peer("accept_invite", peers[i - 1]("invite"))
        di("set_attributes", {"job": "baker"})
        wait_for_convergence(peers, RING)
        assert search_matches(ann, {"job": "baker"}) == [("Di", 2)]

        for one, other in (("Ann", "Cy"), ("Bob", "Di")):
            hosts[one].drop_packets_from(hosts[other])
            hosts[other].drop_packets_from(hosts[one])
        names = ["Anna", "Bobby", "Diana", "Cyril"]
        for peer, name in zip(peers, names, strict=True):
            peer("set_name", name)
        wait_until_equal(
            lambda: [*map(get_online_names, peers)], [{"Bobby"}, {"Anna"}, {"Cyril"}, {"Diana"}]
        )
        for host in hosts.values():
            host.heal_partition()
        wait_for_convergence(peers, names)

        before = di("addresses")
        old_ip = hosts["Di"].ip
        hosts["Di"].set_address("192.0.2.99")
        wait_until_equal(lambda: di("addresses"), [a.replace(old_ip, "192.0.2.99") for a in before])
        names[2] = "Dee"
        di("set_name", "Dee")
        wait_for_convergence(peers, names)

        # Di's friends can now reconnect only if they have received the new address.
        hosts["Di"].block_outbound_connections()
        for peer in (bob, cy):
            peer("pause")
            peer("resume")
        wait_for_convergence(peers, names)
        assert search_matches(ann, {"job": "baker"}) == [("Dee", 2)]
