"""Schedules dials: on demand, and repeatedly with backoff for pinned peers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import trio

from . import limits
from .addresses import Address
from .link import Link
from .rate_limits import Backoff, SharedRateLimiter

if TYPE_CHECKING:
    from .host_adapter import HostAdapter, StreamHandler

Addresses = tuple[Address, ...]
Links = Mapping[str, Link]


@dataclass
class _PinnedPeer:
    addresses: Addresses
    backoff: Backoff = field(default_factory=Backoff)
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)


@dataclass
class _DialAttempt:
    scope: trio.CancelScope
    finished: trio.Event = field(default_factory=trio.Event)


class Dialer:
    def __init__(
        self, nursery: trio.Nursery, adapter: HostAdapter, links: Links, handshake: StreamHandler
    ) -> None:
        self.pinned: dict[str, _PinnedPeer] = {}
        self.dials: dict[str, dict[Addresses, _DialAttempt]] = {}
        self._nursery, self._adapter, self._links = nursery, adapter, links
        self._handshake = handshake
        self._rate_limiter = SharedRateLimiter(limits.DIAL_BURST, limits.DIALS_PER_SECOND)

    def pin_peer(self, peer_id: str, addresses: Addresses) -> None:
        if peer_id in self.pinned and self.pinned[peer_id].addresses == addresses:
            return
        self.unpin_peer(peer_id)
        pinned = self.pinned[peer_id] = _PinnedPeer(addresses)
        if self._adapter.online:
            self._nursery.start_soon(self._maintain_link, peer_id, pinned)

    def unpin_peer(self, peer_id: str) -> None:
        if pinned := self.pinned.pop(peer_id, None):
            pinned.scope.cancel()

    def restart_dials(self) -> None:
        """Cancel all dials, reset all backoffs and, if online, redial each pinned peer."""
        for peer_id in list(self.dials):
            self.cancel_dials(peer_id)
        for peer_id, pinned in list(self.pinned.items()):
            self.unpin_peer(peer_id)
            self.pin_peer(peer_id, pinned.addresses)

    def reset_backoffs(self) -> None:
        for pinned in self.pinned.values():
            pinned.backoff.reset()

    def cancel_dials(self, peer_id: str) -> None:
        for dial in self.dials.pop(peer_id, {}).values():
            dial.scope.cancel()
            dial.finished.set()

    async def dial_peer(self, peer_id: str, addresses: Addresses) -> None:
        """Dial `addresses` and the pinned addresses until linked, all fail, or the timeout."""
        if pinned := self.pinned.get(peer_id):
            pinned.backoff.reset()
            addresses = tuple(dict.fromkeys(addresses + pinned.addresses))
        with trio.move_on_after(limits.DIAL_TIMEOUT_SECONDS):
            # The cause of an earlier dial's failure may no longer apply, so dial again after it.
            if pending_dial := self.dials.get(peer_id, {}).get(addresses):
                await pending_dial.finished.wait()
            await self._join_dial(peer_id, addresses)

    async def _maintain_link(self, peer_id: str, pinned: _PinnedPeer) -> None:
        with pinned.scope:
            while True:
                is_linked = peer_id in self._links
                if not is_linked and self._adapter.get_routes(peer_id, pinned.addresses):
                    # Without a rate limit, thousands of concurrent handshakes would all time out.
                    await self._rate_limiter.consume(1)
                    await self._join_dial(peer_id, pinned.addresses)
                while link := self._links.get(peer_id):
                    await link.down.wait()
                    if trio.current_time() - link.start_time >= limits.STABLE_LINK_SECONDS:
                        pinned.backoff.reset()
                await pinned.backoff.wait(self._get_redial_limit())

    def _get_redial_limit(self) -> float:
        """Return the maximum redial delay, which keeps the total rate of idle dials constant.

        A peer that cannot dial this one and is online briefly is linked only if a redial occurs in
        that period.
        """
        return max(
            len(self.pinned) * limits.REDIAL_SECONDS_PER_PEER, limits.MIN_REDIAL_LIMIT_SECONDS
        )

    async def _join_dial(self, peer_id: str, addresses: Addresses) -> None:
        """Start a dial unless an identical one is in progress, and wait for it to finish."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if peer_id in self._links or not self._adapter.online:
            return
        dials = self.dials.setdefault(peer_id, {})
        if addresses not in dials:
            dials[addresses] = _DialAttempt(trio.move_on_after(limits.DIAL_TIMEOUT_SECONDS))
            self._nursery.start_soon(self._run_dial, peer_id, addresses, dials[addresses])
        await dials[addresses].finished.wait()

    async def _run_dial(self, peer_id: str, addresses: Addresses, dial: _DialAttempt) -> None:
        with dial.scope:
            routes = self._adapter.get_routes(peer_id, addresses)
            await self._adapter.race_routes(routes, self._handshake)
        if not dial.finished.is_set():
            dial.finished.set()
            del self.dials[peer_id][addresses]
            if not self.dials[peer_id]:
                del self.dials[peer_id]
