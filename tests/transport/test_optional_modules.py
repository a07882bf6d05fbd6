"""libp2p without `coincurve` and `miniupnpc`."""

import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import pytest
from libp2p.network.exceptions import SwarmException
from secp256k1_keys import create_secp256k1_key_pair
from support.waiting import wait_until
from transport_fixtures import SampleMessage, open_network

from commonfinder.transport.p2p.compat.optional_modules import OPTIONAL_MODULE_NAMES


@pytest.mark.parametrize("name", OPTIONAL_MODULE_NAMES)
def test_libp2p_still_fails_to_import_without_the_module(name):
    """When this fails, remove `name` from `OPTIONAL_MODULE_NAMES`."""
    program = f"import sys, commonfinder.transport; sys.modules[{name!r}] = None; import libp2p"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"ModuleNotFoundError: import of {name} halted" in result.stderr


@pytest.mark.parametrize("name", OPTIONAL_MODULE_NAMES)
def test_find_spec_accepts_the_registered_module(name):
    assert find_spec(name).name == name


@pytest.mark.parametrize("kind", ["libp2p", "app"])
async def test_secp256k1_dialer_is_disconnected_and_other_links_continue(kind, capfd):
    async with open_network(kind) as network:
        friend, listener = await network.start_pair()
        dialer = await network.start_client(key_pair=create_secp256k1_key_pair())
        # The dialer sends its identity in the last Noise message, so its dial may return first.
        with suppress(SwarmException):
            await dialer.dial(listener)
        await wait_until(lambda: not dialer.host.get_network().get_connections())
        assert listener.events == [("up", friend.id)]
        await friend.send_and_wait(listener, SampleMessage(1))
        await (await network.start_peer()).connect(listener)
    assert capfd.readouterr() == ("", "")
