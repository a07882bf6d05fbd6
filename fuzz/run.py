"""Run fuzz targets under atheris: `run.py [--seconds N] [TARGET]...`, by default all of them.

Corpora and failing inputs are kept in build/fuzz. `--replay FILE` runs one input again.
"""

import argparse
import multiprocessing
import sys
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["commonfinder"], exclude=["commonfinder.sim_harness"]):
    from targets import TARGETS

_OUTPUT_DIRECTORY = Path(__file__).parents[1] / "build" / "fuzz"
_MAX_INPUT_BYTES = 4096


def _fuzz_target(name: str, seconds: int) -> None:
    corpus = _OUTPUT_DIRECTORY / name
    corpus.mkdir(parents=True, exist_ok=True)
    # libFuzzer lengthens its inputs slowly, and a short input makes few choices.
    for seed in range(8):
        (corpus / f"seed-{seed}").write_bytes(Random(seed).randbytes(_MAX_INPUT_BYTES >> seed))
    options = f"-max_total_time={seconds}", f"-max_len={_MAX_INPUT_BYTES}", "-timeout=60"
    atheris.Setup([name, *options, f"-artifact_prefix={corpus}-", str(corpus)], TARGETS[name])
    atheris.Fuzz()


def _fuzz_in_subprocess(name: str, seconds: int) -> bool:
    # libFuzzer exits its process. A forked child inherits the instrumented code.
    process = multiprocessing.get_context("fork").Process(target=_fuzz_target, args=(name, seconds))
    process.start()
    process.join()
    return process.exitcode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--replay", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    names = arguments.targets or [*TARGETS]
    if unknown := set(names) - set(TARGETS):
        parser.error(f"unknown target: {', '.join(sorted(unknown))}")
    if arguments.replay:
        for name in names:
            TARGETS[name](arguments.replay.read_bytes())
        return 0
    failed = [name for name in names if not _fuzz_in_subprocess(name, arguments.seconds)]
    print(f"Defects found by: {', '.join(failed)}" if failed else "No defect found")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
