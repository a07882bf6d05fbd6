"""The `commonfinder` command. Subcommands import lazily, so that `--help` starts quickly."""

# ruff: noqa: E402

import atexit
import gc
import os
import sys
from typing import Any

from commonfinder.extras import require_extra

require_extra("tui", "The command", SystemExit)

import click

from .commands import (
    demo,
    discovery,
    friends,
    invites,
    matrix,
    network,
    privacy,
    profile,
    relay,
    requests,
    search,
    sim,
)
from .commands.errors import handle_exit_errors
from .commands.options import profile_option
from .commands.prompts import is_interactive


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def print_completion_script(shell: str) -> None:
    """Print a script for Tab completion.

    \b
        eval "$(commonfinder completion bash)"    # in ~/.bashrc, and likewise for zsh
        commonfinder completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "commonfinder", "_COMMONFINDER_COMPLETE", f"{shell}_source")


SECTIONS: dict[str, list[click.Command]] = {
    "Start": [
        profile.create_profile,
        invites.create_invite,
        invites.accept_invite,
        invites.manage_invites,
        demo.run_demo_command,
    ],
    "Find people": [
        discovery.list_suggestions,
        search.search_people,
        search.manage_searches,
        search.reveal_match,
        discovery.list_mutual_friends,
        privacy.dismiss_person,
    ],
    "Requests": [
        requests.send_request,
        requests.list_requests,
        requests.accept_request,
        requests.decline_request,
    ],
    "Friends": [
        friends.list_friends,
        invites.add_friend,
        friends.set_nickname,
        friends.manage_trust,
        friends.remove_friend,
    ],
    "Privacy": [
        privacy.manage_consent,
        privacy.manage_attributes,
        privacy.set_private,
        privacy.block_person,
        privacy.unblock_person,
    ],
    "Network": [
        profile.show_status,
        network.sync_with_friends,
        network.serve_peer,
        network.manage_network,
        matrix.matrix_group,
        relay.serve_relay,
    ],
    "Your profile": [
        profile.manage_identity,
        profile.manage_passphrase,
        profile.write_backup,
        profile.restore_profile,
        profile.recover_profile,
        profile.export_data,
    ],
    "Research": [sim.sim_group],
    "Shell": [print_completion_script],
}


def _tune_interpreter() -> None:
    # Imports allocate many objects and few cycles. With the default threshold, garbage collection
    # takes a fifth of a command's time, and pauses the app for 200 ms.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are too small for threads.


class _MainGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{cmd.name:{width}}", cmd.get_short_help_str(70)) for cmd in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        with handle_exit_errors():
            return super().invoke(ctx)


@click.group(
    "commonfinder",
    cls=_MainGroup,
    commands=[command for section in SECTIONS.values() for command in section],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@profile_option()
@click.version_option(package_name="commonfinder")
@click.pass_context
def main(context: click.Context, profile: str | None) -> None:
    """People you may know, found through your friends without sharing friend lists.

    With no command it opens the app. A PERSON is a name, a unique first name, a nickname or the
    start of an id.
    """
    _tune_interpreter()
    if context.invoked_subcommand is not None:
        return
    if not (is_interactive() and sys.stdout.isatty()):
        raise click.UsageError("the app needs a terminal. Without one, give a command.")

    from .app import run
    from .client.source import ProfileSource

    run(ProfileSource(profile))
