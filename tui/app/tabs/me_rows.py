"""Builds the rows of the Me tab from the view model."""

from typing import NamedTuple

from commonfinder.plugin import short_id

from ... import wording
from ...client.addresses import get_matrix_status
from ...formatting import format_truncated_list
from ..view_model import ViewModel

_SWITCH_TITLES = {
    "discoverable": "Suggest me to friends of friends",
    "introducer": "Introduce my friends",
    "searchable": "Let searches find me",
    "public": "Answer strangers",
}


class SettingRow(NamedTuple):
    action: str
    """The action of `MeTab` that Enter runs."""
    title: str
    value: str | bool
    description: str
    is_warning: bool = False


def build_setting_rows(view: ViewModel, is_demo: bool) -> list[SettingRow]:
    rows = [*_build_privacy_rows(view), *_build_profile_rows(view)]
    if view.recovering:
        description = (
            "Nothing is sent or accepted until most of your friends have reported what you changed"
            " after the backup, such as whom you blocked. Press Enter to stop waiting."
        )
        title = "Finish restoring"
        rows.insert(
            0, SettingRow("finish_recovery", title, "waiting for friends", description, True)
        )
    if not is_demo:
        rows += [
            SettingRow("backup", "Back up", "", "Save a locked copy of your profile."),
            SettingRow("rekey", "Change passphrase", "", "Choose what unlocks your profile."),
        ]
    return [
        *rows,
        SettingRow("export", "Export my data", "", "Save your own data as a readable file."),
        SettingRow(
            "screen.diagnostics", "Diagnostics", "", "Technical details, for solving problems."
        ),
    ]


def _build_privacy_rows(view: ViewModel) -> list[SettingRow]:
    switch_rows = []
    for question in wording.CONSENT_QUESTIONS:
        setting = question.setting
        is_enabled = getattr(view.consent, setting)
        effect = question.if_yes if is_enabled else question.if_no
        action = f"toggle_consent('{setting}')"
        switch_rows.append(SettingRow(action, _SWITCH_TITLES[setting], is_enabled, effect))
    *rows, public_row = switch_rows
    if view.consent.searchable:
        value = "not decided" if view.name_searchable is None else view.name_searchable
        description = "While this is off, searches find you only by your details."
        rows.append(SettingRow("toggle_name_searchable", "  by my name too", value, description))
    count = view.consent.min_mutual_friends
    description = wording.describe_min_mutual_friends(count)
    return [
        *rows,
        SettingRow("choose_threshold", wording.MIN_MUTUAL_FRIENDS, str(count), description),
        public_row,
        SettingRow("show_visibility", "Who can see what", "", "What others learn about you."),
    ]


def _build_profile_rows(view: ViewModel) -> list[SettingRow]:
    hidden = f"{len(view.blocked):,} blocked, {len(view.dismissed):,} dismissed"
    return [
        SettingRow("rename", "Name", view.name, "Seen by friends, and by anyone who finds you."),
        _build_attributes_row(view),
        _build_reachability_row(view),
        SettingRow("show_hidden", "Hidden people", hidden, "See them, and bring them back."),
        SettingRow(
            "copy_id",
            f"My {wording.PEER_ID.lower()}",
            short_id(view.peer_id),
            "It tells you apart from others with your name. Press Enter to copy it in full.",
        ),
    ]


def _build_attributes_row(view: ViewModel) -> SettingRow:
    values = [value for values in view.attributes.values() for value in values]
    description = "What searches can find you by, such as your job or your town."
    if is_unused := bool(values) and not view.consent.searchable:
        description = f"They have no effect while “{_SWITCH_TITLES['searchable']}” is off."
    summary = ", ".join(values) or "none"
    return SettingRow("edit_attributes", wording.ATTRIBUTES, summary, description, is_unused)


def _build_reachability_row(view: ViewModel) -> SettingRow:
    errors_by_carrier = {}
    if view.mailboxes:
        errors_by_carrier["a mailbox"] = max(mailbox.error for mailbox in view.mailboxes)
    if status := get_matrix_status(view.preferences):
        errors_by_carrier["Matrix"] = status.get("error", "")
    failures = [(carrier, error) for carrier, error in errors_by_carrier.items() if error]
    if failures:
        value, description = f"{failures[0][0]} is not working", failures[0][1]
    elif errors_by_carrier:
        value = f"{' and '.join(errors_by_carrier)} can keep my messages"
        description = "Messages wait there, locked, until you open this app."
    else:
        value = "no mailbox"
        description = "Messages move only while you and a friend are both online."
    return SettingRow("choose_reachability", "While I am away", value, description, bool(failures))


def describe_unacknowledged(view: ViewModel) -> str:
    names = format_truncated_list(view.get_sorted_labels(view.unacknowledged), 2)
    return names and f"Your latest change has not reached {names} yet."
