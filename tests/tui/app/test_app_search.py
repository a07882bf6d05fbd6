"""Tests of the Search tab."""

from app_driver import open_app_as_ann, run_on_asyncio
from textual.events import Key


async def set_attributes(swarm):
    await swarm["Hal"].set_attributes({"job": "Vet", "city": "Oslo"})
    await swarm["Bob"].set_attributes({"city": "Oslo"})


@run_on_asyncio
async def test_unnamed_match_is_revealed_and_sent_a_request():
    async with open_app_as_ann(set_up=set_attributes) as ann:
        await ann.press("4", *"vets in oslo", "enter")
        await ann.wait_for_row("▌Someone", "vets, oslo", "3 steps away", "Fay")
        await ann.wait_for_row("Bob", "oslo", "friend")
        await ann.wait_for_text("2 found · 7 people answered", "You → Fay → someone → Someone")
        assert "Hal" not in ann.screen
        await ann.press("down")
        await ann.wait_for_text("Matched: oslo. Not: vets")
        await ann.press("up", "a")
        await ann.wait_for_text("They may see your name")
        await ann.press("y")
        await ann.wait_for_row("▌Hal", "vets, oslo")
        await ann.press("r", "enter")
        await ann.wait_for_row("Hal · asked")
        await ann.wait_until(lambda: ann.run_on_peer("Hal", lambda hal: hal.requests()))


@run_on_asyncio
async def test_empty_result_suggests_other_words_only_if_everyone_answered():
    async with open_app_as_ann(set_up=set_attributes) as ann:
        await ann.press("4", *"chef", "enter")
        await ann.wait_for_text("Nobody found", "7 people answered", "Other words")
        await ann.run_on_peer("Bob", lambda bob: bob.pause())
        await ann.run_on_peer("Hal", lambda hal: hal.pause())
        await ann.press("slash", *"oslo", "enter")
        await ann.wait_for_text("Nobody found yet", "5 people answered, waiting for", "offline")
        assert "Other words" not in ann.screen
        await ann.press("escape")
        await ann.wait_for_row("▌oslo", "open, waiting for")
        await ann.wait_for_row("chef", "finished")
        await ann.run_on_peer("Bob", lambda bob: bob.resume())
        await ann.wait_for_row("▌oslo", " 1 ", "open, waiting for 1")
        await ann.press("s")
        await ann.wait_for_row("▌oslo", "stopped")
        await ann.press("down", "x")
        await ann.wait_for_no_text("chef")
        await ann.press("enter")
        await ann.wait_for_row("▌Bob", "oslo", "friend")
        assert len(await ann.run_on_peer("Ann", lambda peer: peer.list_searches())) == 1


@run_on_asyncio
async def test_names_pairs_and_leading_digits_are_accepted_while_offline():
    async with open_app_as_ann() as ann:
        await ann.press("o", "4", *"job=", "enter")
        await ann.wait_for_text("That search did not run", "as key=value")
        await ann.submit_values("ca")
        await ann.wait_for_row("▌Cat", "friend of a friend")
        await ann.press("escape", "slash", *"3D artist", "enter")
        await ann.wait_for_text("3D artist", "You are offline")


@run_on_asyncio
async def test_number_key_typed_right_after_enter_changes_tab():
    async with open_app_as_ann() as ann:
        await ann.press("4", *"vet")
        for key, character in (("enter", "\r"), ("2", "2")):
            ann.app.post_message(Key(key, character))
        await ann.wait_for_text("3 friends, by name")


@run_on_asyncio
async def test_undecided_user_is_asked_whether_the_name_is_searchable():
    async def set_up(swarm):
        swarm["Ann"]._profile.identity.is_name_searchable = None  # as after a migration

    for key, expected in (("y", True), ("n", False), ("escape", None)):
        async with open_app_as_ann("Ann-Bob", set_up) as ann:
            await ann.wait_for_text("May searches find you by name too?")
            await ann.press(key, "5")
            value = {True: " on", False: " off", None: "not decided"}[expected]
            await ann.wait_for_row("by my name too", value)
            assert await ann.run_on_peer("Ann", lambda peer: peer.name_searchable) is expected
