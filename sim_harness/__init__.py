"""A real peer for each user of a graph, all in one process."""

from .accuracy import Accuracy
from .app_channel import AppChannel
from .faults import Faults
from .graphs.attributes import Attribute, AttributeTable
from .graphs.graph import Graph, GraphError
from .graphs.graph_files import load_graph
from .graphs.karate import karate_club
from .graphs.sampling import sample_connected
from .graphs.synthetic import generate_graph
from .networks import TransportName
from .recording import Received
from .schedules import Schedule, generate_schedule
from .swarm import ProgressCallback, Swarm, open_swarm
from .swarm_accuracy import estimate_accuracy, top_ratio

__all__ = [
    "Accuracy",
    "AppChannel",
    "Attribute",
    "AttributeTable",
    "Faults",
    "Graph",
    "GraphError",
    "ProgressCallback",
    "Received",
    "Schedule",
    "Swarm",
    "TransportName",
    "estimate_accuracy",
    "generate_graph",
    "generate_schedule",
    "karate_club",
    "load_graph",
    "open_swarm",
    "sample_connected",
    "top_ratio",
]
