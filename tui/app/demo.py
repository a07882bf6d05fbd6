"""The demo app, which runs as one user of a simulated swarm."""

from commonfinder.plugin import open_asyncio
from commonfinder.sim_harness import Graph, TransportName

from ..formatting import format_count
from .base_app import BaseApp
from .demo_users import open_demo_swarm, prepare_demo_graph
from .screens.progress import ProgressScreen
from .session import Session


class DemoApp(BaseApp):
    def __init__(
        self, graph: Graph, user: str, transport: TransportName, return_delay: float = 10
    ) -> None:
        """Offline users return `return_delay` seconds after a request or a search awaits them."""
        super().__init__()
        self.return_delay = return_delay
        self._graph, self._user, self._demo = prepare_demo_graph(graph, user)
        self._transport: TransportName = transport
        self._progress = "Starting peers", 0, graph.user_count

    def _record_progress(self, stage: str, completed: int, total: int) -> None:
        """Store the latest progress for a timer to render. Called from the swarm's thread."""
        self._progress = stage, completed, total

    async def run_peer(self) -> None:
        graph = self._graph
        transport_label = "over libp2p on loopback" if self._transport == "libp2p" else "in memory"
        peers = format_count(graph.user_count, "peer")
        size = f"{peers} and {format_count(graph.link_count, 'friendship')}"
        await self.replace_screens(screen := ProgressScreen(f"Starting {size}, {transport_label}"))
        screen.set_interval(0.1, lambda: screen.update_progress(*self._progress))
        peer_context = open_demo_swarm(
            graph, self._user, self._transport, self._record_progress, lambda: self.return_delay
        )
        async with open_asyncio(peer_context) as client:
            await self.run_session(Session(self, client, self._demo))
