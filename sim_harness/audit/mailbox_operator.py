"""A mailbox operator who records every request, and knows every user's peer id."""

from collections import defaultdict
from collections.abc import Mapping

from commonfinder.transport import MailboxServer, compute_capability_id, public_key_of
from commonfinder.transport.mailbox import wire
from commonfinder.transport.mailbox.server import Session


class MailboxOperator:
    def __init__(self, server: MailboxServer) -> None:
        self.online_label = ""
        """The only user who is online. The operator sees it only if given IP addresses."""
        self._requests: defaultdict[int, list[bytes]] = defaultdict(list)
        self._sessions: dict[int, tuple[Session, str]] = {}
        handle_request = server.handle_request

        async def record_request(session: Session, body: bytes) -> bytes:
            self._sessions.setdefault(id(session), (session, self.online_label))
            self._requests[id(session)].append(body)
            return await handle_request(session, body)

        server.handle_request = record_request  # type: ignore[method-assign]

    def infer_links(
        self, peer_ids: Mapping[str, str], *, has_ip_addresses: bool
    ) -> set[tuple[str, str]]:
        """Return the pairs of a depositor and an owner. `peer_ids` maps labels to ids."""
        owners: dict[bytes, str] = {}
        deposits: list[tuple[str, bytes]] = []
        for key, bodies in self._requests.items():
            label = self._sessions[key][1] if has_ip_addresses else _find_user(bodies, peer_ids)
            for request in map(wire.decode_request, bodies) if label else ():
                if isinstance(request, wire.FetchRequest):
                    owners |= {capability.id: label for capability in request.added}
                elif isinstance(request, wire.DepositRequest):
                    deposits += [(label, compute_capability_id(d.token)) for d in request.deposits]
        return {(sender, owners[key]) for sender, key in deposits if key in owners}


def _find_user(bodies: list[bytes], peer_ids: Mapping[str, str]) -> str:
    """Return the label of a user whose id or public key occurs in `bodies`, or an empty string."""
    data = b"".join(bodies)
    for label, peer_id in peer_ids.items():
        if peer_id.encode() in data or public_key_of(peer_id) in data:
            return label
    return ""
