"""Commands for friend requests."""

import time
from pathlib import Path

import click

from .. import wording
from ..client.blocking import as_dict
from ..formatting import format_duration
from ..notices import DELIVERY_DESCRIPTIONS, ONLINE_HINT
from .context import open_context
from .options import person_argument, private_option, profile_command, sync_option
from .output import print_json, print_result, print_stderr, print_table

_PENDING_DESCRIPTIONS = {
    "waiting": "waiting until this device can reach them",
    "sent": "your confirmation is on its way",
    "acknowledged": "they have not added you",
}


@profile_command("request")
@person_argument()
@click.option("--note", default="", help="A few words, which only they can read.")
@private_option
def send_request(profile: Path, as_json: bool, person: str, note: str, private: bool) -> None:
    """Ask someone suggested or found to be your friend."""
    with open_context(profile) as me:
        peer_id = me.resolve_person(person)
        name = me.get_label(peer_id)
        me.request_friend(peer_id=peer_id, note=note, private=private or None)
        if all(request.peer_id != peer_id for request in me.sent_requests()):
            # The other peer had also sent a request.
            condition = "once they have received this: they had asked too"
            me.print_offer_result(peer_id, as_json, condition, me.send_change(peer_id))
            return
        status = me.send_change(peer_id)
        via = next((sent.via for sent in me.sent_requests() if sent.peer_id == peer_id), "")
        result = {"friends": me.is_friend(peer_id), "via": via, "sent": status != "waiting"}
        line = f"Your request to {name}{f', through {me.get_label(via)},' if via else ''}"
        line += f" is {DELIVERY_DESCRIPTIONS[status]}."
        print_result(as_json, me.describe_person(peer_id) | result | {"delivery": status}, line)
        if status == "waiting":
            me.print_delivery_notice(status)
        if not (me.is_remote or me.mailboxes()):
            print_stderr(f"Without a mailbox, the answer needs you to be online. {ONLINE_HINT}")


@profile_command("requests")
@sync_option
def list_requests(profile: Path, as_json: bool, sync: bool) -> None:
    """List friend requests, to you and from you.

    It fetches new ones first. With --sync it also tries to reach each friend directly.
    """
    with open_context(profile) as me:
        if sync:
            me.sync_with_friends()
        else:
            me.try_flush_updates()
        me.print_warnings()
        received, sent = me.requests(), me.sent_requests()
        sent_ids = {request.peer_id for request in sent}
        pending = [
            me.describe_person(peer_id) | {"delivery": me.get_delivery_status(peer_id)}
            for peer_id in me.pending()
            if peer_id not in sent_ids
        ]
        if as_json:
            records = {
                key: [as_dict(request) | me.describe_person(request.peer_id) for request in group]
                for key, group in (("received", received), ("sent", sent))
            }
            print_json(records | {"pending": pending})
            return
        for heading, requests in (("From", received), ("To", sent)):
            rows = [
                (
                    me.get_label(request.peer_id),
                    me.get_label(request.via) or "unknown",
                    format_duration(request.expires - time.time()),
                    DELIVERY_DESCRIPTIONS[request.delivery],
                    request.note,
                )
                for request in requests
            ]
            if rows:
                print_table(
                    (heading, wording.THROUGH, "Expires in", wording.DELIVERY_STATUS, "Note"), rows
                )
        if pending:
            print_table(
                ("Not friends yet", wording.DELIVERY_STATUS),
                [(each["label"], _PENDING_DESCRIPTIONS[each["delivery"]]) for each in pending],
            )
        if received:
            print_stderr("Answer with `commonfinder accept NAME` or `commonfinder decline NAME`.")
        elif not (sent or pending):
            print_stderr("No requests.")


@profile_command("accept")
@person_argument()
@private_option
def accept_request(profile: Path, as_json: bool, person: str, private: bool) -> None:
    """Accept a friend request."""
    with open_context(profile) as me:
        peer_id = me.resolve_person(person)
        # Connect first, because the response contains this peer's current addresses.
        me.ensure_online()
        me.accept(peer_id=peer_id, private=private or None)
        condition = "once they have received your answer"
        me.print_offer_result(peer_id, as_json, condition, me.send_change(peer_id))


@profile_command("decline")
@person_argument(required=False)
@click.option("--undo", is_flag=True, help="Bring their request back, and let them ask again.")
def decline_request(profile: Path, as_json: bool, person: str | None, undo: bool) -> None:
    """Decline a friend request, or list those declined.

    They are not told. They are no longer suggested to you, and their requests are ignored for 30
    days.
    """
    if undo and person is None:
        raise click.UsageError("--undo needs a PERSON")
    with open_context(profile) as me:
        if person is None:
            me.print_people(me.list_declined(), as_json, "You have declined nobody recently.")
            return
        peer_id = me.resolve_person(person)
        target, label = me.describe_person(peer_id), me.get_label(peer_id)
        if not undo:
            me.decline(peer_id)
            line = (
                f"Declined. {label} is not told, will not be suggested, and cannot ask again for"
                " 30 days."
            )
            print_result(as_json, target, line)
            print_stderr("To take it back: `commonfinder decline --undo NAME`.")
            return
        me.undo_decline(peer_id)
        is_restored = any(request.peer_id == peer_id for request in me.requests())
        state = "is back" if is_restored else "is no longer open, but they can ask again"
        print_result(as_json, target | {"restored": is_restored}, f"{label}'s request {state}.")
