"""Tests of the Me tab, diagnostics, the palette, the empty states and the demo."""

import json
from math import inf

from app_driver import open_app, open_app_as_ann, run_on_asyncio

from commonfinder.plugin import Consent
from commonfinder.sim_harness import karate_club
from commonfinder.tui.app.demo import DemoApp


@run_on_asyncio
async def test_me_tab_edits_profile_and_lists_unacknowledged_friends(tmp_path):
    async with open_app_as_ann(size=(140, 40)) as ann:
        await ann.run_on_peer("Fay", lambda fay: fay.pause())
        await ann.press("4", "5")  # an empty query input passes tab shortcuts through
        await ann.press("w")
        await ann.wait_for_text("Not how to connect", "clues")
        await ann.press("escape", "space", "down", "down", "space", "down", "enter")
        await ann.wait_for_text("How many friends must")
        await ann.press("3")
        await ann.wait_for_row("Mutual friends needed", " 3 ")
        await ann.press("down", "space", "w")
        await ann.wait_for_text("You are not suggested to them", "Only that your device")
        await ann.press("escape")
        await ann.wait_for_text("has not reached Fay yet")
        expected = Consent(introducer=True, min_mutual_friends=3)
        assert await ann.run_on_peer("Ann", lambda peer: peer.consent) == expected
        await ann.press("a")
        await ann.submit_values("Vet", "", "", '"city=Oslo, Norway", speaks=nb, speaks=en')
        await ann.wait_for_row("Details", "Vet", "nb, en")
        await ann.press("a", "enter", "enter", "enter", "enter")
        await ann.wait_for_no_text("Your details")
        await ann.press("down", "down", "down")
        await ann.wait_for_text("They have no effect")
        await ann.press("n")
        await ann.submit_values(" ")
        await ann.wait_for_text("Name must have 1 to 80")
        await ann.submit_values("Annie")
        await ann.wait_for_text("CommonFinder  Annie")
        await ann.press("e", "enter")
        await ann.wait_for_text("Exported")
        path = tmp_path / "commonfinder.json"
        attributes = json.loads(path.read_text())["attributes"]
        assert attributes == {"job": ["Vet"], "city": ["Oslo, Norway"], "speaks": ["nb", "en"]}
        assert path.stat().st_mode & 0o077 == 0
        await ann.press("e", "enter")
        await ann.wait_for_text("File exists")


@run_on_asyncio
async def test_diagnostics_screen_plots_drift_and_shows_estimates_with_counts():
    async with open_app_as_ann() as ann:
        await ann.press("5", "d")
        await ann.wait_for_text("No training round yet", "kB in")
        await ann.press("r")
        await ann.wait_for_text("drift by round", "┄┄┄")

        async def get_estimate(peer):
            return peer.estimate((await peer.recommend(1))[0].coordinate).mutual

        expected = ["▌Cat", "3", str(await ann.run_on_peer("Ann", get_estimate))]
        await ann.wait_until(
            lambda: (
                [cell for cell in ann.find_row("Cat").split() if cell[0] not in "━╸"][:3]
                == expected
            )
        )


@run_on_asyncio
async def test_empty_and_offline_states_show_hints():
    async with open_app_as_ann("Ann") as ann:
        await ann.wait_for_text("Press i to invite a friend")
        for tab, hint in (("2", "No friends yet"), ("3", "press r"), ("4", "through friends")):
            await ann.press(tab)
            await ann.wait_for_text(hint)
        await ann.press("escape", "question_mark")
        await ann.wait_for_text("Invite a friend")
    async with open_app_as_ann("Ann-Bob") as ann:
        await ann.wait_for_text("Nobody new for now")
        await ann.press("o")
        await ann.wait_for_text("You are offline", "o to connect")
        await ann.press("o")
        await ann.wait_for_text("Nobody new for now", "1 of 1 friend")
        ann.app.client._thread.close()
        await ann.wait_for_text("CommonFinder has stopped")


@run_on_asyncio
async def test_palette_finds_commands_of_other_tabs_by_common_words():
    async with open_app_as_ann() as ann:
        await ann.press("5")
        for word, expected in [
            ("back", "Undo the latest change"),
            ("unfriend", "Remove this friend"),
            ("settings", "Go to Me"),
            ("unblock", "See blocked and dismissed people"),
        ]:
            await ann.press("ctrl+p", *word)
            await ann.wait_for_text(expected)
            await ann.press("escape")
        await ann.press("ctrl+p", *"block")
        await ann.wait_for_text("Block this person  b in Suggestions")
        await ann.press("enter")
        await ann.wait_for_text("▌Cat", "then press b")
        assert await ann.run_on_peer("Ann", lambda peer: peer.blocked()) == []
        await ann.press("ctrl+p", *"back up")
        await ann.wait_for_text("Back up your profile  b in Me")
        await ann.press("enter")
        await ann.wait_for_text("A locked copy")


@run_on_asyncio
async def test_footer_fits_80_columns_and_always_offers_invites_and_help():
    async def set_up(swarm):
        await swarm["Gus"].request_friend(swarm["Ann"].peer_id, "word " * 39 + "last")

    async with open_app_as_ann(set_up=set_up) as ann:
        for key, first_entry in (("1", "r Request"), ("2", "e Edit"), ("3", "a Accept")):
            await ann.press(key)
            await ann.wait_for_row(first_entry, "c Enter invite", "? Help")
            assert ann.lines[-1].endswith(("Help", "Quit", "Commands"))
        await ann.wait_for_text("last”", "ask the friend in between.")


@run_on_asyncio
async def test_demo_completes_search_and_request_when_offline_users_return():
    app = DemoApp(karate_club(), "31", "memory", return_delay=inf)
    async with open_app(app) as driver:
        await driver.wait_for_text("DEMO", "Aiko", "are invented", "Requests  2", "5 of 6 friends")
        app.clear_notifications()
        await driver.press("r", "enter", "3")
        await driver.wait_for_row("you asked", "on its way")
        await driver.press("4")
        await driver.wait_for_text(f"Try: {app.home.session.demo.example_query}")
        await driver.submit_values(app.home.session.demo.example_query)
        await driver.wait_for_text("waiting for")
        view = app.home.session.view
        answer_count = view.searches[0].asked
        app.return_delay = 0
        await driver.wait_for_text("now friends with")
        await driver.wait_until(lambda: view.searches[0].is_finished)
        await driver.wait_for_no_text("waiting for")
        assert view.searches[0].asked > answer_count
