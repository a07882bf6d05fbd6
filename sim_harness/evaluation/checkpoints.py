"""Store completed repeats on disk. Each file name is a hash of the repeat's inputs."""

import hashlib
import inspect
import json
import marshal
from collections.abc import Iterable
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from ..experiments.definition import Experiment
from ..graphs.graph import Graph
from .results import RepeatResult


def _hash_parts(parts: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(len(part).to_bytes(8) + part)
    return hasher.hexdigest()


@cache
def get_code_version() -> str:
    """Return the release plus a hash of the source, which also covers unreleased edits."""
    parts = [metadata.version(library).encode() for library in ("numpy", "scipy")]
    for package in ("plugin", "sim_harness", "store", "transport"):
        (directory,) = import_module(f"commonfinder.{package}").__path__
        files = sorted(Path(directory).rglob("*.py"), key=Path.as_posix)
        parts += [file.read_bytes().replace(b"\r\n", b"\n") for file in files]
    try:
        release = metadata.version("commonfinder")
    except metadata.PackageNotFoundError:
        release = "source"
    return f"{release}+{_hash_parts(parts)[:12]}"


def _hash_graph(graph: Graph) -> str:
    table = graph.attribute_table
    strings = [graph.labels, [(name, column.values) for name, column in table.items()]]
    arrays = [graph.indptr, graph.indices, graph.trusts(), graph.times]
    contents = [b"" if array is None else array.tobytes() for array in arrays]
    codes = [column.codes.tobytes() for column in table.values()]
    return _hash_parts([json.dumps(strings).encode(), *contents, *codes])


def _read_source(experiment: Experiment) -> bytes:
    """`get_code_version` does not cover user-defined experiments, so their source is hashed too."""
    try:
        return Path(inspect.getfile(experiment.run)).read_bytes()
    except OSError, TypeError:
        return marshal.dumps(getattr(experiment.run, "__code__", repr(experiment.run)))


class CheckpointStore:
    def __init__(self, directory: Path, graph: Graph) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._context = [get_code_version().encode(), _hash_graph(graph).encode()]
        self._paths: dict[tuple[str, int], Path] = {}

    def _get_path(self, experiment: Experiment, seed: int) -> Path:
        if (key := (experiment.name, seed)) not in self._paths:
            parameters = repr((key, experiment.max_users)).encode()
            name = _hash_parts([*self._context, parameters, _read_source(experiment)])
            self._paths[key] = self._directory / f"{name[:32]}.json"
        return self._paths[key]

    def load(self, experiment: Experiment, seed: int) -> RepeatResult | None:
        """Return None if the checkpoint is missing or corrupt."""
        try:
            checksum, _, body = self._get_path(experiment, seed).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        return RepeatResult(*json.loads(body)) if checksum == _hash_parts([body]).encode() else None

    def save(self, experiment: Experiment, seed: int, repeat: RepeatResult) -> None:
        body = json.dumps(repeat).encode()
        self._get_path(experiment, seed).write_bytes(_hash_parts([body]).encode() + b"\n" + body)

    def discard(self) -> None:
        """Delete this run's checkpoints, so that a later run does not reuse their timings."""
        for path in self._paths.values():
            path.unlink(missing_ok=True)
