"""`commonfinder relay` as a mailbox, and `relay status`."""

import pytest
import trio
from support.cli import LOOPBACK

from commonfinder.transport import (
    Capability,
    Deposit,
    DepositResult,
    MailboxRefusedError,
    compute_capability_id,
)
from commonfinder.transport.p2p.addresses import parse_mailbox_address
from commonfinder.transport.p2p.mailbox_client import StreamMailboxClient

SECRET, TOKEN = bytes(32), bytes(16)
CAPABILITIES = [Capability(compute_capability_id(TOKEN), b"")]


class Relay:
    """A relay process, and the byte counters of its client."""

    bytes_sent = bytes_received = 0

    def __init__(self, cli, *options):
        self.process = cli.start_process("relay", "--json", "--listen", LOOPBACK, *options)
        self.state = self.process.read_ready_state()

    def call(self, method, *args, **kwargs):
        async def run_call():
            client = StreamMailboxClient(self)
            async with client.connect(*parse_mailbox_address(self.state["addresses"][0])):
                return await getattr(client, method)(*args, **kwargs)

        return trio.run(run_call)


def test_relay_stores_envelopes_across_restarts(cli):
    operator, relay = cli.create_user("Operator"), Relay(cli)
    relay.call("fetch", SECRET, added=CAPABILITIES)
    assert relay.call("deposit", [Deposit(TOKEN, (b"data",))]) == [DepositResult.STORED]
    expected = {"owner_count": 1, "capability_count": 1, "envelope_count": 1, "stored_bytes": 260}
    assert operator("relay", "status") == expected | {"mailbox": relay.state["mailbox"]}
    relay.process.stop()
    assert "260 B" in operator.run_text("relay", "status")
    assert [envelope.data for envelope in Relay(cli).call("fetch", SECRET).envelopes] == [b"data"]


def test_admission_token_and_limits_apply(cli):
    cli.env["COMMONFINDER_ADMISSION_TOKEN"] = "clé"
    relay = Relay(cli, "--max-owners", 1, "--max-storage", 1)
    with pytest.raises(MailboxRefusedError, match="admission"):
        relay.call("fetch", SECRET, b"wrong")
    relay.call("fetch", SECRET, "clé".encode(), added=CAPABILITIES)
    with pytest.raises(MailboxRefusedError, match="full"):
        relay.call("fetch", b"x" * 32, "clé".encode())
    assert relay.call("deposit", [Deposit(TOKEN, (bytes(1 << 20),))]) == [DepositResult.UNAVAILABLE]


def test_no_mailbox_option_creates_no_database(cli):
    with pytest.raises(MailboxRefusedError, match="not a mailbox"):
        Relay(cli, "--no-mailbox").call("fetch", SECRET)
    status, _, stderr = cli.create_user("Operator").run("relay", "status")
    assert (status, "no mailbox database" in stderr) == (1, True)


@pytest.mark.parametrize("token", ["", "two words", "x" * 257])
def test_invalid_admission_token_is_a_usage_error(cli, token):
    operator = cli.create_user("Operator")
    status, _, stderr = operator.run(
        "relay", "--listen", LOOPBACK, COMMONFINDER_ADMISSION_TOKEN=token
    )
    assert (status, "admission token" in stderr) == (2, True)
