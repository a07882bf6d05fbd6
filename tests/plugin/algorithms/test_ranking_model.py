"""The tag index, first-seen days, and the packaged ranking model."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from commonfinder.plugin.algorithms.ranking_ages import compute_link_ages, update_seen_days
from commonfinder.plugin.algorithms.ranking_index import TagIndex
from commonfinder.plugin.algorithms.ranking_model import demote_uncorroborated
from commonfinder.plugin.state.records import Digest

ROOT = Path(__file__).parents[3]


def to_tags(values):
    return np.array(sorted(values), np.uint64)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.none() | st.sets(st.integers(1, 12)))))
def test_incremental_index_equals_the_digests(changes):
    digests, index, queries = {}, TagIndex({}), to_tags(range(14))
    for key, values in changes:
        digests.pop(key, None)
        if values is not None:
            digests[key] = to_tags(values)
        index = TagIndex(digests, index)
        counts = Counter(tag for digest in digests.values() for tag in digest.tolist())
        assert [*zip(index.tags, index.mutual_counts, strict=True)] == sorted(counts.items())
        expected = [[tag in digest for digest in digests.values()] for tag in queries]
        assert index.build_membership(queries).tolist() == expected
        sums = index.sum_by_friend(index.tags.astype(float))
        assert sums.tolist() == [digest.sum() for digest in digests.values()]


def test_seen_days_follow_their_tags():
    days = update_seen_days(to_tags([2, 5]), b"", to_tags([2, 3, 5]), 100)
    days = update_seen_days(to_tags([2, 3, 5]), days, to_tags([1, 3, 5]), 104)
    assert compute_link_ages([b"", days], [1, 3], 110).tolist() == [np.inf, 6, 10, np.inf]
    assert compute_link_ages([days], [3], 90).tolist() == [0, 0, np.inf]  # the clock was set back
    assert update_seen_days(to_tags([1, 3, 5]), days, to_tags([5]), 111) == b""


def test_digest_of_format_1_has_no_ages():
    stored = msgspec.msgpack.encode({"friend_count": 2, "tags": bytes(8)})
    assert msgspec.msgpack.decode(stored, type=Digest).seen_days == b""


def test_uncorroborated_candidates_follow_the_protected_ones_in_order():
    scores, mutual_counts = (
        np.array([9, 8, 0.5, 0.4, 0.3, 0.2, 0.1]),
        np.array([1, 1, 2, 2, 2, 2, 1]),
    )
    demoted = demote_uncorroborated(scores, mutual_counts, 5)
    assert np.argsort(-demoted).tolist() == [2, 3, 4, 0, 1, 5, 6]
    assert demote_uncorroborated(scores, mutual_counts, 4).tolist() == scores.tolist()


def test_model_loads_from_a_wheel(tmp_path):
    uv = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools/bin")
    if uv is None:
        pytest.skip("uv is not installed")
    source = tmp_path / "source"  # a build writes into its source directory
    ignored = shutil.ignore_patterns(".*", "build", "tests", "docs", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=ignored)
    options = ["--quiet", "--no-config", "--python", sys.executable]
    subprocess.run([uv, "build", "--wheel", *options, "-o", tmp_path, source], check=True)
    (wheel,), target = tmp_path.glob("*.whl"), tmp_path / "installed"
    install = [uv, "pip", "install", "--no-deps", *options, "--target", target, wheel]
    subprocess.run(install, check=True)
    program = (
        f"import sys; sys.path.insert(0, {str(target)!r})\n"
        "from commonfinder.plugin.algorithms import ranking_model\n"
        "print(ranking_model.__file__, ranking_model.load_packaged_model()[-1].biases.size)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.strip() == f"{target}/commonfinder/plugin/algorithms/ranking_model.py 1"
