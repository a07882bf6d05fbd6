"""Three people on loopback, through the command line alone."""

from support.cli import LOOPBACK, wait_until

from commonfinder.tui.client.addresses import assign_free_ports


def get_ports(addresses):
    return {address.split("/")[4] for address in addresses}


def befriend_through_bob(cli, carol_init_options, carol_restart_options):
    alice, bob, carol = (cli.create_user(name) for name in ("Alice", "Bob", "Carol"))
    alice.create_profile("--no-listen" if carol_init_options else f"--listen={LOOPBACK}")
    bob.create_profile()
    carol.create_profile(*carol_init_options)
    code = bob("invite")["code"]  # Created offline.
    bob_server, alice_server, carol_server = (
        bob.start_server(),
        alice.start_server(),
        carol.start_server(),
    )
    assert alice("join", input=code)["friends"]
    assert carol("join", bob("invite")["code"])["friends"]

    (suggestion,) = wait_until(lambda: alice("recommend"))
    assert (suggestion["peer_id"], suggestion["mutual"], suggestion["via"]) == (
        carol.id,
        1,
        [bob.id],
    )

    carol_server.stop()
    assert alice("request", "carol", "--note", "We met at Bob's")["sent"]
    old_state, carol_server = carol_server.state, carol.start_server(*carol_restart_options)
    (request,) = wait_until(lambda: carol("requests")["received"])
    assert (request["peer_id"], request["note"]) == (alice.id, "We met at Bob's")
    carol("accept", "Alice")
    wait_until(lambda: alice.get_friend_presence().get("Carol"))

    # Bob is not restarted, so Alice and Carol must connect without him.
    for process in (bob_server, alice_server, carol_server):
        process.stop()
    new_state = carol.start_server(*carol_restart_options).state
    assert alice("sync")["reached"] == 1
    assert alice.get_friend_presence().keys() == {"Bob", "Carol"}
    assert carol.get_friend_presence().keys() == {"Bob", "Alice"}
    return old_state["addresses"], new_state["addresses"]


def test_request_is_delivered_after_recipient_restarts_on_another_port(cli):
    listen_options = ["--listen", *assign_free_ports([LOOPBACK])]
    old_addresses, new_addresses = befriend_through_bob(cli, [], listen_options)
    assert get_ports(old_addresses) != get_ports(new_addresses)


def test_request_is_delivered_to_recipient_behind_relay(cli):
    relay = cli.start_relay("--no-mailbox")
    # Alice accepts no connection either, so the relay is the only route to Carol.
    _, new_addresses = befriend_through_bob(cli, ["--no-listen", "--relay", relay.address], [])
    assert new_addresses
    assert all("/p2p-circuit" in address for address in new_addresses)
    relay.stop()


def test_users_who_are_never_online_together_become_friends_through_a_mailbox(cli):
    relay = cli.start_relay()
    # No user listens or reserves a circuit, and each command ends before the next one starts.
    alice, bob, carol = users = [cli.create_user(name) for name in ("Alice", "Bob", "Carol")]
    for user in users:
        user.create_profile("--no-listen", "--mailbox", relay.address)

    for user in (alice, carol):
        result = user("join", bob("invite")["code"])
        assert (result["label"], result["friends"], result["delivery"]) == ("Bob", False, "sent")
    result = bob("sync")
    assert (result["friends"], result["reached"], result["mailboxes_reached"]) == (2, 0, 1)
    for user in (carol, alice, bob):
        user("sync")

    (suggestion,) = alice("recommend", "--sync")
    assert (suggestion["name"], suggestion["mutual"], suggestion["via"]) == ("Carol", 1, [bob.id])
    assert alice("request", "Carol", "--note", "We met at Bob's")["delivery"] == "sent"
    bob("sync")
    (request,) = carol("requests")["received"]
    assert (request["peer_id"], request["note"]) == (alice.id, "We met at Bob's")
    assert carol("accept", "Alice")["delivery"] == "sent"
    bob("sync")
    alice("sync")  # Receives the answer, and deposits her offer directly at Carol's mailbox.
    assert {friend["name"] for friend in carol("friends", "--sync")} == {"Bob", "Alice"}
    assert {friend["name"] for friend in alice("friends", "--sync")} == {"Bob", "Carol"}
    relay.stop()
