"""Tests of the app with a stored profile and libp2p on loopback."""

import socket

from app_driver import open_app, open_app_as_ann, run_on_asyncio
from textual.events import Key
from textual.widgets import Input

from commonfinder.plugin import (
    Consent,
    IncompatiblePeer,
    ProfileSuperseded,
    RecoveryFinished,
    open_asyncio,
    open_peer,
    restore_backup,
)
from commonfinder.tui.app.profile import ProfileApp
from commonfinder.tui.client.source import ProfileSource

STRONG_PASSPHRASE = "otter ladder maple violin"
BACKUP_PASSPHRASE = "walnut engine harbor pencil"


@run_on_asyncio
async def test_first_run_creates_profile_and_invite_and_second_run_unlocks(tmp_path):
    source = ProfileSource(tmp_path / "ann")
    async with (
        open_asyncio(open_peer(tmp_path / "bob", key=bytes(32), name="Bob")) as bob,
        open_app(ProfileApp(source)) as ann,
    ):
        await ann.wait_for_text("Step 1 of 6")
        await ann.press(*"Ann", "enter", "a", "enter", "b", "enter")
        await ann.wait_for_text("passphrases differ")
        await ann.press("a", "enter", "a", "enter")
        await ann.wait_for_text("easy to guess", "to keep it", "Step 1 of 6", "Continue")
        await ann.press("enter")
        await ann.wait_for_text("suggest you")
        await ann.press("n", "escape", "y", "enter", "y", "2")
        await ann.wait_for_text("Step 6 of 6", "May strangers")
        assert not source.exists
        await ann.press("enter")
        await ann.wait_for_text("Your details")
        await ann.submit_values("Nurse", "São Paulo", "chess, sailing", "speaks=nb")
        await ann.wait_for_text("while you are away")
        await ann.press("4")
        await ann.wait_for_no_text("while you are away")
        await ann.press("i")
        await ann.wait_for_text("Send this to one person")
        await ann.press("p")
        await ann.wait_for_text("an ordinary invite", "y copies it")
        await ann.press("y")
        await bob.accept_invite(ann.app.clipboard)
        await ann.wait_for_text("Bob has joined")
        await ann.press("escape", "t")
        assert (await bob.friends())[0].private
        view = ann.app.home.session.view
        assert view.consent == Consent(discoverable=True, searchable=True, min_mutual_friends=2)
        assert view.attributes == {
            "job": ["Nurse"],
            "city": ["São Paulo"],
            "hobby": ["chess", "sailing"],
            "speaks": ["nb"],
        }
    assert source.read_stored_passphrase() is None

    async with open_app(ProfileApp(source)) as ann:
        await ann.wait_for_text("Unlock")
        await ann.press("b", "enter")
        await ann.wait_for_text("does not open this profile")
        await ann.press("a", "down", "space", "up", "enter")
        await ann.wait_for_text("None of your friends is online")
        assert not ann.app.current_theme.dark
        assert source.read_stored_passphrase() == "a"
        await ann.press("5", "p")
        await ann.submit_values("typo", STRONG_PASSPHRASE, STRONG_PASSPHRASE)
        await ann.wait_for_text("Wrong passphrase")
        assert source.read_stored_passphrase() == "a"
        await ann.press("escape", "p")
        await ann.submit_values("a", STRONG_PASSPHRASE, STRONG_PASSPHRASE)
        await ann.wait_for_text("Changed your passphrase")
        assert source.read_stored_passphrase() == STRONG_PASSPHRASE
        await ann.press("b")
        for current, error in (("", "Enter your current passphrase"), ("a", "Wrong passphrase")):
            await ann.submit_values(
                str(tmp_path / "copy"), current, BACKUP_PASSPHRASE, BACKUP_PASSPHRASE
            )
            await ann.wait_for_text(error)
            assert not (tmp_path / "copy").exists()
            await ann.press("escape", "b")
        await ann.submit_values(
            str(tmp_path / "copy"), STRONG_PASSPHRASE, BACKUP_PASSPHRASE, BACKUP_PASSPHRASE
        )
        await ann.wait_for_text("Backed up")
        await restore_backup(tmp_path / "copy", tmp_path / "restored", passphrase=BACKUP_PASSPHRASE)


@run_on_asyncio
async def test_insecure_keyring_is_reported_and_cleared_by_passphrase_change(
    tmp_path, memory_keyring
):
    source = ProfileSource(tmp_path / "ann")
    async with source.open("a", "Ann"):
        assert source.store_passphrase("a")
    memory_keyring.priority = 0.5
    async with open_app(ProfileApp(source)) as ann:
        await ann.wait_for_text("insecure", "● Online")
        await ann.press("5", "p")
        await ann.submit_values("a", STRONG_PASSPHRASE, STRONG_PASSPHRASE)
        await ann.wait_for_text("Changed your passphrase")
    assert memory_keyring.passwords == {}
    async with open_app(ProfileApp(source)) as ann:
        await ann.wait_for_text("Unlock")
        assert "Remember" not in ann.screen


@run_on_asyncio
async def test_port_in_use_shows_error_and_allows_retry(tmp_path, monkeypatch):
    source = ProfileSource(tmp_path / "ann")
    async with source.open("a", "Ann"):
        pass
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("COMMONFINDER_LISTEN", f"/ip4/127.0.0.1/tcp/{listener.getsockname()[1]}")
        monkeypatch.setenv("COMMONFINDER_PASSPHRASE", "a")
        async with open_app(ProfileApp(source)) as ann:
            await ann.wait_for_text("○ Could not go online")
            listener.close()
            await ann.press("o")
            await ann.wait_for_text("● Online")


@run_on_asyncio
async def test_connects_to_running_peer_without_passphrase(tmp_path):
    source = ProfileSource(tmp_path / "ann")
    async with source.open("a", "Ann") as running, open_app(ProfileApp(source)) as ann:
        await ann.wait_for_text("CommonFinder  Ann", "● Online")
        await ann.press("5", "space")
        await ann.wait_until(lambda: ann.app.home.session.view.consent.discoverable)
        assert (await running.consent()).discoverable


@run_on_asyncio
async def test_queued_key_events_reach_the_correct_inputs(tmp_path):
    async with open_app(ProfileApp(ProfileSource(tmp_path / "tom"))) as tom:
        await tom.wait_for_text("Step 1 of 6")
        for key in (*"Tom", "tab", *"secret", "enter", *"secret"):
            tom.app.post_message(Key(key, key if len(key) == 1 else None))
        fields = list(tom.app.screen.query(Input))
        await tom.wait_until(lambda: sum(len(field.value) for field in fields) == 15)
        assert [field.value for field in fields] == ["Tom", "secret", "secret"]


@run_on_asyncio
async def test_app_reports_incompatible_peer_recovery_and_superseded_profile():
    async with open_app_as_ann() as ann:
        bob_id = ann.get_peer_id("Bob")
        for event, expected_text in [
            (IncompatiblePeer(bob_id), "Bob uses protocol version 1"),
            (RecoveryFinished(), "Recovery has finished"),
            (ProfileSuperseded(), "Profile in use elsewhere"),
        ]:

            async def emit_event(peer, event=event):
                peer._driver.events.emit(event)

            await ann.run_on_peer("Ann", emit_event)
            await ann.wait_for_text(expected_text)
            ann.app.clear_notifications()
