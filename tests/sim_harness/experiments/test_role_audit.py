"""The audit of each role, and the controls which show that its guessers can succeed."""

from functools import cache

import numpy as np
import pytest

from commonfinder.sim_harness import generate_graph
from commonfinder.sim_harness.audit.link_guesser import compute_precisions
from commonfinder.sim_harness.experiments import audit_roles


@pytest.fixture(autouse=True)
def shorten_audit(monkeypatch):
    monkeypatch.setattr(audit_roles, "DAY_COUNT", 2)
    monkeypatch.setattr(audit_roles, "TRAINING_ROUNDS", 5)


@cache
def run_audit(is_public):
    rows = audit_roles.run_audit(generate_graph(60, 180, seed=2), 1, is_public=is_public)
    return {(row["role"], row["evidence"]): row["recovered"] for row in rows}


def test_stranger_and_mailbox_operator_recover_as_much_as_chance():
    results = run_audit(is_public=False)
    chance = results["Stranger", "Chance"]
    assert results["Stranger", "Responses"] == results["Mailbox operator", "Requests"] == chance
    assert results["Stranger", "Control: coordinates"] > 2 * chance
    assert results["Mailbox operator", "Control: IP addresses"] == 1


def test_nobody_is_named_below_their_threshold():
    results = run_audit(is_public=False)
    assert results["Friend, below a threshold", "Cards and shares"] == 0
    assert results["Friend, below a threshold", "Control: further shares"] == 1


def test_samples_and_scores_add_little_to_digests():
    results = run_audit(is_public=False)
    limit = results["Friend's friend", "Digests"] + 0.05
    assert results["Friend's friend", "Digests, samples and scores"] <= limit
    assert results["Friend's friend", "Control: coordinates"] > limit


def test_audit_detects_coordinates_that_public_users_disclose():
    results = run_audit(is_public=True)
    assert results["Stranger", "Responses"] > 2 * results["Stranger", "Chance"]
    limit = results["Friend's friend", "Digests"] + 0.05
    assert results["Friend's friend", "Digests, samples and scores"] > limit


def test_precision_averages_over_ties():
    scores, is_link = np.array([[9, 5, 1, 1, 1, 1]]), np.array([[1, 1, 1, 0, 0, 0]], np.bool_)
    is_hidden = np.array([[0, 1, 1, 1, 1, 1]], np.bool_)
    assert compute_precisions(scores, is_link, is_hidden) == [(1 + 1 / 4) / 2]
