"""Detect a graph file's format and load it."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .attribute_files import parse_attribute_table
from .edge_lists import parse_edge_list
from .graph import Graph, GraphError
from .graph_formats import parse_gml, parse_graphml, parse_matlab, parse_matrix_market


def load_graph(
    path: str | os.PathLike[str],
    *,
    attributes: str | os.PathLike[str] | None = None,
    columns: str | Sequence[str] | None = None,
    directed: bool | None = None,
) -> Graph:
    """Read an edge list, or a MATLAB, Matrix Market, GML or GraphML file, optionally gzipped.

    `attributes` is the path of a table with a header and one row per user. `columns` lists an edge
    list's columns, as in "source,target,-,weight,time". If `directed`, a weight applies only from
    source to target. `columns` and `directed` are inferred from the file by default.
    """
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    with _annotate_errors(path) as file:
        graph = _parse_file(file, columns, directed).with_name(file.name)
        if not graph.user_count:
            raise GraphError("the file contains no users or links")
    if attributes is None:
        return graph
    with _annotate_errors(attributes) as file:
        table = parse_attribute_table(_decode_text(_read_bytes(file)), graph.labels)
        return graph.with_attributes(table)


@contextmanager
def _annotate_errors(path: str | os.PathLike[str]) -> Iterator[Path]:
    file = Path(os.path.expanduser(path))
    try:
        yield file
    except GraphError as error:
        raise GraphError(f"cannot read {file}: {error}") from error.__cause__


def _read_bytes(file: Path) -> bytes:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise GraphError(error.strerror or str(error)) from error
    if data.startswith(b"PK\x03\x04"):
        raise GraphError("the file is a zip archive or a workbook: extract it, or save it as CSV")
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise GraphError(f"the gzip data is corrupt or truncated ({error})") from error


def _parse_file(file: Path, columns: Sequence[str] | None, directed: bool | None) -> Graph:
    data = _read_bytes(file)
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".gexf", ".dot", ".net"):
        raise GraphError(f"{suffix} is not supported: use an edge list, .mat, .mtx, GML or GraphML")
    if suffix == ".mat" or data.startswith(b"MATLAB "):
        graph = parse_matlab(data, directed)
    elif suffix == ".mtx" or data.startswith(b"%%MatrixMarket"):
        graph = parse_matrix_market(_decode_text(data), directed)
    elif suffix in (".graphml", ".xml") or data.startswith(b"<?xml"):
        graph = parse_graphml(data, directed)
    elif suffix == ".gml":
        graph = parse_gml(_decode_text(data), directed)
    else:
        return parse_edge_list(_decode_text(data), columns, directed)
    if columns:
        raise GraphError("columns applies only to an edge list, and this file is not one")
    return graph


def _decode_text(data: bytes) -> str:
    import webencodings

    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GraphError(f"line {line} is not UTF-8 text: save the file as UTF-8") from error
    return text
