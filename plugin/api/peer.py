"""`Peer`, the public API. Its methods validate arguments and delegate to the engine."""

import json
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import trio
from numpy.typing import ArrayLike

from commonfinder.store import Store
from commonfinder.transport import peer_id_of, public_key_of

from ..algorithms.coordinates import Floats
from ..algorithms.hinge import Counts
from ..algorithms.ranking import RANKS, Rank
from ..algorithms.trust import SCALE, Quality
from ..algorithms.waves import Strategy
from ..arguments import (
    normalize_addresses,
    require_choice,
    require_count,
    require_number,
    require_optional_bool,
    require_path,
    require_secret,
    require_text_list,
    require_type,
)
from ..errors import InvalidInputError, NetworkError, UnknownError
from ..events import Event, SecretChanged
from ..limits import HOUR, MAX_FRIENDS, MAX_MUTUAL_THRESHOLD
from ..models import (
    AccountStatus,
    Consent,
    Coordinate,
    DeliveryStatus,
    Envelope,
    Estimate,
    Found,
    Friend,
    ImportReport,
    InviteDetails,
    Mailbox,
    Match,
    Request,
    SentInvite,
    Suggestion,
    Trust,
)
from ..protocols.context import strip_admission_token
from ..protocols.search.search_job import Search
from ..protocols.training.coordinate_exchange import decode_coordinate
from ..runtime.connection import Connection, create_libp2p_opener
from ..runtime.driver import Driver
from ..runtime.error_translation import translate_errors
from ..runtime.mailbox_host import run_mailbox_host
from ..runtime.synchronization import (
    dial_peers,
    exchange_updates,
    synchronize_contacts,
    wait_for_pongs,
)
from ..state.profile import BACKUP_MARKER
from ..state.records import ADDED_STATES, State
from ..state.search_records import SearchOptions
from ..text import clean_avatar_url, clean_name, clean_note
from ..wire.search import MAX_HOPS, SEARCH_LIFETIME
from . import searching, validation, views
from .attributes import Attributes, clean_attributes
from .imports import Endpoints, import_accounts, import_friends
from .invite_codes import Invite, decode_invite, encode_invite
from .labels import build_labels, resolve_peer_id
from .people import People
from .validation import DEFAULT_ENVELOPE_BYTES

_MIN_INVITE_HOURS, _MAX_INVITE_HOURS = 0.001, 24 * 366
_MAILBOX_WAIT_SECONDS = 3
_FLUSH_DIAL_SECONDS = 2
# A search this soon after going online first waits for friends to be dialled.
_STARTUP_SECONDS, _SEARCH_DIAL_SECONDS = 15, 3
_EQUAL_WEIGHTS = Trust()
_NO_ANSWER = "that person is not public, or did not answer"


class Peer:
    """One user. `open_peer` yields it, and it runs in the background until that block ends.

    A method that changes something has stored the change when it returns.
    """

    def __init__(self, driver: Driver, connection: Connection) -> None:
        self._driver = driver
        self._connection = connection
        self._engine = driver.engine
        self._context = driver.engine.context
        self._components = driver.engine.components
        self._profile = self._context.profile
        self._people = People(driver.engine)
        self._is_paused = False
        self._resumed_at = -inf
        self._is_mailbox_host = False
        self._max_envelope_size = DEFAULT_ENVELOPE_BYTES
        self._key_derivation_limiter = trio.CapacityLimiter(1)  # each allocates 64 MiB

    # Identity and consent

    @property
    def peer_id(self) -> str:
        return self._context.peer_id

    @property
    def addresses(self) -> list[str]:
        """Where friends can dial this peer."""
        return list(self._driver.transport.addresses)

    @property
    def name(self) -> str:
        return self._profile.identity.name

    @property
    def consent(self) -> Consent:
        return self._profile.identity.consent

    async def set_name(self, name: str) -> None:
        async with self._transaction():
            self._components.identity.set_name(clean_name(name))

    async def set_consent(
        self,
        *,
        discoverable: bool | None = None,
        introducer: bool | None = None,
        searchable: bool | None = None,
        public: bool | None = None,
        min_mutual_friends: int | None = None,
    ) -> None:
        """Change the given switches. `unacknowledged` lists the friends who do not know yet."""
        given = {
            "discoverable": discoverable,
            "introducer": introducer,
            "searchable": searchable,
            "public": public,
        }
        switches: dict[str, int] = {
            name: value for name, value in given.items() if value is not None
        }
        for name, value in switches.items():
            require_type(name, value, bool)
        if min_mutual_friends is not None:
            require_count("min_mutual_friends", min_mutual_friends, 1, MAX_MUTUAL_THRESHOLD)
            switches["min_mutual_friends"] = int(min_mutual_friends)
        async with self._transaction():
            self._components.identity.set_consent(switches)

    # Friends

    async def add_friend(
        self,
        peer_id: str,
        addresses: Iterable[str] = (),
        *,
        private: bool | None = None,
        mailboxes: Iterable[str] = (),
    ) -> None:
        """Offer a friendship, which begins once both sides have.

        One side needs the other's `addresses` or `mailboxes`. With `private=True` the friendship
        is private from the start.
        """
        peer_id = self._people.resolve_peer_id(peer_id)
        endpoints = self._validate_peer(peer_id, addresses), self._validate_mailboxes(mailboxes)
        require_optional_bool("private", private)
        async with self._transaction():
            contacts = self._components.contacts
            contacts.renew_offer(contacts.add_friend(peer_id, *endpoints, private))

    async def set_friends(
        self,
        friends: Mapping[str, Iterable[str]],
        *,
        private: Iterable[str] = (),
        mailboxes: Mapping[str, Iterable[str]] | None = None,
    ) -> ImportReport:
        """Replace the friend list with `friends`, a mapping of peer ids to addresses.

        A friend who is left out and later listed again resumes, with the user's decisions about
        them. Those in `private` are marked private. A blocked or invalid entry is skipped.
        """
        require_type("mailboxes", mailboxes_by_id := mailboxes or {}, Mapping)

        def validate_entry(peer_id: str) -> Endpoints:
            addresses = self._validate_peer(peer_id, friends[peer_id])
            return addresses, self._validate_mailboxes(mailboxes_by_id.get(peer_id, ()))

        async with self._transaction():
            return import_friends(self._engine, friends, private, validate_entry)

    async def remove_friend(self, peer_id: str) -> None:
        """End a friendship, or withdraw an offer or a request. The person is also dismissed."""
        async with self._transaction():
            self._people.remove_friend(peer_id)

    async def set_private(self, peer_id: str, private: bool = True) -> None:
        """Exclude a friendship from every filter, digest and search, on both sides."""
        require_type("private", private, bool)
        async with self._transaction():
            self._people.set_private(peer_id, private)

    def friends(self) -> list[Friend]:
        """Return the confirmed friends, sorted by name."""
        self._engine.update()
        return views.list_friends(self._engine)

    def pending(self) -> list[str]:
        """Return those whom the user has added, and who have not added the user."""
        return sorted(each.peer_id for each in views.list_contacts(self._engine, State.OFFERED))

    def unacknowledged(self) -> list[str]:
        """Return those who have not acknowledged the latest consent, block or unfriending."""
        is_bound = self._engine.publisher.is_bound
        return sorted(
            key for key, contact in self._profile.contacts.items() if not is_bound(contact)
        )

    def get_delivery_status(self, peer_id: str | None = None) -> DeliveryStatus:
        """Return how far the latest request, invite, block or change of consent has travelled.

        Without `peer_id`, return the least advanced status among all contacts. A blocked person
        counts only until the block is sent.
        """
        if peer_id is None:
            return self._engine.publisher.get_overall_status()
        return self._people.get_delivery_status(peer_id)

    async def block(self, peer_id: str) -> None:
        """End any friendship, and stop either person from being suggested to the other."""
        async with self._transaction():
            self._people.block(peer_id)

    async def unblock(self, peer_id: str) -> None:
        async with self._transaction():
            self._people.unblock(peer_id)

    def blocked(self) -> list[str]:
        """Return peer ids, and the blocked accounts whose keys are not known."""
        return self._people.list_blocked()

    async def dismiss(self, peer_id: str) -> None:
        """Never suggest this person. The decision is local."""
        async with self._transaction():
            self._people.set_dismissed(peer_id, True)

    async def undismiss(self, peer_id: str) -> None:
        """Allow a dismissed or unfriended person to be suggested again."""
        async with self._transaction():
            self._people.set_dismissed(peer_id, False)

    def dismissed(self) -> list[str]:
        return sorted(self._profile.dismissed)

    # The app's accounts and channel

    @property
    def account(self) -> str | None:
        return self._profile.identity.account or None

    async def use_account(
        self, account: str, max_envelope_size: int = DEFAULT_ENVELOPE_BYTES
    ) -> None:
        """Use the app's channel as `account`, as `open_peer(account=...)` does."""
        validation.validate_channel(account, max_envelope_size)
        if self.account not in (None, account):
            raise InvalidInputError("account differs from the one that this profile belongs to")
        async with self._transaction():
            self._components.identity.set_account_details(
                account, self._profile.identity.avatar_url
            )
            was_online = self._context.is_online or not (
                self._context.has_network or self._is_paused
            )
            self._context.has_app_channel, self._max_envelope_size = True, max_envelope_size
            self._driver.set_online(was_online)

    async def set_avatar_url(self, url: str | None) -> None:
        """Put an `https:` or `mxc:` URL on the user's card. The plugin never fetches one."""
        cleaned = "" if url is None or url == "" else clean_avatar_url(url)
        async with self._transaction():
            self._components.identity.set_account_details(self.account or "", cleaned)

    async def set_contacts(
        self, accounts: Iterable[str], *, private: Iterable[str] = ()
    ) -> ImportReport:
        """Replace the contact list. Two accounts are friends while each lists the other."""
        async with self._transaction():
            self._require_app_channel()
            return import_accounts(self._engine, accounts, private)

    async def take_outgoing_envelopes(self) -> list[Envelope]:
        """Return what the app is to send now. An envelope that it loses is sent again later."""
        async with self._transaction():
            self._require_app_channel()
            self._context.schedule_flush(immediately=True)
            self._driver.wake()
            await self._driver.wait_until(lambda: not self._context.is_flush_scheduled)
            return self._components.account_channel.take_envelopes(self._max_envelope_size)

    async def requeue_envelopes(self, accounts: Iterable[str]) -> None:
        """Report that the envelopes last taken for `accounts` could not be sent.

        New ones are built from the current state, also after a restart.
        """
        unique_accounts = dict.fromkeys(require_text_list("accounts", accounts))
        async with self._transaction():
            self._require_app_channel()
            self._components.account_channel.requeue_envelopes(unique_accounts)

    def list_accounts(self) -> list[AccountStatus]:
        """Return each account that is or was a contact, or that the user has decided about."""
        return views.list_accounts(self._engine)

    async def receive_envelope(self, account: str, data: bytes) -> bool:
        """Process `data` from the authenticated sender `account`, and store the result.

        Return False, having changed nothing, if the account is unknown or `data` is damaged.
        """
        require_type("account", account, str)
        require_type("data", data, bytes)
        await self._begin_call()
        self._require_app_channel()
        return self._driver.receive_from_account(account, data)

    # Invites and friend requests

    async def invite(self, hours: float = 168, *, private: bool = False) -> str:
        """Return a code that makes its first user a friend. It has the name and addresses, and
        offers a mailbox if the user hosts one, or uses one that admits anyone."""
        require_number("hours", hours, _MIN_INVITE_HOURS, _MAX_INVITE_HOURS)
        require_type("private", private, bool)
        await self._wait_for_mailboxes()
        async with self._transaction():
            endpoints = tuple(self.addresses), self._context.get_own_mailboxes()
            if not any(endpoints):
                raise NetworkError(
                    "nobody could reach this peer: it has no address, relay or mailbox"
                )
            expires = int(self._context.now + hours * HOUR)
            token = self._components.invites.create_token(expires, private)
            with translate_errors():
                invite = Invite(public_key_of(self.peer_id), token, expires, *endpoints, self.name)
                code = encode_invite(invite._replace(offered_mailbox=self._get_mailbox_offer()))
        await self._wait_for_mailboxes()
        return code

    def list_invites(self) -> list[SentInvite]:
        """Return the user's invites that are not used, cancelled or expired, oldest first."""
        return views.list_invites(self._engine)

    async def cancel_invite(self, invite_id: str) -> None:
        """Void an invite. Whoever enters its code is refused, as if it had been used."""
        require_type("invite_id", invite_id, str)
        async with self._transaction():
            self._components.invites.cancel_invite(invite_id)

    def inspect_invite(self, code: str) -> InviteDetails:
        """Return what a code says, offline. Only its sender knows whether it is used."""
        require_type("invite code", code, str)
        return views.describe_invite(self._engine, decode_invite(code))

    async def accept_invite(self, code: str, *, private: bool | None = None) -> str:
        """Return the inviter's id. An inviter who is unreachable now is `pending`.

        A user who has no mailbox, and never chose to have none, adopts one that the invite offers.
        """
        require_type("invite code", code, str)
        require_optional_bool("private", private)
        invite = decode_invite(code)
        if (peer_id := peer_id_of(invite.public_key)) == self.peer_id:
            raise InvalidInputError("that invite is your own: give it to a friend")
        async with self._transaction():
            if invite.expires <= self._context.now:
                raise InvalidInputError("that invite has expired: ask for a new one")
            contacts = self._components.contacts
            contact = contacts.add_friend(peer_id, invite.addresses, invite.mailboxes, private)
            contact.invite_token, contact.name = invite.token, contact.name or invite.name
            contacts.renew_offer(contact)
            registry = self._components.registry
            adopted_mailbox = invite.offered_mailbox if registry.is_adopting else None
            if adopted_mailbox:
                registry.set_mailboxes((adopted_mailbox,))
        with trio.move_on_after(_MAILBOX_WAIT_SECONDS if invite.mailboxes else inf):
            await dial_peers(self._driver, [peer_id])
        await exchange_updates(self._driver, [peer_id])
        if peer_id in self._driver.incompatible_ids:
            raise UnknownError("the inviter uses protocol version 1: ask them to upgrade")
        if contact.state not in ADDED_STATES:
            if adopted_mailbox:
                async with self._transaction():
                    registry.discard_mailbox(adopted_mailbox)
            raise InvalidInputError(
                "that invite has been used or cancelled, or has expired: ask for a new one"
            )
        if adopted_mailbox and any(mailbox.error for mailbox in self.mailboxes):
            self._driver.mailboxes.poll_now()  # the inviter's own mailbox admits only friends
            await exchange_updates(self._driver, [peer_id])
        return peer_id

    async def request_friend(
        self, peer_id: str, note: str = "", *, private: bool | None = None
    ) -> None:
        """Send a request to a suggested or found person, who has two weeks to answer.

        Raises `UnknownError` if no friend leads to them.
        """
        require_optional_bool("private", private)
        note = clean_note(note)
        async with self._transaction():
            peer_id = self._people.resolve_peer_id(peer_id)
            card = self._components.directory.find_card(peer_id)
            self._components.requests.send_request(peer_id, card, note, private)

    def requests(self) -> list[Request]:
        """Return the requests that await the user's answer, oldest first."""
        return views.list_requests(self._engine, State.REQUEST_RECEIVED)

    def sent_requests(self) -> list[Request]:
        """Return the user's unanswered requests. `remove_friend` withdraws one."""
        return views.list_requests(self._engine, State.REQUEST_SENT)

    async def accept(self, peer_id: str, *, private: bool | None = None) -> None:
        """Accept a request. The friendship begins when the answer has reached its sender."""
        require_optional_bool("private", private)
        async with self._transaction():
            peer_id = self._people.resolve_peer_id(peer_id)
            self._components.requests.accept_request(peer_id, private)

    async def decline(self, peer_id: str) -> None:
        """Decline a request. Its sender is not told, is dismissed, and is ignored for 30 days."""
        async with self._transaction():
            peer_id = self._people.resolve_peer_id(peer_id)
            self._components.requests.decline_request(peer_id)
            self._components.identity.set_dismissed(peer_id, True)

    async def undo_decline(self, peer_id: str) -> None:
        """Undo `decline`. The request is in `requests` again, unless expired or withdrawn."""
        async with self._transaction():
            peer_id = self._people.resolve_peer_id(peer_id)
            self._components.requests.undo_decline(peer_id)
            self._components.identity.set_dismissed(peer_id, False)

    def list_declined(self) -> list[str]:
        """Return those whose requests are ignored because of `decline`."""
        return sorted(filter(validation.is_peer_id, self._profile.ignored_until))

    # Names

    async def set_nickname(self, peer_id: str, nickname: str | None) -> None:
        """Set a local name for `peer_id`, which is never sent. None or empty text removes it."""
        async with self._transaction():
            self._people.set_nickname(peer_id, nickname)

    def labels(self) -> dict[str, str]:
        """Map each known peer id to its nickname or name, with an id suffix if confusable."""
        names, nicknames = self._components.directory.get_names(), self._profile.nicknames
        return build_labels(
            {peer_id: nicknames.get(peer_id, name) for peer_id, name in names.items()}
        )

    def resolve(self, text: str, *, exact: bool = False) -> str:
        """Return the peer id for a label, nickname, name, unique first name or id prefix.

        Pass `exact=True` before a destructive or disclosing action: a name may then differ only in
        letter case, and an id prefix must include all of `short_id`.
        """
        require_type("text", text, str)
        require_type("exact", exact, bool)
        if validation.is_peer_id(text.strip()):
            return text.strip()
        if self.account and (peer_id := self._components.accounts.find_peer_id(text.strip())):
            return peer_id
        name_tables = self._profile.nicknames, self._components.directory.get_names()
        return resolve_peer_id(text, self.labels(), *name_tables, exact=exact)

    # Suggestions and estimates

    async def recommend(self, limit: int = 10, rank: Rank = "best") -> list[Suggestion]:
        """Return people whom the user may know, best first, from local state.

        The first `Settings.cards` are the true best. For more, call `sync(cards=limit)` first.
        """
        require_count("limit", limit)
        require_choice("rank", rank, RANKS)
        await self._begin_call()
        return self._components.ranker.get_best(limit, rank)

    async def mutual_friends(self, peer_id: str, addresses: Iterable[str] = ()) -> list[str]:
        """Return the friends shared with a friend, a suggested person, or a `public`
        stranger at `addresses`. Raises `UnknownError` if they cannot be determined."""
        validated = self._validate_peer(peer_id := self._people.resolve_peer_id(peer_id), addresses)
        await self._begin_call()
        matcher = self._components.matcher
        mutual_bits = matcher.get_mutual_bits(peer_id)
        if mutual_bits is None:
            suggestion = self._components.ranker.get_suggestion(peer_id)
            if suggestion and suggestion.exact and peer_id not in self._context.sessions:
                return suggestion.via
            await self._connect_to(peer_id, validated)
            responses = await self._driver.wait_for(matcher.request_filter(peer_id))
            mutual_bits = matcher.match_response(peer_id, responses.get(peer_id))
        if mutual_bits is None:
            raise UnknownError(_NO_ANSWER)
        return matcher.get_peer_ids(mutual_bits)

    @property
    def coordinate(self) -> Coordinate:
        """This peer's coordinate, as others receive it."""
        return decode_coordinate(self._components.coordinates.own_coordinate) or ()

    async def coordinate_of(self, peer_id: str, addresses: Iterable[str] = ()) -> Coordinate:
        """Return the coordinate of the same people as `mutual_friends` accepts."""
        validated = self._validate_peer(peer_id := self._people.resolve_peer_id(peer_id), addresses)
        await self._begin_call()
        coordinate = decode_coordinate(self._profile.coordinates.get(peer_id, b""))
        if not coordinate and (suggestion := self._components.ranker.get_suggestion(peer_id)):
            coordinate = suggestion.coordinate
        if not coordinate:
            await self._connect_to(peer_id, validated)
            future = self._components.coordinates.request_coordinate(peer_id)
            coordinate = decode_coordinate((await self._driver.wait_for(future)).get(peer_id, b""))
        if not coordinate:
            raise UnknownError(_NO_ANSWER)
        return coordinate

    def estimate(self, coordinate: Sequence[float]) -> Estimate:
        """Estimate the mutual friends with a person two hops away, from their coordinate."""
        counts, scores = self.estimate_many([coordinate])
        return Estimate(counts.item(), scores.item())

    def estimate_many(self, coordinates: ArrayLike) -> tuple[Counts, Floats]:
        """Return an array of counts and one of scores, for one coordinate in each row."""
        return self._components.trainer.estimate(coordinates)

    @property
    def drift_history(self) -> list[float]:
        """The drift of the last hundred training rounds, oldest first."""
        return list(self._components.trainer.state.drifts)

    async def train(self) -> float:
        """Run one training round now. Return the drift, which exceeds 1 if the coordinate moved."""
        async with self._transaction():
            return await self._driver.wait_for(self._components.trainer.start_round())

    # Search

    @property
    def attributes(self) -> dict[str, list[str]]:
        """The values as they were typed, under case-folded keys."""
        return self._components.search_profile.get_attributes()

    async def set_attributes(self, attributes: Attributes) -> None:
        """Replace all attributes, up to 16 values. They match only while `searchable` is on."""
        pairs = clean_attributes(attributes, "attributes")
        async with self._transaction():
            self._components.search_profile.set_attributes(pairs)

    @property
    def name_searchable(self) -> bool | None:
        """Whether `searchable` covers the user's name. None means that the app should ask: the
        user turned it on when it covered only attributes."""
        is_searchable = self._profile.identity.is_name_searchable
        return is_searchable if self.consent.searchable else is_searchable is not False

    async def set_name_searchable(self, searchable: bool) -> None:
        require_type("searchable", searchable, bool)
        async with self._transaction():
            self._components.identity.set_name_searchable(searchable)

    def trust(self, peer_id: str) -> Trust:
        quality = self._components.search_profile.get_quality(self._people.get_friend_key(peer_id))
        return Trust(*(value / SCALE for value in quality))

    async def set_trust(
        self,
        peer_id: str,
        trust: float | None = None,
        intimacy: float | None = None,
        role: float | None = None,
    ) -> None:
        """Change the given ratings, each from 0 to 1. The friend is not told."""
        given = zip(Quality._fields, (trust, intimacy, role), strict=True)
        changes = {name: value for name, value in given if value is not None}
        await self.set_trusts({peer_id: replace(self.trust(peer_id), **changes)})

    async def set_trusts(self, trusts: Mapping[str, Trust]) -> None:
        """Set the ratings of many friends in one transaction."""
        require_type("trusts", trusts, Mapping)
        async with self._transaction():
            qualities = {
                self._people.get_friend_key(peer_id): validation.convert_trust(ratings)
                for peer_id, ratings in trusts.items()
            }
            for peer_id, quality in qualities.items():
                self._profile.trust_values.put(peer_id, quality)

    async def search(
        self,
        query: str | Attributes,
        limit: int = 5,
        strategy: Strategy = "best-first",
        *,
        budget: int | None = None,
        max_hops: int = MAX_HOPS,
        weights: Trust | Iterable[float] = _EQUAL_WEIGHTS,
        deadline: float | None = None,
        on_progress: Callable[[Found], object] | None = None,
    ) -> Found:
        """Start a search, and return its results so far once those who are online have answered.

        With a `deadline` in seconds, wait that long for offline people too. `on_progress` receives
        the results as answers arrive. An unfinished search goes on: see `get_search`.
        """
        seconds = searching.DEFAULT_WAIT_SECONDS if deadline is None else deadline
        require_number("deadline", seconds, 0, SEARCH_LIFETIME)
        if on_progress is not None and not callable(on_progress):
            raise InvalidInputError("on_progress must be a function")
        options = searching.validate_options(limit, strategy, budget, max_hops, weights)
        typed_query, ends_at = searching.validate_query(query), trio.current_time() + seconds
        await self._wait_for_friends(min(_SEARCH_DIAL_SECONDS, seconds / 4))
        search = await self._start_search(typed_query, options)
        try:
            with trio.move_on_at(ends_at):
                await searching.wait_for_search(
                    self._driver,
                    search,
                    is_until_finished=deadline is not None,
                    on_progress=on_progress,
                )
        finally:
            self._components.searcher.detach_search(search)
        async with self._transaction():
            return self._components.search_results.build_result(search)

    async def start_search(
        self,
        query: str | Attributes,
        limit: int = 5,
        strategy: Strategy = "best-first",
        *,
        budget: int | None = None,
        max_hops: int = MAX_HOPS,
        weights: Trust | Iterable[float] = _EQUAL_WEIGHTS,
    ) -> str:
        """Store a search that gathers answers for up to a week, and return its id."""
        options = searching.validate_options(limit, strategy, budget, max_hops, weights)
        return (await self._start_search(searching.validate_query(query), options)).search_id

    def get_search(self, search_id: str) -> Found:
        """Return the results so far. `SearchUpdated` reports each change."""
        return self._components.search_results.build_result(self._get_search(search_id))

    def list_searches(self) -> list[Found]:
        """Return the searches of the last two weeks, newest first."""
        searches = self._components.searcher.searches.values()
        results = map(self._components.search_results.build_result, searches)
        return sorted(results, key=lambda result: result.started_at)[::-1]

    async def cancel_search(self, search_id: str) -> None:
        """Stop a search, and keep its results so far."""
        async with self._transaction():
            self._components.searcher.cancel_search(self._get_search(search_id))

    async def delete_search(self, search_id: str) -> None:
        """Stop a search, and delete its query and results."""
        async with self._transaction():
            self._components.searcher.delete_search(self._get_search(search_id))

    async def reveal_match(self, match_id: str, deadline: float = 10) -> Match | None:
        """Ask an unnamed match who they are. Return them, or None if they have not answered yet.

        They may see the user's card. One who is not discoverable gets it as a friend request.
        """
        require_number("deadline", deadline, 0, SEARCH_LIFETIME)
        async with self._transaction():
            search, index = searching.parse_match_id(self._engine, match_id)
            searching.request_name(self._engine, search, index)
        return await searching.wait_for_name(self._driver, search, index, deadline)

    async def prepare_search(self) -> None:
        """Load the language data now, so that the first search starts sooner."""
        await self._begin_call()
        self._components.search_profile.build_tokens(is_text=True)

    # The network

    async def sync(self, cards: int | None = None) -> None:
        """Exchange what is due with every reachable friend now, and fetch the cards of the best
        `cards` suggestions."""
        card_count = self._context.settings.cards if cards is None else cards
        require_count("cards", card_count, maximum=MAX_FRIENDS)
        async with self._transaction():
            with self._components.shortlist.extend_to(card_count):
                self._driver.mailboxes.poll_now()
                self._driver.wake()
                await synchronize_contacts(self._driver)

    async def flush_updates(self) -> None:
        """Fetch from the mailboxes and send what is due. Unlike `sync`, it waits only for dials to
        those whom no mailbox reaches, and for at most two seconds."""
        async with self._transaction():
            contacts, get_status = self._profile.contacts, self._engine.publisher.get_status
            self._driver.mailboxes.poll_now()
            await exchange_updates(self._driver, contacts)
            unreached_ids = [
                peer_id
                for peer_id, contact in contacts.items()
                if not contact.get_mailboxes() or get_status(contact) == "waiting"
            ]
            with trio.move_on_after(_FLUSH_DIAL_SECONDS):
                await dial_peers(self._driver, unreached_ids)
            await exchange_updates(self._driver, contacts)

    def list_incompatible_peers(self) -> list[str]:
        """Return the contacts that were seen with protocol version 1 since opening."""
        return sorted(self._driver.incompatible_ids & self._profile.contacts.keys())

    async def connect(
        self, listen: Iterable[str] | None = None, relays: Iterable[str] = ()
    ) -> None:
        """Go online after opening with `online=False`. Later calls only resume."""
        opener = create_libp2p_opener(listen, relays) if listen is not None or relays else None
        await self._begin_call()
        await self._connection.attach_transport(opener)
        if relays:
            self._driver.mailboxes.candidate_addresses = normalize_addresses(relays)
        async with self._transaction():
            self._driver.addresses_changed()
            self.resume()

    @property
    def online(self) -> bool:
        """Whether this peer is listening and dialling."""
        return self._context.is_online and not self._driver.events.is_closed

    def pause(self) -> None:
        """Go offline. Local operations keep working."""
        self._is_paused = True
        self._driver.set_online(False)

    def resume(self) -> None:
        """Go online. Any other copy of this profile that is online then pauses."""
        self._driver.require_open()
        self._is_paused, self._resumed_at = False, trio.current_time()
        self._context.has_network = self._connection.is_open
        self._driver.set_online(self._context.has_network or self._context.has_app_channel)
        if self._context.has_network:
            self._driver.transport.serve(self._driver)

    @property
    def mailboxes(self) -> list[Mailbox]:
        """Where friends leave envelopes while this peer is offline."""
        get_error = self._driver.mailboxes.get_error
        addresses = self._profile.identity.mailboxes
        return [Mailbox(strip_admission_token(each), get_error(each)) for each in addresses]

    async def set_mailboxes(self, addresses: Iterable[str]) -> None:
        """Choose up to two mailboxes. An address may end in `#` and an admission token."""
        validated = validation.validate_mailboxes(self._driver.transport, addresses)
        async with self._transaction():
            self._profile.identity.has_chosen_mailboxes = True
            self._profile.mark_identity_dirty()
            self._components.registry.set_mailboxes(validated)

    async def serve_mailbox(self, path: str | os.PathLike[str]) -> list[str]:
        """Be a mailbox for friends, stored at `path`, until closing. Return its addresses."""
        require_path(path)
        await self._begin_call()
        with translate_errors():
            await self._driver.nursery.start(run_mailbox_host, self._driver, path)
        self._is_mailbox_host = True
        return self._list_direct_addresses()

    @property
    def recovering(self) -> bool:
        """Whether this is a restored backup that waits for most friends to return newer decisions.

        Until then it accepts and discloses nothing.
        """
        return self._profile.identity.is_recovering

    async def finish_recovery(self) -> None:
        """Go on with the backup's decisions and those recovered so far."""
        async with self._transaction():
            self._components.recovery.finish_recovery()

    @property
    def idle(self) -> bool:
        """Whether nothing is waiting to be computed, stored or sent."""
        return self._driver.is_idle

    @property
    def bytes_sent(self) -> int:
        return self._driver.transport.bytes_sent

    @property
    def bytes_received(self) -> int:
        """Since opening, in whole frames, without libp2p's overhead."""
        return self._driver.transport.bytes_received

    def events(self) -> AsyncIterator[Event]:
        """Iterate over the events from this call on, until the peer closes."""
        self._components.ranker.start_reporting()
        self._context.has_event_readers = True
        self._driver.wake()  # envelopes that are already due raise `EnvelopesReady`
        return self._driver.events.open_stream()

    # The profile

    @property
    def preferences(self) -> dict[str, Any]:
        return {key: json.loads(text) for key, text in self._profile.preferences.items()}

    async def set_preference(self, key: str, value: object) -> None:
        """Store a small JSON value of the app's in the encrypted profile. None removes it."""
        text = validation.encode_preference(key, value)
        async with self._transaction():
            if value is None:
                self._profile.preferences.remove(key)
            else:
                self._profile.preferences.put(key, text)

    async def get_secret(
        self, name: str, *, current_passphrase: str | None = None, current_key: bytes | None = None
    ) -> str | None:
        """Return what `set_secret` stored.

        `current_passphrase` or `current_key`, if given, must pass `verify_secret` first.
        """
        require_type("name", name, str)
        await self._verify_secret_if_given(current_passphrase, current_key)
        await self._begin_call()
        return self._profile.secrets.get(name)

    async def set_secret(self, name: str, value: str | None) -> None:
        """Store text, such as an access token, that `export` omits. None removes it."""
        validation.validate_secret(name, value)
        async with self._transaction():
            if value == self._profile.secrets.get(name):
                return
            if value is None:
                self._profile.secrets.remove(name)
            else:
                self._profile.secrets.put(name, value)
            self._context.emit(SecretChanged(name))

    async def verify_secret(
        self, passphrase: str | None = None, *, key: bytes | None = None
    ) -> None:
        """Raise `WrongPassphraseError` unless `passphrase` or `key` opens the profile."""
        require_secret(passphrase, key)
        self._driver.require_open()
        verify = partial(self._driver.store.verify_secret, key=key, passphrase=passphrase)
        with translate_errors():
            await trio.to_thread.run_sync(verify, limiter=self._key_derivation_limiter)

    async def backup(
        self,
        path: str | os.PathLike[str],
        *,
        passphrase: str | None = None,
        key: bytes | None = None,
        current_passphrase: str | None = None,
        current_key: bytes | None = None,
    ) -> None:
        """Write all records to a new file at `path`, encrypted with `passphrase` or `key`.

        `current_passphrase` or `current_key`, if given, must pass `verify_secret` first.
        """
        require_path(path)
        require_secret(passphrase, key)
        await self._verify_secret_if_given(current_passphrase, current_key)
        async with self._transaction():
            self._profile.mark_deferred_dirty()
        with translate_errors():
            records = [*self._driver.store.dump(), BACKUP_MARKER]
            await trio.to_thread.run_sync(
                partial(Store.create, path, key=key, passphrase=passphrase, records=records)
            )

    async def change_passphrase(
        self,
        passphrase: str | None = None,
        *,
        key: bytes | None = None,
        current_passphrase: str | None = None,
        current_key: bytes | None = None,
    ) -> None:
        """Re-encrypt the profile with `passphrase` or `key`. Backups keep their own secret.

        `current_passphrase` or `current_key`, if given, must pass `verify_secret` first.
        """
        require_secret(passphrase, key)
        await self._verify_secret_if_given(current_passphrase, current_key)
        async with self._transaction():
            with translate_errors():  # not in a thread: nothing else may write meanwhile
                self._driver.store.rekey(key=key, passphrase=passphrase)

    def export(self) -> dict[str, Any]:
        """Return the user's data, ready for JSON. It contains no key."""
        return views.export_profile(self, self._engine)

    async def _begin_call(self) -> None:
        await trio.lowlevel.checkpoint()
        self._driver.require_open()
        self._driver.update()

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        """Run the block, and store its changes."""
        await self._begin_call()
        yield
        self._driver.require_open()
        self._driver.commit()

    def _get_search(self, search_id: str) -> Search:
        require_type("search_id", search_id, str)
        return self._components.searcher.get_search(search_id)

    async def _start_search(
        self, query: str | dict[str, list[str]], options: SearchOptions
    ) -> Search:
        async with self._transaction():
            return self._components.searcher.start_search(query, options)

    async def _wait_for_friends(self, seconds: float) -> None:
        """Just after going online, give friends `seconds` to be dialled."""
        await self._begin_call()
        if self._context.has_network and trio.current_time() < self._resumed_at + _STARTUP_SECONDS:
            friends = views.list_contacts(self._engine, State.FRIENDS)
            offline_ids = sorted({each.peer_id for each in friends} - self._context.sessions.keys())
            with trio.move_on_after(seconds):
                await dial_peers(self._driver, offline_ids)
                await wait_for_pongs(self._driver, offline_ids)

    def _validate_peer(self, peer_id: str, addresses: Iterable[str]) -> tuple[str, ...]:
        validation.require_remote_id(peer_id, self.peer_id)
        return validation.validate_addresses(self._driver.transport, addresses, peer_id)

    def _validate_mailboxes(self, addresses: Iterable[str]) -> tuple[str, ...]:
        validated = validation.validate_mailboxes(self._driver.transport, addresses)
        return tuple(map(strip_admission_token, validated))

    def _list_direct_addresses(self) -> list[str]:
        direct_addresses = (each for each in self.addresses if "p2p-circuit" not in each)
        return [f"{address}/p2p/{self.peer_id}" for address in direct_addresses]

    def _get_mailbox_offer(self) -> str | None:
        """Return a mailbox at which a new friend could receive."""
        open_mailboxes = self._components.registry.list_open_mailboxes()
        offers = [each for each in open_mailboxes if not self._driver.mailboxes.get_error(each)]
        if self._is_mailbox_host:
            offers += self._list_direct_addresses()
        return next(iter(offers), None)

    async def _wait_for_mailboxes(self) -> None:
        if self.online and (self.mailboxes or self._driver.mailboxes.candidate_addresses):
            with trio.move_on_after(_MAILBOX_WAIT_SECONDS):
                await self._driver.flush()

    def _require_app_channel(self) -> None:
        if not self._context.has_app_channel:
            raise InvalidInputError("this peer has no app channel: open it with `account`")

    async def _connect_to(self, peer_id: str, addresses: Sequence[str]) -> None:
        with translate_errors(UnknownError):
            await self._driver.transport.connect(peer_id, addresses)
        await self._begin_call()

    async def _verify_secret_if_given(self, passphrase: str | None, key: bytes | None) -> None:
        if passphrase is not None or key is not None:
            await self.verify_secret(passphrase, key=key)
