"""The examples run, and the docs show them as they are."""

import re
import subprocess
import sys
from pathlib import Path

from commonfinder.plugin import Peer
from commonfinder.plugin.wire.cards import Card
from commonfinder.plugin.wire.fields import Compound
from commonfinder.plugin.wire.registry import MESSAGE_TYPES

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_embedding_example_runs_and_is_the_one_in_the_guide():
    example = ROOT / "examples/three_friends.py"
    run = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120)
    assert (run.stdout, run.stderr) == ("Alice may know Carol, through Bob\n", "")
    assert example.read_text() in page("embedding.md")


def test_every_public_name_of_a_peer_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    public = [name for name in dir(Peer) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`(await )?(me\.)?{name}\b", docs)] == []


def test_every_message_and_structure_is_specified_with_its_fields():
    lines = "".join(path.read_text() for path in ROOT.glob("docs/protocol*.md")).splitlines()
    for wire_type in (*MESSAGE_TYPES, *Compound.__subclasses__(), Card):
        tag = wire_type.__struct_config__.tag
        prefix = ("" if tag is None else f"| {tag} ") + f"| `{wire_type.__name__}` |"
        rows = [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]
        documented_fields = [re.findall(r"`(\w+)`", row.split("|")[0]) for row in rows]
        assert documented_fields == [list(wire_type.__struct_fields__)], wire_type


def test_links_between_pages_lead_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), (path.name, target)
