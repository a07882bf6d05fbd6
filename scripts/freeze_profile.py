"""Print a profile with every kind of record, one record per line, for the migration tests.

Run it once for each format version, when that version is released. Never regenerate a dump.
"""

import base64

import trio
import trio.testing

from commonfinder.plugin import Settings
from commonfinder.plugin.state.profile import BACKUP_MARKER
from commonfinder.sim_harness import Graph, Swarm, open_swarm

GRAPH = (
    "me-aunt me-hub me-pal me-doctor me-ex hub-pal pal-vet pal-fan pal-bore pal-idol away "
    "aunt-uncle uncle-cousin me-dropped me-neighbour "
    + " ".join(f"hub-{index}" for index in range(5))
)


# These exist only in a backup, or while a large payload is partly received.
OPTIONAL_KINDS = {"backup", "fragment"}


async def run_scenario(swarm: Swarm) -> None:
    me, ids = swarm["me"], {user: swarm[user].peer_id for user in swarm}
    await me.set_attributes({"job": "teacher", "speaks": ["nb", "en"]})
    await me.set_trust(ids["pal"], 0.9, 0.8, 0.7)
    await me.set_private(ids["doctor"])
    await me.set_nickname(ids["pal"], "Best friend")
    await me.set_preference("theme", "dark")
    await swarm["vet"].set_attributes({"job": "vet"})
    await swarm["cousin"].set_attributes({"job": "vet"})
    await swarm["idol"].set_attributes({"job": "vet"})
    await swarm["idol"].set_consent(min_mutual_friends=2)
    await me.set_secret("token", "value")
    await swarm["neighbour"].set_consent(public=False)
    await swarm.train(3)
    found = await me.search({"job": "vet"}, budget=32)
    await me.reveal_match(max(found.unnamed_matches, key=lambda match: match.hops).match_id)
    await swarm["ex"].search({"job": "vet"})
    for requester in ("fan", "bore"):
        await swarm[requester].sync(cards=20)
        await swarm[requester].search({"job": "teacher"})
        await swarm[requester].request_friend(ids["me"], "Hello from " + requester)
    await swarm.settle()
    await me.decline(ids["bore"])
    await me.remove_friend(ids["ex"])
    kept_ids = [friend.peer_id for friend in me.friends() if friend.peer_id != ids["dropped"]]
    await me.set_friends({peer_id: [] for peer_id in kept_ids})
    await me.block(ids["0"])
    await me.dismiss((await me.recommend(1))[0].peer_id)
    await me.invite()
    code = await swarm["away"].invite()
    await swarm.settle()
    for user in ("away", "pal", "uncle"):
        await swarm.set_online(user, False)
    await me.train()  # the sample request to "pal" stays unanswered
    # Without an answer from "uncle", the recovery request of "aunt" stays open.
    await swarm.restart("aunt", [*swarm.snapshot("aunt"), BACKUP_MARKER])
    await swarm.settle()
    await me.accept_invite(code)
    await me.request_friend(ids["vet"], "My cat is ill")
    await me.start_search("nurse")  # the query to "pal" stays queued
    await me.use_account("@me:example.org")
    await me.set_contacts(["@contact:example.org"])


async def main() -> None:
    settings = Settings(digest_width=2, training_interval=None)
    async with open_swarm(Graph.from_text(GRAPH), settings=settings, mailbox=True) as swarm:
        await run_scenario(swarm)
        await swarm.restart("me")
        records = swarm.snapshot("me")
        expected_kinds = swarm["me"]._profile.tables.keys() - OPTIONAL_KINDS
        if missing_kinds := expected_kinds - {kind for kind, _, _ in records}:
            raise SystemExit(
                f"the scenario creates no record of: {', '.join(sorted(missing_kinds))}"
            )
    for kind, key, value in records:
        print(kind, key, base64.b64encode(value or b"").decode())


if __name__ == "__main__":
    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
