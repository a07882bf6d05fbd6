"""Profiles that are logged in to the test homeserver, and a proxy that injects HTTP faults."""

import asyncio
import inspect
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from nio import AsyncClient

from commonfinder import matrix
from commonfinder.plugin import Settings, open_asyncio, open_peer

from .synapse import PASSWORD


@asynccontextmanager
async def open_profile(directory, user, name=None):
    name, settings = name or user.name, Settings(training_interval=None)
    options = {"key": bytes(32), "name": name, "settings": settings, "online": False}
    async with open_asyncio(open_peer(directory / name, **options)) as peer:
        await peer.set_consent(discoverable=True, introducer=True)
        yield peer


@asynccontextmanager
async def open_device(directory, user, name=None, url=None):
    """Open the profile of `user`. A new one logs in, and chooses all contacts."""
    async with open_profile(directory, user, name) as peer:
        if not await peer.account():
            await matrix.log_in(peer, user.user_id, PASSWORD, url or user.synapse.url)
            await matrix.choose_contacts(peer, None)
        yield peer


@asynccontextmanager
async def open_nio_client(user):
    client = AsyncClient(user.synapse.url)
    client.restore_login(user.user_id, user.device_id, user.access_token)
    try:
        yield client
    finally:
        await client.close()


async def sync_in_turns(peers, round_count):
    for _ in range(round_count):
        for peer in peers:
            await matrix.sync_once(peer)


async def wait_for_value(get_value, expected):
    """The timeout only prevents a hang."""
    async with asyncio.timeout(120):
        while await get_value() != expected:
            await asyncio.sleep(0.1)


async def get_friend_names(peer):
    return [friend.name for friend in await peer.friends()]


class FaultyProxy:
    """Forwards to the homeserver. Each of `faults` answers one request whose path has `marker`."""

    def __init__(self, session, upstream_url):
        self._session, self._upstream_url = session, upstream_url
        self.marker, self.faults, self.requests = "sendToDevice", [], []

    async def handle_request(self, request):
        if self.marker in request.path:
            self.requests.append((request.path, asyncio.get_running_loop().time()))
            if self.faults:
                return self.faults.pop(0)
        headers = {key: request.headers[key] for key in ["Authorization"] if key in request.headers}
        url, data = self._upstream_url + request.raw_path, await request.read()
        async with self._session.request(request.method, url, data=data, headers=headers) as reply:
            return web.Response(status=reply.status, body=await reply.read())


@asynccontextmanager
async def open_faulty_proxy(synapse):
    async with aiohttp.ClientSession() as session:
        proxy = FaultyProxy(session, synapse.url)
        runner = web.ServerRunner(web.Server(proxy.handle_request))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield proxy
        finally:
            await runner.cleanup()


def run_on_asyncio(test):
    """Run a coroutine test on asyncio. The project's other coroutine tests run on trio."""

    def run_test(**fixtures):
        asyncio.run(test(**fixtures))

    run_test.__name__, run_test.__signature__ = test.__name__, inspect.signature(test)
    return run_test
