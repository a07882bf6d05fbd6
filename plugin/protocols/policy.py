"""Every decision about who is shown to whom, as pure functions of the profile."""

from collections.abc import Sequence

from ..crypto import tags
from ..limits import MAX_ENVELOPE_DELAY
from ..models import Consent
from ..state.profile import Profile
from ..state.records import ADDED_STATES, Contact, State
from ..wire.cards import Card


def is_blocked(profile: Profile, peer_id: str) -> bool:
    if peer_id in profile.blocked:
        return True
    listing_key, deny_set = profile.identity.listing_key, profile.identity.unidentified_blocks
    return bool(deny_set) and tags.are_denied(listing_key, deny_set, [peer_id])[0]


def is_hidden(profile: Profile, peer_id: str) -> bool:
    """Whether the user has dismissed or blocked `peer_id`."""
    return peer_id in profile.dismissed or is_blocked(profile, peer_id)


def is_excluded(profile: Profile, peer_id: str) -> bool:
    """Whether `peer_id` must not be suggested to the user, whatever the source."""
    return peer_id in profile.contacts or is_hidden(profile, peer_id)


def is_card_excluded(profile: Profile, card: Card) -> bool:
    account = profile.accounts.get(card.account) if card.account else None
    is_decided = account and (account.is_listed or account.is_dismissed or account.is_blocked)
    return bool(is_decided) or is_excluded(profile, card.peer_id)


def is_listed_account(profile: Profile, contact: Contact) -> bool:
    account = profile.accounts.get(contact.account)
    return account is not None and account.is_listed and account.peer_id == contact.peer_id


def can_connect(profile: Profile, contact: Contact) -> bool:
    """Whether this peer dials `contact`, and lets them deposit in its mailboxes."""
    has_channel = contact.state in ADDED_STATES or contact.state is State.LEAVING
    return has_channel and not is_blocked(profile, contact.peer_id)


def can_send_offer(profile: Profile, contact: Contact) -> bool:
    """Whether `contact` may receive the user's grant, card and addresses."""
    is_withheld = contact.has_declined or contact.is_unconfirmed or profile.identity.is_recovering
    return contact.state in ADDED_STATES and not is_withheld


def is_awaited(contact: Contact, now: float) -> bool:
    """Whether `contact` may turn out to be a mutual friend, but has not said so yet."""
    if contact.state is State.OFFERED:
        is_recent = now - contact.state_changed_at < MAX_ENVELOPE_DELAY
        return is_recent and not contact.has_declined and not contact.is_private
    is_unknown = contact.grant is None or contact.is_unconfirmed or contact.is_grant_stale
    return contact.state is State.FRIENDS and is_unknown and not contact.is_private


def has_awaited_account(profile: Profile, now: float) -> bool:
    """Whether a recently listed account has not answered, and so may be a mutual friend."""
    return any(
        each.is_listed
        and not (each.peer_id or each.is_private)
        and now - each.listed_at < MAX_ENVELOPE_DELAY
        for each in profile.accounts.values()
    )


def get_granted_consent(consent: Consent, *, is_private: bool) -> Consent:
    """Return the switches that apply to one friendship."""
    return Consent() if is_private else consent


def is_public(friend: Contact) -> bool:
    """Whether both sides are known not to have marked the friendship private."""
    return friend.grant is not None and not friend.grant.is_private and not friend.is_private


def is_disclosable(friend: Contact) -> bool:
    """Whether other people may learn of this friendship from this peer."""
    return is_public(friend) and not friend.is_unconfirmed and not friend.is_grant_stale


def get_witness_key(friend: Contact) -> bytes | None:
    """Return a key if and only if `friend` counts as a mutual friend."""
    return friend.grant.witness_key if friend.grant and is_public(friend) else None


def get_listing_key(friend: Contact) -> bytes | None:
    """Return a key if and only if `friend` is discoverable through this peer."""
    grant = friend.grant
    return grant.listing_key if grant and grant.is_listed and is_public(friend) else None


def is_filter_member(friend: Contact) -> bool:
    return bool(get_witness_key(friend)) and is_disclosable(friend)


def is_listable(friend: Contact, now: float) -> bool:
    """Whether `friend` may appear in digests. Their deny set then excludes single subscribers."""
    card, heard_account = friend.card, friend.account if friend.is_account_bound else ""
    has_card = card is not None and card.expires > now and card.account in ("", heard_account)
    return has_card and bool(get_listing_key(friend)) and is_disclosable(friend)


def can_attach_coordinate(friend: Contact) -> bool:
    """Whether the friend's coordinate may accompany their card."""
    return friend.grant is not None and friend.grant.is_public


def get_card_threshold(friend: Contact) -> int:
    return friend.grant.min_mutual_friends if friend.grant else 1


def can_introduce_to(profile: Profile, friend: Contact) -> bool:
    """Whether `friend` may receive digests, cards and samples."""
    return profile.identity.consent.introducer and is_disclosable(friend)


def can_relay(profile: Profile, *friends: Contact | None) -> bool:
    """Whether this peer may forward requests, searches and addresses between `friends`."""
    is_introducer = profile.identity.consent.introducer
    return is_introducer and all(friend and is_public(friend) for friend in friends)


def can_share_estimates(profile: Profile, peer_id: str) -> bool:
    """Whether a peer that asks for the filter or the coordinate may have it."""
    identity, contact = profile.identity, profile.contacts.get(peer_id)
    if contact and contact.state is State.FRIENDS:
        return can_send_offer(profile, contact)
    is_allowed = identity.consent.public and identity.consent.discoverable
    return is_allowed and not (identity.is_recovering or is_blocked(profile, peer_id))


def can_answer_with_card(consent: Consent) -> bool:
    """Whether a searcher who asks gets the user's card without the user's decision."""
    return consent.discoverable and consent.min_mutual_friends == 1


def can_reveal_card(profile: Profile, searcher_id: str) -> bool:
    return profile.identity.consent.searchable and not is_blocked(profile, searcher_id)


def select_search_candidates(
    profile: Profile, previous_hop: Contact, hop_count: int
) -> list[Contact]:
    """Return the friends to whom a recommender `hop_count` hops out may send the query."""
    friends = [
        friend
        for friend in profile.contacts.values()
        if friend is not previous_hop and is_disclosable(friend)
        if friend.grant and (friend.grant.is_searchable or get_witness_key(friend))
    ]
    if hop_count > 1:  # the searcher is unknown here, so blocks cannot be applied
        return friends
    return [
        friend
        for friend, is_denied in zip(friends, has_blocked(previous_hop, friends), strict=True)
        if not is_denied and not has_blocked(friend, [previous_hop])[0]
    ]


def has_blocked(friend: Contact, others: Sequence[Contact]) -> list[bool]:
    if not friend.grant or not friend.grant.listing_key:
        return [False] * len(others)
    peer_ids = [other.peer_id for other in others]
    return tags.are_denied(friend.grant.listing_key, friend.grant.deny_set, peer_ids)
