"""The terminal app. Imports are deferred because only the demo depends on `sim_harness`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from commonfinder.sim_harness import Graph, TransportName

    from ..client.source import ProfileSource
    from .base_app import BaseApp


def run(source: ProfileSource) -> None:
    from .profile import ProfileApp

    _run_until_exit(ProfileApp(source))


def run_demo(graph: Graph, user: str, transport: TransportName) -> None:
    from .demo import DemoApp

    _run_until_exit(DemoApp(graph, user, transport))


def _run_until_exit(app: BaseApp) -> None:
    app.run()
    if app.return_code:
        raise SystemExit(app.return_code)
