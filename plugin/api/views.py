"""Builds the public models from the engine's state."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from commonfinder.transport import peer_id_of

from ..core.engine import Engine
from ..models import AccountStatus, Friend, InviteDetails, Request, SentInvite
from ..protocols.friendship.invites import compute_invite_id
from ..protocols.friendship.requests import RESPONSE_MARGIN
from ..protocols.training.coordinate_exchange import decode_coordinate
from ..state.records import Contact, State
from .invite_codes import Invite

if TYPE_CHECKING:
    from .peer import Peer


def list_contacts(engine: Engine, state: State) -> list[Contact]:
    return [each for each in engine.context.profile.contacts.values() if each.state is state]


def list_friends(engine: Engine) -> list[Friend]:
    friends = [_build_friend(engine, contact) for contact in list_contacts(engine, State.FRIENDS)]
    return sorted(friends, key=lambda friend: (friend.name.casefold(), friend.peer_id))


def _build_friend(engine: Engine, contact: Contact) -> Friend:
    profile, peer_id = engine.context.profile, contact.peer_id
    mutual_bits = engine.components.matcher.get_mutual_bits(peer_id)
    is_online = peer_id in engine.context.sessions
    return Friend(
        peer_id=peer_id,
        name=contact.name,
        online=is_online,
        private=contact.is_private or bool(contact.grant and contact.grant.is_private),
        mutual=None if mutual_bits is None else mutual_bits.bit_count(),
        coordinate=decode_coordinate(profile.coordinates.get(peer_id, b"")),
        nickname=profile.nicknames.get(peer_id),
        last_seen=None if is_online else profile.last_seen.get(peer_id),
        account=contact.account if contact.is_account_bound else None,
        avatar_url=contact.avatar_url or None,
    )


def list_accounts(engine: Engine) -> list[AccountStatus]:
    return [
        AccountStatus(key, each.peer_id or None, each.is_listed, each.is_dismissed, each.is_blocked)
        for key, each in sorted(engine.context.profile.accounts.items())
    ]


def list_requests(engine: Engine, state: State) -> list[Request]:
    profile, router = engine.context.profile, engine.components.router
    requests = [
        Request(
            peer_id,
            contact.name,
            request.note,
            router.get_forwarder_id(request),
            request.expires - RESPONSE_MARGIN,
            engine.publisher.get_status(contact),
            contact.account or None,
            contact.avatar_url or None,
            _is_account_verified(engine, contact),
        )
        for peer_id, request in profile.requests.items()
        if (contact := profile.contacts[peer_id]).state is state
    ]
    return sorted(requests, key=lambda request: (request.expires, request.peer_id))


def list_invites(engine: Engine) -> list[SentInvite]:
    invites = [
        SentInvite(invite_id, invite.created_at, invite.expires, invite.is_private)
        for invite_id, invite in engine.components.invites.get_open_invites().items()
    ]
    return sorted(invites, key=lambda invite: invite.created_at)


def describe_invite(engine: Engine, invite: Invite) -> InviteDetails:
    return InviteDetails(
        invite_id=compute_invite_id(invite.token),
        peer_id=peer_id_of(invite.public_key),
        name=invite.name,
        expires=invite.expires,
        is_expired=invite.expires <= engine.context.now,
        offered_mailbox=invite.offered_mailbox,
        adopts_mailbox=bool(invite.offered_mailbox) and engine.components.registry.is_adopting,
    )


def _is_account_verified(engine: Engine, contact: Contact) -> bool:
    card = engine.components.directory.find_card(contact.peer_id)
    is_same = card is not None and card.account == contact.account
    return card is not None and is_same and engine.components.card_cache.is_account_verified(card)


def export_profile(peer: Peer, engine: Engine) -> dict[str, Any]:
    names, nicknames = engine.components.directory.get_names(), engine.context.profile.nicknames

    def describe_person(peer_id: str) -> dict[str, Any]:
        return {
            "peer_id": peer_id,
            "name": names.get(peer_id, ""),
            "nickname": nicknames.get(peer_id),
        }

    return {
        "peer_id": peer.peer_id,
        "name": peer.name,
        "addresses": peer.addresses,
        "account": peer.account,
        "contacts": [
            key for key, each in engine.context.profile.accounts.items() if each.is_listed
        ],
        "mailboxes": [mailbox.address for mailbox in peer.mailboxes],
        "consent": asdict(peer.consent),
        "attributes": peer.attributes,
        "friends": [
            describe_person(friend.peer_id)
            | {"private": friend.private, "last_seen": friend.last_seen}
            | asdict(peer.trust(friend.peer_id))
            for friend in peer.friends()
        ],
        "pending": [*map(describe_person, peer.pending())],
        "requests": [*map(asdict, peer.requests())],
        "sent_requests": [*map(asdict, peer.sent_requests())],
        "blocked": [*map(describe_person, peer.blocked())],
        "dismissed": [*map(describe_person, peer.dismissed())],
        "nicknames": dict(nicknames),
        "preferences": peer.preferences,
    }
