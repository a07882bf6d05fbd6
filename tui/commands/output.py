"""Printing. Data goes to standard output, and hints to standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence

import click

from commonfinder.text import plain


def print_stdout(line: str) -> None:
    click.echo(plain(line))


def print_stderr(line: str) -> None:
    click.secho(plain(line), err=True, dim=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_result(as_json: bool, data: object, line: str) -> None:
    if as_json:
        print_json(data)
    else:
        print_stdout(line)


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, never wrapped or truncated, so that each row is one line."""
    from rich.cells import cell_len

    lines = [
        [plain(str(cell)) for cell in row] for row in ([headings] if headings else []) + [*rows]
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        )
        click.secho("  ".join(cells).rstrip(), bold=bool(headings and not index) or None)


def print_fields(fields: Mapping[str, str | list[str]]) -> None:
    """Print each label beside its value, with one row for each item of a list."""
    rows = []
    for label, value in fields.items():
        items = [value] if isinstance(value, str) else value or ["none"]
        rows += [("" if index else label, item) for index, item in enumerate(items)]
    print_table(None, rows)


def format_mailbox(mailbox: Mapping[str, str | None]) -> str:
    """Format an item of `CommandContext.describe_mailboxes`."""
    error = mailbox["error"]
    state = "not checked" if error is None else f"failed: {error}" if error else "working"
    return f"{mailbox['address']} ({state})"


def format_yes_no(value: bool) -> str:
    return "yes" if value else "no"
