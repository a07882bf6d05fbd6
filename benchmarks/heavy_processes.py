"""Every command, and the app's keys, on a large profile and in their own processes."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from heavy_api import create_unreachable_invite
from measure import get_child_processor_time
from terminal import ENVIRONMENT, PASSPHRASE, launch_app

_EXIT_NOBODY_REACHED = 4
_ENVIRONMENT = ENVIRONMENT | {
    "COMMONFINDER_PASSPHRASE": PASSPHRASE,
    "COMMONFINDER_NEW_PASSPHRASE": PASSPHRASE,
    "PYTHONDONTWRITEBYTECODE": "",
}


def _build_command(profile: Path, *arguments: str) -> list[str | Path]:
    return [Path(sys.executable).with_name("commonfinder"), "--profile", profile, *arguments]


def _measure_each_command(profile: Path, get_time: Callable[[], float]) -> dict[str, float]:
    durations = {}

    def run_command(name: str, *arguments: str) -> str:
        command, started = _build_command(profile, name, *arguments), get_time()
        result = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
        durations[name] = get_time() - started
        allowed_codes = (0, _EXIT_NOBODY_REACHED) if name in ("search", "sync") else (0,)
        assert result.returncode in allowed_codes, result.stderr
        return result.stdout

    suggestions = json.loads(run_command("recommend", "--json"))
    requests = json.loads(run_command("requests", "--json"))["received"]
    for name in ("id", "status", "friends", "recommend", "requests", "export", "invite", "network"):
        run_command(name)
    run_command("mutual", "Friend 1")
    run_command("trust", "Friend 1", "0.8")
    run_command("nickname", "Friend 1", "Pal")
    run_command("private", "Pal")
    run_command("remove", "Pal")
    run_command("consent", "--no-searchable")
    run_command("attributes", "job=baker")
    run_command("dismiss", suggestions[0]["peer_id"])
    run_command("block", suggestions[1]["peer_id"])
    run_command("unblock", suggestions[1]["peer_id"])
    run_command("decline", requests[0]["peer_id"])
    run_command("backup", f"{profile}.backup")
    run_command("passphrase")
    run_command("request", suggestions[2]["peer_id"])
    run_command("accept", requests[1]["peer_id"])
    run_command("join", create_unreachable_invite(9))
    run_command("search", "job=baker")
    run_command("sync")
    return durations


def measure_standalone_commands(directory: Path) -> dict[str, float]:
    """Return each command's processor time. No friend is reachable."""
    profile = Path(shutil.copy(directory / "profile", directory / "standalone"))
    return _measure_each_command(profile, get_child_processor_time)


def measure_served_commands(directory: Path) -> dict[str, float]:
    """Return each command's elapsed time beside a running peer, which does the work."""
    profile = Path(shutil.copy(directory / "profile", directory / "served"))
    command = _build_command(profile, "serve", "--json")
    with subprocess.Popen(command, env=_ENVIRONMENT, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            server.stdout.readline()
            return _measure_each_command(profile, time.perf_counter)
        finally:
            server.terminate()


def measure_app(directory: Path) -> Iterator[tuple[str, float]]:
    with launch_app(directory) as terminal:
        yield "passphrase to suggestions", terminal.unlock_profile("Stranger")
        terminal.send_keys("", "Online")
        terminal.drain_output(1)
        tabs = [
            ("2", "by name"),
            ("3", "for you to answer"),
            ("4", "looking for"),
            ("5", "Introduce my"),
            ("1", "best first"),
        ]
        yield "opening a tab for the first time", terminal.measure_latency(*tabs, repeats=1)
        yield "changing tab", terminal.measure_latency(*tabs, repeats=3)
        yield (
            "dismissing, and undoing",
            terminal.measure_latency(("d", "Dismissed"), ("u", "Undid"), repeats=3),
        )
        terminal.send_keys("2", "by name")
        yield (
            "moving in a list",
            terminal.measure_latency(("j", "▌"), ("G", "▌"), ("g", "▌"), repeats=3),
        )
        sorts = ("s", "online first"), ("s", "most mutual"), ("s", "by name")
        yield "sorting friends", terminal.measure_latency(*sorts, repeats=3)
        yield (
            "editing a friend",
            terminal.measure_latency(("e", "Nickname"), ("\r", "Saved"), repeats=3),
        )
        terminal.send_keys("/friend ", "match the filter")
        keys = ("1", "match the filter"), ("\x7f", "match the filter")
        yield "filtering friends", terminal.measure_latency(*keys, repeats=3)
