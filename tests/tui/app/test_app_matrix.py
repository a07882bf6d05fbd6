"""Tests of the app's Matrix dialogs against a real homeserver."""

from app_driver import open_app, run_on_asyncio
from support.synapse import PASSWORD, Synapse

from commonfinder.matrix import list_direct_contacts
from commonfinder.tui.app.profile import ProfileApp
from commonfinder.tui.client.source import ProfileSource


@run_on_asyncio
async def test_login_choice_of_contacts_and_logout(tmp_path, tmp_path_factory, monkeypatch):
    source = ProfileSource(tmp_path / "ann")
    async with source.open("a", "Ann"):
        monkeypatch.setenv("COMMONFINDER_PASSPHRASE", "a")
    with Synapse(tmp_path_factory.mktemp("synapse")) as synapse:
        user, bob, dan = synapse.create_users("ann-bob ann-dan")
        device_names = user.list_device_names()
        async with open_app(ProfileApp(source)) as ann:
            await ann.wait_for_text("● Online")
            await ann.press("5", "m", "3")
            await ann.wait_for_text("Log in to Matrix")
            await ann.submit_values(user.user_id, PASSWORD, synapse.url)
            await ann.wait_for_text("Your Matrix contacts", bob.user_id, dan.user_id)
            await ann.press("tab", "home", "down", "space", "tab", "tab", "enter")
            await ann.wait_for_text("Saved your Matrix contacts", "Matrix can keep my messages")
            contacts = await list_direct_contacts(ann.app.home.session.client)
            assert list(contacts.values()) == [False, True]
            await ann.press("m", "4")
            await ann.wait_for_text("Log out of Matrix?")
            await ann.press("tab", "enter")
            await ann.wait_for_text("Logged out of Matrix", "no mailbox")
        assert user.list_device_names() == device_names
