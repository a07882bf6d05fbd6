"""The method table, and the typed clients that are built on it."""

import asyncio
import dataclasses
from typing import get_args, get_type_hints

import pytest

from commonfinder.plugin import (
    PEER_METHODS,
    Consent,
    Peer,
    SyncPeer,
    open_asyncio,
    open_peer,
    open_sync,
)
from commonfinder.tui.client.blocking import JsonObject, as_dict
from commonfinder.tui.commands.context import open_context, open_local_context
from commonfinder.tui.commands.errors import CommandError


def test_method_table_equals_public_members_of_peer():
    public_names = {name for name in dir(Peer) if not name.startswith("_")}
    assert public_names - {"events"} == PEER_METHODS
    for name in PEER_METHODS:
        assert getattr(SyncPeer, name).member is getattr(Peer, name)


def test_typed_methods_call_peer_from_synchronous_and_asyncio_code(tmp_path):
    options = {"key": bytes(32), "name": "Ann", "online": False}
    with open_sync(open_peer(tmp_path / "ann", **options)) as me:
        me.set_consent(introducer=True)
        assert (me.name(), me.recommend(10)) == ("Ann", [])

    async def read_consent():
        async with open_asyncio(open_peer(tmp_path / "ann", **options)) as me:
            return await asyncio.create_task(me.consent())

    assert asyncio.run(read_consent()) == Consent(introducer=True)


def iter_record_types(annotation):
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "__struct_fields__"):
        yield annotation
        children = get_type_hints(annotation).values()
    else:
        children = get_args(annotation)
    for child in children:
        yield from iter_record_types(child)


def test_json_object_can_represent_every_result_record():
    """A field named like a `dict` method, or a property, would pass mypy and fail at run time."""
    members = [getattr(Peer, name) for name in PEER_METHODS]
    annotations = [get_type_hints(getattr(member, "fget", member))["return"] for member in members]
    record_types = {record for hint in annotations for record in iter_record_types(hint)}
    assert Consent in record_types
    for record_type in record_types:
        field_names = get_type_hints(record_type).keys()
        assert field_names.isdisjoint(dir(JsonObject)), record_type
        assert {name for name in dir(record_type) if name[0] != "_"} == field_names, record_type


def test_blocking_client_behaves_equally_with_local_and_remote_peer(cli):
    def exercise_client(client):
        client.set_preference("theme", value="dark")
        assert client.preferences()["theme"] == "dark"
        with pytest.raises(CommandError, match="name must have") as error:
            client.set_name("")
        assert not hasattr(client.consent(), "unknown_field")
        return client.consent().introducer, as_dict(client.consent()), error.value.error_type

    consent = {
        "discoverable": True,
        "introducer": True,
        "searchable": True,
        "public": False,
        "min_mutual_friends": 1,
    }
    expected = True, consent, "InvalidInputError"
    ann = cli.create_user("Ann").create_profile()
    server = ann.start_server("--offline")
    with open_context(ann.profile) as remote:
        assert remote.is_remote
        assert exercise_client(remote) == expected
        server.stop()
        with pytest.raises(CommandError, match="stopped before it responded to name"):
            remote.name()
    with open_local_context(ann.profile, cli.env["COMMONFINDER_PASSPHRASE"]) as local:
        assert exercise_client(local) == expected
