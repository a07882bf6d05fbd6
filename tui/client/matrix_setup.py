"""The Matrix login of the command and of the terminal app."""

from commonfinder import matrix

from . import Client
from .addresses import MATRIX_ONLY


async def log_in_to_matrix(
    client: Client,
    user_id: str,
    password: str,
    homeserver: str | None = None,
    passphrase: str | None = None,
) -> dict[str, bool]:
    """Log in, and map each direct contact to whether it takes part.

    A profile that has never used libp2p then stays off it, until it invites or adds someone.
    """
    has_peers = await client.friends() or await client.pending() or await client.mailboxes()
    uses_network = has_peers or (await client.preferences()).get("relays")
    is_first_login = await client.account() is None
    await matrix.log_in(client, user_id, password, homeserver, passphrase=passphrase)
    if is_first_login and not uses_network:
        await client.set_preference(MATRIX_ONLY, True)
    return await matrix.list_direct_contacts(client, passphrase=passphrase)
