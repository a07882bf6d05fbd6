"""Parse the graph formats that SciPy and NetworkX support."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import link_columns
from .attributes import Attribute
from .graph import Graph, GraphError
from .link_columns import are_unix_times, parse_column

_FACEBOOK100_ATTRIBUTES = ("status", "gender", "major", "minor", "dorm", "year", "school")
_LAYOUT_ATTRIBUTES = ("x", "y", "z", "size", "r", "g", "b")


def parse_matlab(data: bytes, directed: bool | None) -> Graph:
    from scipy.io import loadmat, whosmat

    if data.startswith(b"MATLAB 7.3"):
        raise GraphError("MATLAB 7.3 files are not supported: save it with -v7")
    file: Any = io.BytesIO(data)  # SciPy accepts file objects, but its stubs allow only paths.
    with _translate_errors("MATLAB data"):
        shapes = {name: shape for name, shape, _ in whosmat(file)}
        if "A" not in shapes:
            raise GraphError(f"the file has no adjacency matrix named A, only {list(shapes)}")
        user_count = shapes.pop("A")[0]
        vectors = [
            name for name, shape in shapes.items() if shape in ((user_count, 1), (1, user_count))
        ]
        variables = loadmat(file, variable_names=["A", "local_info", *vectors], spmatrix=False)
        attributes = {
            name: Attribute.from_texts(map(_format_scalar, variables[name].ravel()))
            for name in vectors
            if isinstance(variables[name], np.ndarray) and name != "local_info"
        }
        if "local_info" in variables:
            columns = variables["local_info"].T
            default_names = [f"local_info_{n + 1}" for n in range(len(columns))]
            names = _FACEBOOK100_ATTRIBUTES if len(columns) == 7 else default_names
            attributes.update(zip(names, map(Attribute.from_numbers, columns), strict=True))
        return _convert_matrix(variables["A"], 0, directed).with_attributes(attributes)


def parse_matrix_market(text: str, directed: bool | None) -> Graph:
    from scipy.io import mmread

    with _translate_errors("Matrix Market"):
        return _convert_matrix(mmread(io.BytesIO(text.encode()), spmatrix=False), 1, directed)


def parse_gml(text: str, directed: bool | None) -> Graph:
    import networkx

    # NetworkX rejects duplicate links unless `multigraph` is set, and parses NAN but not NaN.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    text = re.sub(r"(?m)^(\s*\w+\s+)NaN\s*$", r"\1NAN", text)
    with _translate_errors("GML"):
        graph = networkx.parse_gml(text, label="id")
    # GML ids are serial numbers, so labels are preferred if all are present and distinct.
    labels = {node: str(data["label"]) for node, data in graph.nodes.items() if "label" in data}
    if len(set(labels.values())) == len(graph):
        for data in graph.nodes.values():
            del data["label"]
    else:
        labels = {node: str(node) for node in graph}
    return _convert_networkx(graph, labels, directed)


def parse_graphml(data: bytes, directed: bool | None) -> Graph:
    import networkx

    with _translate_errors("GraphML"):
        graph = networkx.read_graphml(io.BytesIO(data))
    return _convert_networkx(graph, {node: node for node in graph}, directed)


@contextmanager
def _translate_errors(format_name: str) -> Iterator[None]:
    # For a corrupt file, these libraries raise many types, from IndexError to zlib.error.
    try:
        yield
    except GraphError:
        raise
    except Exception as error:
        raise GraphError(f"the file is not valid {format_name} ({error})") from error


def _convert_matrix(matrix: Any, first_label: int, directed: bool | None) -> Graph:
    from scipy.sparse import coo_array

    row_count, column_count = matrix.shape
    if row_count != column_count:
        raise GraphError(f"the matrix is {row_count} by {column_count}; expected a square matrix")
    entries = coo_array(matrix)
    entries.eliminate_zeros()
    sources, targets, values = entries.row, entries.col, entries.data
    is_unweighted = np.iscomplexobj(values) or bool((values == 1).all())
    are_times = not is_unweighted and are_unix_times(values)
    is_triangular = (sources <= targets).all() or (sources >= targets).all()
    return Graph(
        map(str, range(first_label, first_label + row_count)),
        sources,
        targets,
        weights=None if is_unweighted or are_times else values,
        times=values if are_times else None,
        directed=not is_triangular if directed is None else directed,
    )


def _convert_networkx(graph: Any, labels: Mapping[Any, str], directed: bool | None) -> Graph:
    user_indices = {node: user for user, node in enumerate(labels)}
    nodes = [graph.graph.get("node_default", {}) | graph.nodes[node] for node in labels]
    links = list(graph.edges(data=True))
    link_data = [graph.graph.get("edge_default", {}) | data for _, _, data in links]

    def format_link(link: int) -> str:
        return f"the link from {labels[links[link][0]]!r} to {labels[links[link][1]]!r}"

    # Gephi adds a weight of 1 to every link, so other attribute names take precedence.
    names = sorted(_collect_keys(link_data), key=lambda name: name in ("weight", "value"))
    roles = link_columns.infer_roles_from_names(["weight" if n == "value" else n for n in names])
    columns = {
        c: parse_column([_format_scalar(data.get(names[c])) for data in link_data], format_link)
        for c in roles
    }
    weights, times = link_columns.select_weights_and_times(columns, roles, strict=False)
    attributes = {
        name: Attribute.from_texts(_format_scalar(data.get(name)) for data in nodes)
        for name in _drop_layout_attributes(_collect_keys(nodes))
    }
    return Graph(
        labels.values(),
        [user_indices[source] for source, _, _ in links],
        [user_indices[target] for _, target, _ in links],
        weights=weights,
        times=times,
        directed=graph.is_directed() if directed is None else directed,
        attributes={name: attribute for name, attribute in attributes.items() if attribute.values},
    )


def _collect_keys(records: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def _drop_layout_attributes(names: list[str]) -> list[str]:
    """Gephi stores each node's position, size and colour among its attributes."""
    has_layout = {"x", "y"} <= set(names) and not {"r", "size"}.isdisjoint(names)
    return [name for name in names if not (has_layout and name in _LAYOUT_ATTRIBUTES)]


def _format_scalar(value: object) -> str:
    """Return "" for NaN and for a non-scalar value, such as a GML graphics block."""
    if isinstance(value, np.ndarray) and value.size == 1:  # A MATLAB cell.
        value = value.item()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value).strip() if isinstance(value, str | int | np.integer) else ""
