"""A profile that is a Matrix device of its own, against a real Synapse."""

import asyncio
import json
import os
from base64 import b64encode

import pytest
from aiohttp import web
from support.matrix import (
    get_friend_names,
    open_device,
    open_faulty_proxy,
    open_nio_client,
    open_profile,
    run_on_asyncio,
    sync_in_turns,
    wait_for_value,
)
from support.synapse import PASSWORD

from commonfinder import matrix
from commonfinder.matrix.channel import send_batch, split_batches
from commonfinder.matrix.homeserver import validate_url
from commonfinder.matrix.login import discover_homeserver, get_discovery_url
from commonfinder.plugin import AsyncioPeer, Envelope, InvalidInputError

pytestmark = pytest.mark.xdist_group("synapse")


async def get_login(peer):
    return json.loads(await peer.get_secret("matrix/login"))


@run_on_asyncio
async def test_users_who_never_run_together_get_exact_suggestions_and_befriend(synapse, tmp_path):
    ann, bob, cat, dan = users = synapse.create_users("ann-bob ann-cat bob-dan cat-dan")

    async def run_in_turns(*ordered_users):
        for user in ordered_users:
            async with open_device(tmp_path, user) as peer:
                await matrix.sync_once(peer)

    for user in users:
        async with open_device(tmp_path, user):
            pass
    await run_in_turns(*[ann, dan, bob, cat] * 5)
    async with open_device(tmp_path, ann) as peer:
        await matrix.sync_once(peer)
        (suggestion,) = await peer.recommend()
        assert (suggestion.account, suggestion.name) == (dan.user_id, "dan")
        assert (suggestion.mutual, suggestion.exact, suggestion.account_verified) == (2, True, True)
        await peer.request_friend(dan.user_id, "hello")
    await run_in_turns(ann, bob)
    async with open_device(tmp_path, dan) as peer:
        await matrix.sync_once(peer)
        assert [(each.account, each.note) for each in await peer.requests()] == [
            (ann.user_id, "hello")
        ]
        await peer.accept(ann.user_id)
    await run_in_turns(dan, bob, ann, dan, ann)
    for user, expected in ((ann, ["bob", "cat", "dan"]), (dan, ["ann", "bob", "cat"])):
        async with open_device(tmp_path, user) as peer:
            assert await get_friend_names(peer) == expected


@run_on_asyncio
async def test_nothing_is_lost_when_synapse_is_killed_and_restarts(synapse, tmp_path):
    users = synapse.create_users("ann-bob bob-cat bob-dan")
    async with (
        open_device(tmp_path, users[0]) as ann,
        open_device(tmp_path, users[1]) as bob,
        open_device(tmp_path, users[2]) as cat,
    ):
        async with open_device(tmp_path, users[3]) as dan:
            await sync_in_turns([ann, cat, dan, bob], 3)
        await cat.set_name("stored")
        await matrix.sync_once(cat)
        errors = []
        sync_tasks = [asyncio.create_task(matrix.sync_forever(ann, errors.append))]
        synapse.kill()
        try:
            await ann.set_name("retried")
            async with open_device(tmp_path, users[3]) as dan:
                await dan.set_name("requeued")
                await dan.use_account(users[3].user_id)
                async with open_nio_client(users[3]) as client:
                    with pytest.raises(matrix.MatrixError, match="cannot reach"):
                        await matrix.MatrixChannel(client, dan).send_envelopes()
        finally:
            await asyncio.to_thread(synapse.start)
        async with open_device(tmp_path, users[3]) as dan:
            await matrix.sync_once(dan)
        sync_tasks.append(asyncio.create_task(matrix.sync_forever(bob)))
        await wait_for_value(lambda: get_friend_names(bob), ["requeued", "retried", "stored"])
        assert "cannot reach" in errors[0]
        for task in sync_tasks:
            task.cancel()
        await asyncio.wait(sync_tasks)


@run_on_asyncio
async def test_paging_ignores_invalid_events_and_commits_before_advancing(
    synapse, tmp_path, monkeypatch
):
    users = synapse.create_users("ann-bob")
    async with open_device(tmp_path, users[0]) as ann, open_device(tmp_path, users[1]) as bob:
        await sync_in_turns([ann, bob], 3)
        contents = [{}, {"data": 5}, {"data": "é!"}, {"data": b64encode(os.urandom(200)).decode()}]
        for index in range(104):
            body = {"messages": {users[0].user_id: {"*": contents[index % 4]}}}
            users[1].request("PUT", f"sendToDevice/{matrix.EVENT_TYPE}/{index}", body)
        await bob.set_name("Robert")
        await matrix.sync_once(bob)

        async def fail_on_envelope(self, method, *args, call=AsyncioPeer.call, **kwargs):
            if method == "receive_envelope" and len(args[1]) != 200:
                raise RuntimeError("crash before the commit")
            return await call(self, method, *args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(AsyncioPeer, "call", fail_on_envelope)
            with pytest.raises(RuntimeError, match="before the commit"):
                await matrix.sync_once(ann)
        assert await get_friend_names(ann) == ["bob"]
        await matrix.sync_once(ann)
        assert await get_friend_names(ann) == ["Robert"]
        token = (await get_login(ann))["access_token"]
        assert "to_device" not in synapse.request("GET", "sync", token=token)


@run_on_asyncio
async def test_largest_envelope_is_accepted_and_limit_is_real(synapse):
    ann, bob = synapse.register_user("ann"), synapse.register_user("bob")
    async with open_nio_client(ann) as client:
        await send_batch(client, [Envelope(bob.user_id, bytes(matrix.MAX_ENVELOPE_BYTES))])
        with pytest.raises(matrix.MatrixError, match="413 M_TOO_LARGE"):
            await send_batch(client, [Envelope(bob.user_id, bytes(50_000))])
    assert len(bob.request("GET", "sync")["to_device"]["events"]) == 1


def test_batch_has_one_message_per_recipient_and_bounded_size():
    envelopes = [Envelope(str(index % 20), bytes([index]) * 45_000) for index in range(50)]
    batches = list(split_batches(envelopes))
    assert [each for batch in batches for each in batch] == envelopes
    assert [len({each.account for each in batch}) for batch in batches] == [11, 9, 11, 9, 10]


@run_on_asyncio
async def test_rate_limit_is_obeyed_and_retry_keeps_transaction_id(synapse, tmp_path):
    users = synapse.create_users("ann-bob")

    def build_limit_response(headers=None, **fields):
        body = {"errcode": "M_LIMIT_EXCEEDED", **fields}
        return web.json_response(body, status=429, headers=headers)

    async with (
        open_faulty_proxy(synapse) as proxy,
        open_device(tmp_path, users[0], url=proxy.url) as ann,
        open_device(tmp_path, users[1]) as bob,
    ):
        proxy.faults = [
            build_limit_response({"Retry-After": "1"}, retry_after_ms=1),
            build_limit_response(retry_after_ms=1500),
        ]
        await matrix.sync_once(ann)
        paths, times = zip(*proxy.requests, strict=True)
        assert paths == (paths[0],) * 3
        assert times[1] - times[0] >= 1
        assert times[2] - times[1] >= 1.5
        await matrix.sync_once(bob)
        proxy.faults = [build_limit_response({"Retry-After": "600"})]
        with pytest.raises(matrix.MatrixError, match="retry in 600 s"):
            await matrix.sync_once(ann)
        assert len(proxy.requests) == 4
        await sync_in_turns([ann, bob], 1)
        assert await get_friend_names(bob) == ["ann"]
        assert len({path for path, _ in proxy.requests}) == 3


@run_on_asyncio
async def test_login_after_expired_token_keeps_device_and_waiting_messages(synapse, tmp_path):
    users = synapse.create_users("ann-bob")
    async with (
        open_faulty_proxy(synapse) as proxy,
        open_device(tmp_path, users[0], url=proxy.url) as ann,
        open_device(tmp_path, users[1]) as bob,
    ):
        await sync_in_turns([ann, bob], 1)
        body = {"errcode": "M_UNKNOWN_TOKEN", "soft_logout": True}
        proxy.marker, proxy.faults = "sync", [web.json_response(body, status=401)]
        with pytest.raises(matrix.MatrixError, match="log in again"):
            await matrix.sync_forever(ann)
        assert "log in again" in (await ann.preferences())["matrix"]["error"]
        await matrix.log_in(ann, users[0].user_id, PASSWORD)
        await matrix.sync_once(ann)
        assert await get_friend_names(ann) == ["bob"]
        assert (await ann.preferences())["matrix"]["error"] == ""
        assert users[0].list_device_names().count("CommonFinder") == 1
        synapse.request("POST", "logout", {}, (await get_login(ann))["access_token"])
        with pytest.raises(matrix.MatrixError, match="log in again"):
            await matrix.sync_once(ann)
        assert await matrix.log_out(ann) is False
        assert await ann.get_secret("matrix/login") is None


@run_on_asyncio
async def test_contacts_follow_membership_ignoring_and_unfriending(synapse, tmp_path):
    ann, bob, cat = synapse.create_users("ann-bob ann-cat")
    ann.create_chat(dan := synapse.register_user("dan"), is_joined=False)
    ann.set_account_data("m.direct", ann.chats | {"@x:synapse.test": 5, "y": [7, "", "!gone"]})
    async with open_device(tmp_path, ann) as peer:

        async def assert_contacts(listed, blocked=()):
            await matrix.sync_once(peer)
            statuses = await peer.list_accounts()
            assert [each.account for each in statuses if each.listed] == [u.user_id for u in listed]
            assert await peer.blocked() == [user.user_id for user in blocked]

        await assert_contacts([bob, cat])
        dan.set_membership(ann, "join")
        await peer.block(cat.user_id)
        ann.set_ignored(bob, cat)
        await assert_contacts([dan], blocked=[bob, cat])
        ann.set_ignored()
        await assert_contacts([bob, dan], blocked=[cat])
        await peer.unblock(cat.user_id)
        await peer.remove_friend(dan.user_id)
        bob.set_membership(ann, "leave")
        await assert_contacts([cat])
        await matrix.choose_contacts(peer, [cat.user_id, dan.user_id])
        ann.set_membership(cat, "leave")
        await assert_contacts([dan])


@run_on_asyncio
async def test_newest_of_two_devices_has_the_friendship(synapse, tmp_path):
    users = synapse.create_users("ann-bob")
    async with open_device(tmp_path, users[0]) as old, open_device(tmp_path, users[1]) as bob:
        await sync_in_turns([old, bob], 2)
        async with open_device(tmp_path, users[0], name="laptop") as new:
            for _ in range(2):
                await sync_in_turns([new, old, bob], 2)
                assert await get_friend_names(bob) == ["laptop"]
                await old.set_name("phone")
            assert await get_friend_names(new) == ["bob"]


@run_on_asyncio
async def test_login_errors_name_the_cause_and_store_nothing(synapse, tmp_path):
    ann = synapse.register_user("ann")
    assert await discover_homeserver(synapse.url) == synapse.url
    async with open_profile(tmp_path, ann) as peer:
        for user_id, message in (("ann", "@name:example.org"), (ann.user_id, "refused")):
            with pytest.raises(InvalidInputError, match=message):
                await matrix.log_in(peer, user_id, "wrong", synapse.url)
        with pytest.raises(InvalidInputError, match="not logged in"):
            await matrix.sync_once(peer)
        assert (await peer.account(), await peer.preferences()) == (None, {})
        await peer.use_account("@other:synapse.test")
        with pytest.raises(InvalidInputError, match="belongs to @other"):
            await matrix.log_in(peer, ann.user_id, PASSWORD, synapse.url)
    assert ann.list_device_names() == [None]


def test_homeserver_url_requires_tls_except_on_loopback():
    assert validate_url("matrix.test/") == "https://matrix.test"
    assert validate_url("http://[::1]:8008") == "http://[::1]:8008"
    assert get_discovery_url("@ann:matrix.test:8448") == "https://matrix.test"
    for url in ("http://matrix.test", "ftp://localhost", "https://", "https://a:b", "a\nb"):
        with pytest.raises(InvalidInputError, match="homeserver must"):
            validate_url(url)
