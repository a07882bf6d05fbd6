"""Format 1 profiles and backups migrate without loss.

The dumps were written by the last release of format 1, and must never be edited or regenerated.
`format-1.txt` is one profile with every kind of record. `format-1-network.txt` has the profiles of
the graph "ann-bob bob-cat bob-dan", and a backup of Ann. After that backup, Ann blocked Dan, turned
off `searchable`, and queued a friend request to Cat while Bob was offline.
"""

import base64
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import msgspec
import pytest
import trio
from sqlcipher3 import dbapi2 as sqlite
from support.peers import get_friend_names

from commonfinder.plugin import (
    Consent,
    Environment,
    ProfileDamagedError,
    Settings,
    Trust,
    restore_backup,
    run_peer,
)
from commonfinder.plugin.state.migration import build_migration
from commonfinder.plugin.state.profile import Profile
from commonfinder.store import Store
from commonfinder.transport import open_memory_network

KEY = bytes(range(32))
SALT = "00000000000000000000000000d3df0c"  # 12 bytes and their checksum
DUMP_TIME = 1_800_000_000
DELETED_KINDS = {"greeted", "sent", "asked-to-confirm", "route-ration", "sample", "drawn"}


def read_dump(file_name):
    lines = (Path(__file__).parents[1] / file_name).read_text().splitlines()
    return [(*fields, base64.b64decode(value)) for *fields, value in map(str.split, lines)]


RECORDS = read_dump("format-1.txt")
NETWORK_RECORDS = read_dump("format-1-network.txt")


def connect_database(path):
    connection = sqlite.connect(str(path))
    connection.executescript(f"""
        PRAGMA key = "x'{KEY.hex()}{SALT}'";
        PRAGMA cipher_compatibility = 4;
    """)
    return closing(connection)


def write_format_1(path, records):
    """Use only SQLCipher, so that the file layout is also independent of the current code."""
    with connect_database(path) as connection:
        connection.executescript("""
            CREATE TABLE records (
                kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (kind, key)
            );
            PRAGMA user_version = 1;
        """)
        connection.executemany("INSERT INTO records VALUES (?, ?, ?)", records)
        connection.commit()
    return path


def write_network_profile(directory, name):
    return write_format_1(directory / name, [row[1:] for row in NETWORK_RECORDS if row[0] == name])


def read_user_version(path):
    with connect_database(path) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@asynccontextmanager
async def open_profiles(*paths, **settings):
    offset = DUMP_TIME + 120 - trio.current_time()
    options = {
        "settings": Settings(training_interval=None, **settings),
        "environment": Environment(now=lambda: trio.current_time() + offset),
    }
    async with open_memory_network() as network, AsyncExitStack() as stack:
        stores = [stack.enter_context(Store.open(path, key=KEY)) for path in paths]
        yield [
            await stack.enter_async_context(run_peer(store, network.open, **options))
            for store in stores
        ]


def build_expected_record(kind, record):
    """Return the format 2 form of a decoded format 1 `record`."""
    if kind in ("me", "contact") and "whereabouts" in record:
        record["whereabouts"].append([])  # mailboxes
    if kind in ("me", "contact", "card", "matched") and "card" in record:
        record["card"] += ["", ""]  # account and avatar_url
    if kind == "me":
        record["prekey_secret"] = bytes(32)
        record["is_name_searchable"] = None
    elif kind == "contact":
        record |= {"epoch": 1, "remote_epoch": 1}
        if "acknowledged" in record:
            record["grant_lineage"] = [record.pop("acknowledged")]
        if "grant" in record:
            record["grant"] += [b"", 0, False, 1]  # from decision_log to min_mutual_friends
    elif kind == "filter":
        del record["mark"]  # a checksum of the slices
    elif kind == "request":
        record["routes"] = {record.pop("route"): record.pop("tag", 0)}
    return record


def test_every_field_is_preserved_or_explicitly_migrated():
    with Store.in_memory(RECORDS) as store:
        store.write(build_migration(store.read, bytes))
        tables = Profile(store.read).tables
        expected_keys = {row[:2] for row in RECORDS if row[0] not in DELETED_KINDS}
        assert {row[:2] for row in store.dump()} == expected_keys | {("format", "version")}
        assert build_migration(store.read, bytes) == []
    for kind, key, value in RECORDS:
        if kind not in DELETED_KINDS:
            loaded = msgspec.msgpack.decode(msgspec.msgpack.encode(tables[kind][key]))
            assert loaded == build_expected_record(kind, msgspec.msgpack.decode(value)), kind


async def test_migrated_profile_has_version_2_and_same_user_data(tmp_path):
    path = write_format_1(tmp_path / "profile", RECORDS)
    for _ in range(2):
        async with open_profiles(path, digest_width=2) as (me,):
            labels = me.labels()
            assert (me.name, me.consent) == ("me", Consent(True, True, True))
            assert me.attributes == {"job": ["teacher"], "speaks": ["nb", "en"]}
            assert me.preferences == {"theme": "dark"}
            assert [(f.name, f.nickname, f.private, f.mutual) for f in me.friends()] == [
                ("aunt", None, False, 0),
                ("doctor", None, True, 0),
                ("hub", None, False, 1),
                ("pal", "Best friend", False, 1),
            ]
            assert me.trust(me.resolve("Best friend")) == Trust(0.9, 0.8, 0.7)
            assert [(r.name, r.note) for r in me.requests() + me.sent_requests()] == [
                ("fan", "Hello from fan"),
                ("vet", "My cat is ill"),
            ]
            assert {"bore", "ex"} == {labels[peer_id] for peer_id in me.dismissed()}
            assert (len(me.blocked()), len(me.pending()), len(me.drift_history)) == (1, 1, 3)
            suggestions = await me.recommend()
            assert suggestions
            assert all(s.mutual == 1 and me.estimate(s.coordinate).mutual for s in suggestions)
        assert read_user_version(path) == 2


@pytest.mark.parametrize("damaged_kind", ["me", "contact", "request", "digest"])
async def test_unreadable_record_leaves_format_1_file_unchanged(tmp_path, damaged_kind):
    records = [(*row[:2], b"\xc1") if row[0] == damaged_kind else row for row in RECORDS]
    path = write_format_1(tmp_path / "profile", records)
    content = path.read_bytes()
    with Store.open(path, key=KEY) as store, pytest.raises(ProfileDamagedError, match=damaged_kind):
        async with run_peer(store, None):
            pass
    assert path.read_bytes() == content


async def test_migrated_friends_resume_and_deliver_queued_request(tmp_path, autojump_clock):
    paths = [write_network_profile(tmp_path, name) for name in ("ann", "bob", "cat", "dan")]
    async with open_profiles(*paths) as peers:
        ann, bob, cat, dan = peers
        await trio.sleep(60)
        assert [*map(get_friend_names, peers)] == [["bob"], ["ann", "cat", "dan"], ["bob"], ["bob"]]
        assert all(friend.online for peer in peers for friend in peer.friends())
        assert [peer.unacknowledged() for peer in peers] == [[]] * 4
        assert [suggestion.name for suggestion in await dan.recommend()] == ["cat"]
        assert [(r.name, r.note) for r in cat.requests()] == [("ann", "Queued in format 1")]
        await cat.accept(ann.peer_id)
        await cat.set_name("renamed")
        await trio.sleep(60)
        assert get_friend_names(ann) == ["bob", "renamed"]
        assert await ann.mutual_friends(cat.peer_id) == [bob.peer_id]
        assert [suggestion.name for suggestion in await dan.recommend()] == ["renamed"]


async def test_migrated_name_is_searchable_only_after_the_user_agrees(tmp_path, autojump_clock):
    paths = [write_network_profile(tmp_path, name) for name in ("bob", "cat", "dan")]
    async with open_profiles(*paths) as (_, cat, dan):
        await cat.set_attributes({"job": "vet"})
        await cat.set_consent(searchable=True)  # already on, so this is not an agreement
        await trio.sleep(60)

        async def get_matched_terms():
            (match,) = (await dan.search({"name": "cat", "job": "vet"})).matches
            return match.matched_terms

        assert (cat.name_searchable, await get_matched_terms()) == (None, ["job=vet"])
        await cat.set_name_searchable(True)
        assert (cat.name_searchable, await get_matched_terms()) == (True, ["name=cat", "job=vet"])


@pytest.mark.parametrize("is_original_migrated", [False, True])
async def test_format_1_backup_recovers_later_decisions(
    tmp_path, autojump_clock, is_original_migrated
):
    backup, original, *paths = (
        write_network_profile(tmp_path, name) for name in ("ann-backup", "ann", "bob", "cat", "dan")
    )
    if is_original_migrated:
        async with open_profiles(original, *paths):
            await trio.sleep(60)
    content = backup.read_bytes()
    await restore_backup(backup, tmp_path / "restored", key=KEY)
    assert backup.read_bytes() == content
    async with open_profiles(tmp_path / "restored") as (ann,):
        assert (ann.recovering, ann.blocked(), get_friend_names(ann)) == (True, [], ["bob"])
    async with open_profiles(tmp_path / "restored", *paths) as (ann, _, _, dan):
        await trio.sleep(60)
        assert (ann.recovering, ann.blocked()) == (False, [dan.peer_id])
        assert (ann.consent, ann.unacknowledged()) == (Consent(True, True, False), [])
        assert [suggestion.name for suggestion in await ann.recommend()] == ["cat"]
        assert [suggestion.name for suggestion in await dan.recommend()] == ["cat"]
