"""A progress bar on standard error, shown only in a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from commonfinder.sim_harness import ProgressCallback


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    console = Console(stderr=True)
    columns = BarColumn(), "{task.fields[count]}", TimeElapsedColumn(), "{task.description}"
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None, count="")
        # Add 0.5 to `total`, because rich stops the elapsed time of a completed task.
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total + 0.5, count=f"{done}/{total}"
        )
