"""Tests of delivery states, invites, mailboxes and restoring a backup."""

from app_driver import open_app, open_app_as_ann, run_on_asyncio

from commonfinder.plugin import open_asyncio, open_peer
from commonfinder.tui.app.profile import ProfileApp
from commonfinder.tui.client.source import ProfileSource

LOOPBACK = ["/ip4/127.0.0.1/tcp/0"]


@run_on_asyncio
async def test_request_shows_each_delivery_state_and_quitting_warns_until_it_has_left():
    async with open_app_as_ann() as ann:
        await ann.run_on_peer("Cat", lambda cat: cat.pause())
        await ann.press("o", "r", "enter", "3")
        await ann.wait_for_row("Cat", "you asked", "waiting on this device")
        await ann.press("q")
        await ann.wait_for_text("Quit before everything is sent?")
        await ann.press("n", "o")
        await ann.wait_for_row("Cat", "on its way")
        await ann.run_on_peer("Cat", lambda cat: cat.resume())
        await ann.wait_for_row("Cat", "delivered")
        await ann.press("q")
        await ann.wait_until(lambda: ann.app.return_code == 0)


@run_on_asyncio
async def test_asker_is_told_when_the_other_side_accepts_and_goes_offline():
    async with open_app_as_ann() as ann:
        await ann.press("r", "enter", "3")
        await ann.wait_for_row("Cat", "delivered")
        await ann.press("o")
        await ann.run_on_peer("Cat", lambda cat: cat.accept(ann.get_peer_id("Ann")))
        await ann.run_on_peer("Cat", lambda _: ann.app.swarm.settle())
        await ann.run_on_peer("Cat", lambda cat: cat.pause())
        await ann.press("o")
        await ann.wait_for_text("Cat accepted your request")
        await ann.wait_for_row("Cat", "almost friends", "on its way")
        await ann.run_on_peer("Cat", lambda cat: cat.resume())
        await ann.wait_for_text("now friends with Cat", "No requests")


@run_on_asyncio
async def test_invite_is_listed_and_can_be_cancelled():
    async with open_app_as_ann() as ann:
        await ann.press("i")
        await ann.wait_for_text("y copies it")
        await ann.press("y", "escape", "3")
        await ann.wait_for_row("▌Invite", "not used yet")
        await ann.press("x")
        await ann.wait_for_text("Cancelled the invite", "No requests")
        assert await ann.run_on_peer("Ann", lambda peer: peer.list_invites()) == []


@run_on_asyncio
async def test_used_invite_of_offline_sender_is_not_called_good_and_failure_names_sender():
    async with open_app_as_ann() as ann:
        code = await ann.run_on_peer("Hal", lambda hal: hal.invite())
        await ann.run_on_peer("Eve", lambda eve: eve.accept_invite(code))
        await ann.run_on_peer("Hal", lambda hal: hal.pause())
        await ann.press("3", "c")
        await ann.submit_values(code)
        await ann.wait_for_text("Hal is not online", "used or cancelled")
        await ann.wait_for_row("Hal", "almost friends", "waiting on this device")
        await ann.run_on_peer("Hal", lambda hal: hal.resume())
        await ann.run_on_peer("Ann", lambda peer: peer.sync())
        await ann.wait_for_text("Hal's invite was used")


@run_on_asyncio
async def test_mailbox_is_adopted_from_invite_removed_and_entered_by_address(tmp_path, monkeypatch):
    source = ProfileSource(tmp_path / "ann")
    async with source.open("a", "Ann"):
        monkeypatch.setenv("COMMONFINDER_PASSPHRASE", "a")
    bob_context = open_peer(tmp_path / "bob", key=bytes(32), name="Bob", listen=LOOPBACK)
    async with open_asyncio(bob_context) as bob, open_app(ProfileApp(source)) as ann:
        [address] = await bob.serve_mailbox(tmp_path / "mailbox")
        await ann.wait_for_text("● Online")
        await ann.press("5", "m", "1")
        await ann.wait_for_text("Paste the code")
        ann.app.focused.value = await bob.invite()
        await ann.wait_for_text("From Bob.", "comes with a mailbox")
        await ann.press("enter")
        await ann.wait_for_row("While I am away", "a mailbox can keep")
        await ann.wait_for_no_text("Paste the code")
        await ann.press("m", "4")
        await ann.wait_for_row("While I am away", "no mailbox")
        await ann.press("m", "2")
        await ann.wait_for_text("Your mailbox")
        await ann.submit_values("nonsense")
        await ann.wait_until(lambda: "ddress" in str(ann.app.screen.query_one("#status").content))
        await ann.submit_values(address)
        await ann.wait_for_row("While I am away", "a mailbox can keep")
        assert [each.address for each in ann.app.home.session.view.mailboxes] == [address]


@run_on_asyncio
async def test_first_run_restores_backup_and_recovery_can_be_finished(tmp_path):
    async with open_app_as_ann() as original:
        await original.app.client.backup(tmp_path / "backup", passphrase="secret")
    async with open_app(ProfileApp(ProfileSource(tmp_path / "ann"))) as ann:
        await ann.wait_for_text("Restore a backup (Ctrl+R)")
        await ann.press("ctrl+r")
        await ann.submit_values(str(tmp_path / "backup"), "typo")
        await ann.wait_for_text("Wrong passphrase")
        await ann.submit_values("secret")
        await ann.wait_for_text("CommonFinder  Ann", "◌ Restoring")
        await ann.press("5", "enter")
        await ann.wait_for_text("Stop waiting for your friends?")
        await ann.press("y")
        await ann.wait_for_text("● Online with 0 of 3 friends")
        assert not await ann.app.home.session.client.recovering()
