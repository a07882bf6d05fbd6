"""Migrates a profile from format 1 to format 2."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ..errors import ProfileDamagedError
from .profile import FORMAT_RECORD, Change

ReadKind = Callable[[str], Iterable[tuple[str, bytes]]]

# Records of what was said on version 1 links, and samples that held single users' coordinates.
_OBSOLETE_KINDS = ("greeted", "sent", "asked-to-confirm", "route-ration", "sample", "drawn")


def build_migration(read_kind: ReadKind, random: Callable[[int], bytes]) -> list[Change]:
    """Return the changes to write in one transaction. A format 2 profile needs none."""
    if any(read_kind(FORMAT_RECORD[0])) or not any(read_kind("me")):
        return []

    def migrate_identity(record: dict[str, Any]) -> None:
        record["prekey_secret"] = random(32)
        record["is_name_searchable"] = None

    def migrate_contact(record: dict[str, Any]) -> None:
        record["epoch"] = record["remote_epoch"] = 1
        if fingerprint := record.pop("acknowledged", None):
            record["grant_lineage"] = [fingerprint]

    def migrate_request(record: dict[str, Any]) -> None:
        route_id, tag = record.pop("route", ""), record.pop("tag", 0)
        record["routes"] = {route_id: tag} if route_id else {}

    migrations = {"me": migrate_identity, "contact": migrate_contact, "request": migrate_request}
    changes = [FORMAT_RECORD]
    for kind, migrate_record in migrations.items():
        for key, value in read_kind(kind):
            try:
                record = msgspec.msgpack.decode(value, type=dict[str, Any])
            except msgspec.DecodeError:
                raise ProfileDamagedError(f"profile has an unreadable {kind} record") from None
            migrate_record(record)
            changes.append((kind, key, msgspec.msgpack.encode(record)))
    return changes + [(kind, key, None) for kind in _OBSOLETE_KINDS for key, _ in read_kind(kind)]
