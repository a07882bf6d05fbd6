"""Tests of the Suggestions, Friends and Requests tabs."""

from app_driver import DEFAULT_LINKS, open_app_as_ann, run_on_asyncio
from textual import events

from commonfinder.plugin import Settings, Trust


@run_on_asyncio
async def test_dismiss_and_block_are_undone_in_reverse_order():
    async with open_app_as_ann() as ann:
        await ann.wait_for_row("▌Cat", " 3 ", "mutual friends")
        await ann.wait_for_text("Through Bob, Dan and Fay.")
        await ann.press("d", "b")
        await ann.wait_for_text("1 person", "Blocked Eve")
        hidden = await ann.run_on_peer("Ann", lambda peer: (peer.dismissed(), peer.blocked()))
        assert hidden == ([ann.get_peer_id("Cat")], [ann.get_peer_id("Eve")])
        await ann.press("u")
        await ann.wait_for_row("Eve", " 2 ", "mutual friends")
        assert not ann.find_row("Cat")
        await ann.press("5", "h")
        await ann.wait_for_row("Cat", "dismissed")
        await ann.press("enter", "escape", "1")
        await ann.wait_for_row("Cat", " 3 ", "mutual friends")
        await ann.press("u")
        await ann.wait_for_text("nothing to undo")


@run_on_asyncio
async def test_request_delivers_note_and_cannot_be_undone_after_acceptance():
    async with open_app_as_ann() as ann:
        await ann.press("r", *"Hi", "enter")
        await ann.wait_for_text("Asked Cat to be friends")
        await ann.press("3")
        await ann.wait_for_row("you asked", "Cat", "delivered", "Hi")
        await ann.wait_until(lambda: ann.run_on_peer("Cat", lambda cat: cat.requests()))
        assert await ann.run_on_peer("Cat", lambda cat: cat.requests()[0].note) == "Hi"
        await ann.run_on_peer("Cat", lambda cat: cat.accept(ann.get_peer_id("Ann")))
        await ann.wait_for_text("now friends with Cat", "No requests")
        await ann.press("u", "2")
        await ann.wait_for_text("nothing to undo", "4 friends")


@run_on_asyncio
async def test_requests_can_be_accepted_declined_and_withdrawn():
    async with open_app_as_ann() as ann:
        await ann.press("end", "r", "enter", "3")
        await ann.wait_for_row("you asked", "Gus")
        await ann.press("a", "x")
        await ann.wait_for_text("Withdrew your request to Gus")
        await ann.run_on_peer(
            "Cat", lambda cat: cat.request_friend(ann.get_peer_id("Ann"), "From choir")
        )
        await ann.wait_for_text("Requests  1", "From choir")
        await ann.press("d")
        await ann.wait_for_text("Declined Cat", "longer suggested", "No requests")
        await ann.press("u")
        await ann.wait_for_row("Cat", "asks you", "From choir")
        assert ann.get_peer_id("Cat") not in await ann.run_on_peer("Ann", lambda me: me.dismissed())
        await ann.press("d")
        await ann.wait_for_text("No requests")
        await ann.run_on_peer("Eve", lambda eve: eve.request_friend(ann.get_peer_id("Ann")))
        await ann.wait_for_row("asks you", "Eve")
        await ann.press("enter")
        await ann.wait_for_text("Become friends with Eve?")
        await ann.press("y")
        await ann.wait_for_text("now friends with Eve")
        names = await ann.run_on_peer(
            "Ann", lambda peer: [friend.name for friend in peer.friends()]
        )
        assert names == ["Bob", "Dan", "Eve", "Fay"]


@run_on_asyncio
async def test_friend_can_be_edited_made_private_and_removed():
    async def set_up(swarm):
        await swarm["Ann"].set_trust(swarm["Bob"].peer_id, 0.5, 0.5, 0.123)

    async with open_app_as_ann(set_up=set_up) as ann:
        bob = ann.get_peer_id("Bob")
        await ann.press("2")
        await ann.wait_for_text("1 mutual friend: Dan")
        await ann.press("e", *"Bo", "down", "right")
        await ann.wait_for_text("● high ")
        assert "Intimacy" not in ann.screen
        await ann.press("down", "space", "down", "down", "home")
        await ann.wait_for_row("Intimacy", "0.00")
        await ann.press("enter")
        await ann.wait_for_text("Calls themselves Bob", "Trust: high")
        assert await ann.run_on_peer("Ann", lambda peer: peer.trust(bob)) == Trust(0.7, 0, 0.123)
        await ann.press("p")
        await ann.wait_for_row("● Bo ", "private")
        await ann.press("x", "enter")  # the focus starts on Cancel
        assert len(await ann.run_on_peer("Ann", lambda peer: peer.friends())) == 3
        await ann.press("x", "y")
        await ann.wait_for_text("2 friends", "Removed Bo.")


@run_on_asyncio
async def test_friend_rows_show_online_status_privacy_and_unknown_count():
    async def set_up(swarm):
        await swarm["Bob"].set_private(swarm["Ann"].peer_id)

    async with open_app_as_ann(set_up=set_up, settings=Settings.metered()) as ann:
        await ann.press("2")
        await ann.wait_for_row("● Bob", "private")
        await ann.wait_for_row("● Fay", " ? ")
        await ann.press("p")
        await ann.wait_for_text("Bob has marked this friendship private")
        await ann.run_on_peer("Ann", lambda peer: peer.set_private(ann.get_peer_id("Fay")))
        await ann.wait_for_row("● Fay", "private")
        await ann.run_on_peer("Dan", lambda dan: dan.pause())
        await ann.wait_for_text("2 of 3 friends")
        await ann.wait_for_row("○ Dan", "just now")


@run_on_asyncio
async def test_long_list_scrolls_filters_and_preserves_selection():
    async with open_app_as_ann(" ".join(f"Ann-P{n:02}" for n in range(40))) as ann:
        await ann.press("2", "end")
        await ann.wait_for_text("▌● P39")
        assert not ann.find_row("P00")
        await ann.run_on_peer("P39", lambda peer: peer.set_name("Abe"))
        await ann.wait_for_text("▌● Abe")
        await ann.press("slash", *"p2")
        await ann.wait_for_text("10 of 40 match")
        await ann.press("z")
        await ann.wait_for_text("Nobody matches")
        await ann.press("escape", "ctrl+p", *"p33")
        await ann.wait_for_text("P33  in Friends")
        await ann.press("enter")
        await ann.wait_for_text("▌● P33", "40 friends")


@run_on_asyncio
async def test_mouse_operates_tabs_rows_footer_and_trust_levels():
    async with open_app_as_ann(size=(140, 40)) as ann:
        await ann.click_text("Eve")
        await ann.wait_for_text("▌Eve", "Bob and Dan")
        await ann.click_text("Dismiss")
        await ann.wait_for_text("Dismissed Eve")
        await ann.click_text("s Sort")
        await ann.wait_for_text("most mutual friends first")
        await ann.click_text("Friends")
        await ann.click_text("● Fay", times=2)
        await ann.wait_for_text("Nickname")
        await ann.click_text("lowest")
        await ann.click_text("Save")
        await ann.wait_for_text("Saved")
        assert (
            await ann.run_on_peer("Ann", lambda peer: peer.trust(ann.get_peer_id("Fay")).trust)
            == 0.1
        )


@run_on_asyncio
async def test_invite_can_be_copied_and_pasted_with_line_breaks():
    async with open_app_as_ann() as ann:
        await ann.press("i")
        await ann.wait_for_text("works once", "█▀▀▀▀▀█")
        await ann.press("y", "c")
        await ann.run_on_peer("Gus", lambda gus: gus.accept_invite(ann.app.clipboard))
        await ann.submit_values("nonsense")
        await ann.wait_for_text("not an invite code")
        code = await ann.run_on_peer("Hal", lambda hal: hal.invite())
        await ann.press("ctrl+u")
        ann.app.post_message(events.Paste(f"{code[:30]}\n {code[30:].upper()}\n"))
        await ann.wait_for_text("From Hal.")
        await ann.press("enter")
        await ann.wait_for_text("5 of 5 friends")


@run_on_asyncio
async def test_names_and_notes_are_not_parsed_as_markup():
    name, note = "[b]x[/i]", "[@click=app.quit]y[/] [/red]"

    async def set_up(swarm):
        for label in swarm:
            await swarm[label].set_name(f"{name}{label}")
        await swarm["Gus"].set_attributes({"a": "b"})
        await swarm["Ann"].set_attributes({"[/b]": "[/u]"})

    async with open_app_as_ann(DEFAULT_LINKS, set_up, size=(140, 40)) as ann:
        await ann.wait_for_text(f"CommonFinder  {name}Ann", f"▌{name}Cat", f"{name}Bob, ")
        await ann.press("r")
        await ann.wait_for_text(f"Ask {name}Cat to be friends")
        await ann.press("escape", "d")
        await ann.wait_for_text(f"Dismissed {name}Cat")
        await ann.run_on_peer("Eve", lambda eve: eve.request_friend(ann.get_peer_id("Ann"), note))
        await ann.wait_for_text(f"From {name}Eve")
        await ann.press("3")
        await ann.wait_for_text(f"“{note}”")
        await ann.press("2", "x")
        await ann.wait_for_text(f"Remove {name}Bob?")
        await ann.press("n", "e")
        await ann.wait_for_text(f"─ {name}Bob ─", "Nickname")
        await ann.press("escape", "ctrl+p", *"fay")
        await ann.wait_for_text(f"{name}Fay  in Friends")
        await ann.press("escape", "4")
        await ann.submit_values("a=b")
        await ann.wait_for_text(f"▌{name}Gus", f"You → {name}Fay → {name}Gus")
        await ann.press("5")
        await ann.wait_for_row("Details", "[/u]")
        await ann.press("h")
        await ann.wait_for_row(f"{name}Cat", "dismissed")
        ann.app.notify("a\x1b[2J\u202eb")
        await ann.wait_for_text("a\ufffd[2J\ufffdb")


@run_on_asyncio
async def test_more_suggestions_are_fetched_on_demand():
    async with open_app_as_ann(" ".join(["Ann-Bob", *(f"Bob-P{n}" for n in range(120))])) as ann:
        await ann.wait_for_text("50 people", "m more")
        await ann.press("m")
        await ann.wait_for_text("100 people", "Found 50 more")


@run_on_asyncio
async def test_filter_and_palette_match_folded_names():
    async def rename_friends(swarm):
        await swarm["Bob"].set_name("Åse")
        await swarm["Dan"].set_name("ㅇ")

    async with open_app_as_ann(set_up=rename_friends) as ann:
        await ann.press("2", "slash", *"ase")
        await ann.wait_for_text("1 of 3 match", "Åse")
        ann.app.focused.value = "ㅇ"
        await ann.wait_for_no_text("Åse")
        await ann.wait_for_text("1 of 3 match")
        await ann.press("escape", "ctrl+p", *"ase")
        await ann.wait_for_row("Åse", "in Friends")
