"""A table of inputs and expected results for every disclosure decision."""

import inspect

import pytest
from msgspec.structs import replace

from commonfinder.plugin import Consent, new_profile
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.limits import MAX_ENVELOPE_DELAY
from commonfinder.plugin.protocols import policy
from commonfinder.plugin.state.profile import Profile
from commonfinder.plugin.state.records import Account, Contact, State
from commonfinder.plugin.wire.cards import issue_card
from commonfinder.plugin.wire.grants import Grant
from commonfinder.store import Store
from commonfinder.transport import peer_id_of_seed

NOW = 1_800_000_000
PEER_ID, HOP_ID = (peer_id_of_seed(bytes([index]) * 32) for index in range(2))
WITNESS_KEY, LISTING_KEY = b"w" * 16, b"l" * 16
CARD = issue_card(bytes(32), "Ann", NOW + 1)
ACCOUNT = "@ann:example.org"
ACCOUNT_CARD = issue_card(bytes(32), "Ann", NOW + 1, ACCOUNT)
FULL_CONSENT = Consent(True, True, True, True)


def build_deny_set(peer_id):
    return tags.pack(tags.compute_deny_set(LISTING_KEY, [peer_id]))


def build_grant(**changes):
    return replace(Grant("Ann", False, True, True, WITNESS_KEY, LISTING_KEY, b""), **changes)


def build_contact(**changes):
    """Return a public friend who has granted every permission, with `changes` applied."""
    contact = Contact(PEER_ID, 0, State.FRIENDS, NOW, card=CARD, grant=build_grant())
    return replace(contact, **changes)


def build_profile(contacts=(), blocked=(), dismissed=(), **identity_changes):
    with Store.in_memory(new_profile("Me")) as store:
        profile = Profile(store.read)
    changes = {"consent": FULL_CONSENT, "listing_key": LISTING_KEY} | identity_changes
    profile.identity = replace(profile.identity, **changes)
    profile.contacts.update({contact.peer_id: contact for contact in contacts})
    profile.blocked.update(dict.fromkeys(blocked, NOW))
    profile.dismissed.update(dict.fromkeys(dismissed, NOW))
    return profile


PROFILES = {
    "default": {},
    "blocked": {"blocked": [PEER_ID]},
    "blocked_by_tag": {"unidentified_blocks": build_deny_set(PEER_ID)},
    "other_blocked": {"blocked": [HOP_ID], "unidentified_blocks": build_deny_set(HOP_ID)},
    "dismissed": {"dismissed": [PEER_ID]},
    "recovering": {"is_recovering": True},
    "undiscoverable": {"consent": Consent(False, True, True, True)},
    "non_introducer": {"consent": Consent(True, False, True, True)},
    "unsearchable": {"consent": Consent(True, True, False, True)},
    "non_public": {"consent": Consent(True, True, True, False)},
}
CONTACTS = {
    "friend": build_contact(),
    "locally_private": build_contact(is_private=True),
    "remotely_private": build_contact(grant=build_grant(is_private=True)),
    "no_grant": build_contact(grant=None),
    "unconfirmed": build_contact(is_unconfirmed=True),
    "private_unconfirmed": build_contact(is_unconfirmed=True, is_private=True),
    "stale_grant": build_contact(is_grant_stale=True),
    "no_witness_key": build_contact(grant=build_grant(witness_key=None)),
    "unlisted": build_contact(grant=build_grant(is_listed=False)),
    "public_owner": build_contact(grant=build_grant(is_public=True)),
    "own_account": build_contact(card=ACCOUNT_CARD, account=ACCOUNT, is_account_bound=True),
    "claimed_account": build_contact(card=ACCOUNT_CARD, account=ACCOUNT),
    "no_card": build_contact(card=None),
    "expired_card": build_contact(card=issue_card(bytes(32), "Ann", NOW)),
    "offered": build_contact(state=State.OFFERED, grant=None),
    "private_offer": build_contact(state=State.OFFERED, grant=None, is_private=True),
    "declined_offer": build_contact(state=State.OFFERED, grant=None, has_declined=True),
    "old_offer": build_contact(
        state=State.OFFERED, grant=None, state_changed_at=NOW - MAX_ENVELOPE_DELAY
    ),
    "leaving": build_contact(state=State.LEAVING, grant=None),
    "request_sent": build_contact(state=State.REQUEST_SENT, grant=None),
    "request_received": build_contact(state=State.REQUEST_RECEIVED, grant=None),
}

BLOCKING = {"blocked", "blocked_by_tag"}
LISTABLE = {"friend", "no_witness_key", "public_owner", "own_account"}
DISCLOSABLE = LISTABLE | {"unlisted", "no_card", "expired_card", "claimed_account"}
PUBLIC = DISCLOSABLE | {"unconfirmed", "stale_grant"}
OPEN_OFFERS = {"offered", "private_offer", "old_offer"}
CONFIRMED = DISCLOSABLE | {"locally_private", "remotely_private", "no_grant", "stale_grant"}
REQUESTS = {"request_sent", "request_received"}
ALL_PROFILES, ALL_CONTACTS = set(PROFILES), set(CONTACTS)

# By function: the profiles and the contacts for which it is true. It is false for all other pairs.
CONTACT_RULES = {
    policy.is_public: (ALL_PROFILES, PUBLIC),
    policy.is_disclosable: (ALL_PROFILES, DISCLOSABLE),
    policy.is_awaited: (ALL_PROFILES, {"offered", "no_grant", "unconfirmed", "stale_grant"}),
    policy.get_witness_key: (ALL_PROFILES, PUBLIC - {"no_witness_key"}),
    policy.get_listing_key: (ALL_PROFILES, PUBLIC - {"unlisted"}),
    policy.is_filter_member: (ALL_PROFILES, DISCLOSABLE - {"no_witness_key"}),
    policy.is_listable: (ALL_PROFILES, LISTABLE),
    policy.can_attach_coordinate: (ALL_PROFILES, {"public_owner"}),
    policy.is_excluded: (ALL_PROFILES, ALL_CONTACTS),
    policy.can_connect: (ALL_PROFILES - BLOCKING, ALL_CONTACTS - REQUESTS),
    policy.can_send_offer: (ALL_PROFILES - {"recovering"}, CONFIRMED | OPEN_OFFERS),
    policy.can_introduce_to: (ALL_PROFILES - {"non_introducer"}, DISCLOSABLE),
    policy.can_relay: (ALL_PROFILES - {"non_introducer"}, PUBLIC),
}
# By function: the profiles for which it is true of a peer who is not a contact.
STRANGER_RULES = {
    policy.is_blocked: BLOCKING,
    policy.is_hidden: BLOCKING | {"dismissed"},
    policy.is_excluded: BLOCKING | {"dismissed"},
    policy.can_share_estimates: ALL_PROFILES
    - BLOCKING
    - {"recovering", "non_public", "undiscoverable"},
    policy.can_reveal_card: ALL_PROFILES - BLOCKING - {"unsearchable"},
}


def call_rule(function, profile, contact):
    arguments = {"profile": profile, "peer_id": PEER_ID, "now": NOW}
    return function(
        *[arguments.get(key, contact) for key in inspect.signature(function).parameters]
    )


@pytest.mark.parametrize("function", CONTACT_RULES)
def test_rule_for_contact(function):
    for profile_name, options in PROFILES.items():
        profile_names, contact_names = CONTACT_RULES[function]
        allowed = {
            name
            for name, contact in CONTACTS.items()
            if call_rule(function, build_profile([contact], **options), contact)
        }
        assert allowed == (contact_names if profile_name in profile_names else set()), profile_name


@pytest.mark.parametrize("function", STRANGER_RULES)
def test_rule_for_stranger(function):
    allowed = {
        name for name, options in PROFILES.items() if function(build_profile(**options), PEER_ID)
    }
    assert allowed == STRANGER_RULES[function]


def test_keys_are_those_of_the_grant():
    assert policy.get_witness_key(build_contact()) == WITNESS_KEY
    assert policy.get_listing_key(build_contact()) == LISTING_KEY


def test_private_friendship_is_granted_no_consent():
    consent = Consent(True, False, True)
    assert policy.get_granted_consent(consent, is_private=False) == consent
    assert policy.get_granted_consent(consent, is_private=True) == Consent(False, False, False)


@pytest.mark.parametrize("other", [None, CONTACTS["locally_private"]])
def test_relaying_requires_both_friendships_to_be_public(other):
    assert policy.can_relay(build_profile(), build_contact(), build_contact())
    assert not policy.can_relay(build_profile(), build_contact(), other)
    assert not policy.can_relay(build_profile(), other, build_contact())


@pytest.mark.parametrize(
    ("profile_name", "expected"), [("non_public", CONFIRMED), ("recovering", set())]
)
def test_only_confirmed_friends_get_estimates_without_public(profile_name, expected):
    assert expected == {
        name
        for name, contact in CONTACTS.items()
        if policy.can_share_estimates(build_profile([contact], **PROFILES[profile_name]), PEER_ID)
    }


@pytest.mark.parametrize(
    ("candidate_grant", "hop_grant", "hop_count", "is_selected"),
    [
        ({}, {}, 1, True),
        ({"is_searchable": False}, {}, 1, True),
        ({"witness_key": None}, {}, 1, True),
        ({"is_searchable": False, "witness_key": None}, {}, 1, False),
        ({"is_private": True}, {}, 2, False),
        ({"deny_set": build_deny_set(HOP_ID)}, {}, 1, False),
        ({"deny_set": build_deny_set(HOP_ID)}, {}, 2, True),
        ({}, {"deny_set": build_deny_set(PEER_ID)}, 1, False),
        ({}, {"deny_set": build_deny_set(PEER_ID)}, 2, True),
    ],
)
def test_search_candidate_selection(candidate_grant, hop_grant, hop_count, is_selected):
    candidate = build_contact(grant=build_grant(**candidate_grant))
    previous_hop = build_contact(peer_id=HOP_ID, grant=build_grant(**hop_grant))
    profile = build_profile([candidate, previous_hop])
    selected = policy.select_search_candidates(profile, previous_hop, hop_count)
    assert selected == [candidate] * is_selected


def test_card_threshold_is_that_of_the_grant():
    assert policy.get_card_threshold(build_contact(grant=build_grant(min_mutual_friends=3))) == 3
    assert policy.get_card_threshold(CONTACTS["no_grant"]) == 1


@pytest.mark.parametrize("decision", ["is_listed", "is_dismissed", "is_blocked", "is_private"])
def test_card_is_excluded_by_decision_about_its_account(decision):
    profile = build_profile()
    profile.accounts[ACCOUNT] = Account(**{decision: True})
    assert policy.is_card_excluded(profile, ACCOUNT_CARD) == (decision != "is_private")
    assert not policy.is_card_excluded(profile, CARD)
    assert policy.is_card_excluded(build_profile(dismissed=[PEER_ID]), CARD)


@pytest.mark.parametrize(
    ("changes", "is_listed", "is_awaited"),
    [
        ({}, False, True),
        ({"peer_id": PEER_ID}, True, False),
        ({"peer_id": HOP_ID}, False, False),
        ({"peer_id": PEER_ID, "is_listed": False}, False, False),
        ({"is_listed": False}, False, False),
        ({"is_private": True}, False, False),
        ({"listed_at": NOW - MAX_ENVELOPE_DELAY}, False, False),
    ],
)
def test_account_rules(changes, is_listed, is_awaited):
    profile = build_profile()
    profile.accounts[ACCOUNT] = replace(Account(is_listed=True, listed_at=NOW), **changes)
    assert policy.is_listed_account(profile, CONTACTS["own_account"]) == is_listed
    assert policy.has_awaited_account(profile, NOW) == is_awaited


def test_match_answers_with_card_only_if_discoverable_without_threshold():
    assert policy.can_answer_with_card(FULL_CONSENT)
    assert not policy.can_answer_with_card(Consent(False, True, True))
    assert not policy.can_answer_with_card(Consent(True, True, True, min_mutual_friends=2))


def test_blocks_are_read_from_the_grant():
    others = [build_contact(peer_id=HOP_ID), build_contact()]
    blocker = build_contact(grant=build_grant(deny_set=build_deny_set(HOP_ID)))
    assert policy.has_blocked(blocker, others) == [True, False]
    assert policy.has_blocked(CONTACTS["no_grant"], others) == [False, False]


def test_every_policy_function_has_a_table():
    separately_tested = {
        policy.get_granted_consent,
        policy.select_search_candidates,
        policy.get_card_threshold,
        policy.is_card_excluded,
        policy.is_listed_account,
        policy.has_awaited_account,
        policy.can_answer_with_card,
        policy.has_blocked,
    }
    assert {*CONTACT_RULES, *STRANGER_RULES, *separately_tested} == {
        function
        for name, function in inspect.getmembers(policy, inspect.isfunction)
        if function.__module__ == policy.__name__ and not name.startswith("_")
    }
