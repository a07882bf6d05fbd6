"""Applies mailbox requests to the database, and enforces quotas and expiry."""

import secrets
import shutil
import sqlite3
from collections.abc import Callable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from . import limits
from .database import query_status
from .interface import (
    Capability,
    Deposit,
    DepositResult,
    FetchResult,
    RefusalReason,
    StoredEnvelope,
    compute_capability_checksum,
    compute_capability_id,
)
from .limits import MailboxLimits
from .wire import (
    DepositRequest,
    DepositResponse,
    FetchRequest,
    ListRequest,
    ListResponse,
    Refusal,
    Response,
    StorageRequest,
)

# A depositor can register its token's id as an owner too, so only the first registration receives.
_RECIPIENT_QUERY = """
SELECT capabilities.key, owner_key, capability_count, capability_bytes, envelope_bytes,
    reserved_bytes, last_envelope_id, (SELECT stored_bytes FROM totals)
FROM capabilities JOIN owners ON owners.key = owner_key
WHERE id = ? ORDER BY capabilities.key LIMIT 1
"""


class Outcome(NamedTuple):
    response: Response
    fetched_owner_key: int | None = None
    recipient_keys: Sequence[int] = ()


class MailboxStorage:
    """The caller begins and commits the transactions."""

    def __init__(
        self,
        database: sqlite3.Connection,
        path: Path | None,
        server_limits: MailboxLimits,
        now: Callable[[], float],
    ) -> None:
        self._database, self._execute = database, database.execute
        self._path, self._limits, self._now = path, server_limits, now
        self._shared_bytes = server_limits.max_stored_bytes // 2
        self._owner_share_bytes = self._shared_bytes // server_limits.max_owners

    def apply_request(self, request: StorageRequest) -> Outcome:
        match request:
            case FetchRequest():
                return self._apply_fetch(request)
            case ListRequest():
                return Outcome(self._list_capabilities(request))
            case DepositRequest():
                return self._apply_deposits(request.deposits)

    def apply_read_only(self, request: StorageRequest) -> Outcome:
        """Answer `request` without writing, after its transaction has failed."""
        if isinstance(request, FetchRequest):
            owner_key = self._find_owner(request.owner_secret)
            if owner_key and not (request.added or request.removed or request.delivered):
                return Outcome(self._read_page(owner_key, request.include_envelopes), owner_key)
        return refuse_request(request)

    def delete_expired(self) -> None:
        self._execute("DELETE FROM envelopes WHERE expiry_time <= ?", (self._now(),))
        self._execute("DELETE FROM owners WHERE expiry_time <= ?", (self._now(),))

    def _find_owner(self, owner_secret: bytes) -> int | None:
        query = "SELECT key FROM owners WHERE secret_hash = ?"
        row = self._execute(query, (_hash_secret(owner_secret),)).fetchone()
        return row[0] if row else None

    def _get_free_disk_bytes(self) -> int:
        if self._path is None:
            return self._limits.max_stored_bytes
        return shutil.disk_usage(self._path.parent).free - self._limits.min_free_disk_bytes

    def _has_capacity(self, server_bytes: int, is_in_share: bool) -> bool:
        """Return whether the total may grow to `server_bytes`, in a reserved share or outside."""
        max_bytes = self._limits.max_stored_bytes if is_in_share else self._shared_bytes
        return server_bytes <= max_bytes

    def _apply_fetch(self, request: FetchRequest) -> Outcome:
        # Rounding up to a day saves a write at most fetches, and records no time of day.
        expiry_time = int(self._now()) + limits.OWNER_TTL_SECONDS
        expiry_time += -expiry_time % limits.DAY_SECONDS
        owner_key = self._find_owner(request.owner_secret)
        if not (owner_key := owner_key or self._register_owner(request.owner_secret, expiry_time)):
            return refuse_request(request)
        self._execute(
            "UPDATE owners SET expiry_time = :time WHERE key = :key AND expiry_time != :time",
            {"time": expiry_time, "key": owner_key},
        )
        self._database.executemany(
            "DELETE FROM envelopes WHERE owner_key = ? AND id = ?",
            [(owner_key, envelope_id) for envelope_id in request.delivered],
        )
        self._database.executemany(
            "DELETE FROM capabilities WHERE owner_key = ? AND id = ?",
            [(owner_key, capability_id) for capability_id in request.removed],
        )
        if request.added and (refusal := self._upsert_capabilities(owner_key, request.added)):
            return Outcome(refusal)
        return Outcome(self._read_page(owner_key, request.include_envelopes), owner_key)

    def _register_owner(self, owner_secret: bytes, expiry_time: int) -> int | None:
        owner_count = query_status(self._database).owner_count
        if owner_count >= self._limits.max_owners or self._get_free_disk_bytes() <= 0:
            return None
        return self._execute(
            "INSERT INTO owners (secret_hash, expiry_time, last_envelope_id) VALUES (?, ?, ?)",
            (_hash_secret(owner_secret), expiry_time, (1 << 32) + secrets.randbits(60)),
        ).lastrowid

    def _upsert_capabilities(self, owner_key: int, added: Sequence[Capability]) -> Refusal | None:
        """Store all of `added`, or none."""
        rows = []
        for capability in added:
            checksum = int.from_bytes(compute_capability_checksum([capability]), signed=True)
            size = len(capability.label) + limits.ROW_OVERHEAD_BYTES
            rows.append((owner_key, capability.id, checksum, size, capability.label))
        previous_bytes = query_status(self._database).stored_bytes
        self._execute("SAVEPOINT upsert")
        self._database.executemany(
            "INSERT INTO capabilities (owner_key, id, checksum, size, label) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE"
            " SET checksum = excluded.checksum, size = excluded.size, label = excluded.label",
            rows,
        )
        capability_count, owner_bytes = self._execute(
            "SELECT capability_count, capability_bytes + reserved_bytes FROM owners WHERE key = ?",
            (owner_key,),
        ).fetchone()
        server_bytes = query_status(self._database).stored_bytes
        refusal = None
        if capability_count > limits.MAX_CAPABILITIES:
            refusal = Refusal(RefusalReason.TOO_MANY_CAPABILITIES)
        elif (growth := server_bytes - previous_bytes) > 0 and (
            growth > self._get_free_disk_bytes()
            or not self._has_capacity(server_bytes, owner_bytes <= self._owner_share_bytes)
        ):
            refusal = Refusal(RefusalReason.FULL)
        if refusal:
            self._execute("ROLLBACK TO upsert")
        self._execute("RELEASE upsert")
        return refusal

    def _read_page(self, owner_key: int, include_envelopes: bool) -> FetchResult:
        rows = self._execute(
            "SELECT envelopes.id, capabilities.id, data"
            " FROM envelopes JOIN capabilities ON capabilities.key = capability_key"
            " WHERE envelopes.owner_key = ? AND expiry_time > ? ORDER BY envelopes.id",
            (owner_key, self._now()),
        )
        max_count = limits.MAX_PAGE_ITEMS if include_envelopes else 0
        envelopes: list[StoredEnvelope] = []
        byte_count, has_more = 0, False
        for envelope_id, capability_id, data in rows:
            byte_count += len(data)
            if has_more := len(envelopes) >= max_count or byte_count > limits.MAX_PAGE_BYTES:
                break
            envelopes.append(StoredEnvelope(envelope_id, capability_id, data))
        rows.close()
        query = "SELECT checksum FROM owners WHERE key = ?"
        (checksum,) = self._execute(query, (owner_key,)).fetchone()
        checksum_bytes = checksum.to_bytes(limits.CHECKSUM_BYTES, signed=True)
        return FetchResult(envelopes, has_more, checksum_bytes)

    def _list_capabilities(self, request: ListRequest) -> ListResponse:
        rows = self._execute(
            "SELECT id, label FROM capabilities WHERE owner_key = ? AND id > ? ORDER BY id LIMIT ?",
            (self._find_owner(request.owner_secret), request.after_id, limits.MAX_PAGE_ITEMS + 1),
        ).fetchall()
        capabilities = [Capability(*row) for row in rows[: limits.MAX_PAGE_ITEMS]]
        return ListResponse(capabilities, len(rows) > len(capabilities))

    def _apply_deposits(self, deposits: Sequence[Deposit]) -> Outcome:
        recipient_keys: list[int] = []
        has_disk_space = self._get_free_disk_bytes() > sum(map(Deposit.count_bytes, deposits))
        results = [self._apply_deposit(d, has_disk_space, recipient_keys) for d in deposits]
        return Outcome(DepositResponse(results), recipient_keys=recipient_keys)

    def _apply_deposit(
        self, deposit: Deposit, has_disk_space: bool, recipient_keys: list[int]
    ) -> DepositResult:
        row = self._execute(_RECIPIENT_QUERY, (compute_capability_id(deposit.token),)).fetchone()
        if row is None:
            return DepositResult.UNKNOWN_CAPABILITY
        capability_key, owner_key, capability_count, capability_bytes, *counters = row
        envelope_bytes, reserved_bytes, envelope_id, server_bytes = counters
        replaced_bytes, replaced_reserved_bytes = self._execute(
            "SELECT coalesce(sum(size), 0), coalesce(sum(reserved_size), 0) FROM envelopes"
            " WHERE capability_key = ?",
            (capability_key,),
        ).fetchone()
        data_bytes = deposit.count_bytes()
        if data_bytes > limits.MAX_DEPOSIT_BYTES:
            return DepositResult.OVER_QUOTA
        size = data_bytes + len(deposit.parts) * limits.ROW_OVERHEAD_BYTES
        is_reserved = replaced_reserved_bytes > 0
        if (growth := size - replaced_bytes) > 0:
            quota = self._limits.owner_quota_bytes
            if not _fits_quota(size, envelope_bytes + growth, quota, capability_count):
                return DepositResult.OVER_QUOTA
            is_reserved = server_bytes + growth > self._shared_bytes
            reserved_bytes += size - replaced_reserved_bytes
            share = self._owner_share_bytes - capability_bytes
            is_in_share = _fits_quota(size, reserved_bytes, share, capability_count)
            if not (has_disk_space and self._has_capacity(server_bytes + growth, is_in_share)):
                return DepositResult.UNAVAILABLE
        if replaced_bytes:
            self._execute("DELETE FROM envelopes WHERE capability_key = ?", (capability_key,))
        expiry_time = int(self._now()) + limits.ENVELOPE_TTL_SECONDS
        for data in deposit.parts:
            # A random step keeps ids unique even after the database is restored from a backup.
            envelope_id += 1 + secrets.randbits(24)
            size = len(data) + limits.ROW_OVERHEAD_BYTES
            self._execute(
                "INSERT INTO envelopes VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    owner_key,
                    envelope_id,
                    capability_key,
                    expiry_time,
                    size,
                    size * is_reserved,
                    data,
                ),
            )
        if deposit.parts:
            recipient_keys.append(owner_key)
        return DepositResult.STORED


def refuse_request(request: StorageRequest) -> Outcome:
    """Return the outcome of a request that the storage cannot serve."""
    if isinstance(request, DepositRequest):
        return Outcome(DepositResponse([DepositResult.UNAVAILABLE] * len(request.deposits)))
    return Outcome(Refusal(RefusalReason.FULL))


def _fits_quota(size: int, total_bytes: int, quota: int, capability_count: int) -> bool:
    """Return whether a deposit of `size` may increase the usage of `quota` to `total_bytes`.

    Only a deposit that is within its capability's share may use the second half of `quota`.
    """
    return total_bytes <= (quota if size <= quota // 2 // capability_count else quota // 2)


def _hash_secret(owner_secret: bytes) -> bytes:
    return blake2b(owner_secret, digest_size=32, person=b"cf-owner").digest()
