"""Generate projects, run us and the peers on them in turn, check that the results agree, and print a table."""

import argparse
import compileall
import random
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import transform_assets
from benchmarks.cases import CASES, Case
from benchmarks.sides import Side, Timing, programs_of


def measure(case: Case, sides: list[Side], runs: int, seeds: random.Random) -> list[Timing]:
    """Each side's medians."""
    timings: list[list[Timing]] = [[] for _ in sides]
    for _ in range(runs):
        files = case.files(random.Random(seeds.random()))
        for side, own in zip(sides, timings, strict=True):
            side.set_up(files, case.postgres)
            case.prepare(side)
            first = [case.peer_needs] if case.peer_needs and side.tool != "ta" else []
            parts = [side.run(command) for command in (*first, case.command)]
            own.append(Timing(sum(part.seconds for part in parts), max(part.megabytes for part in parts)))
        ours, *theirs = (case.outcome(side) for side in sides)
        if not ours or any(other != ours for other in theirs):
            raise SystemExit(f"The results of '{case.key}' differ from {case.peer}'s.")
    return [Timing(*map(median, zip(*own, strict=True))) for own in timings]


def row(case: Case, ours: Timing, peer: Timing | None = None) -> str:
    cells = [case.title, f"{ours.seconds:.2f} s", f"{ours.megabytes:.0f} MB"]
    if peer and case.target:
        ratio = peer.seconds / ours.seconds
        verdict = f"{case.target:g}x, {'met' if ratio >= case.target else 'missed'}"
        cells += [f"{case.peer} {peer.seconds:.1f} s", f"{peer.megabytes:.0f} MB", f"{ratio:.1f}x", verdict]
    return f"| {' | '.join(cells + [''] * (7 - len(cells)))} |"


def lacking(case: Case, dsn: str) -> str | None:
    if (case.postgres or case.postgres_history) and not dsn:
        return "--postgres"
    return "dagster-postgres" if case.postgres_history and not find_spec("dagster_postgres") else None


def main() -> None:
    keys = [case.key for case in CASES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(keys)}; all by default")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="a fresh one by default")
    parser.add_argument("--postgres", default="", metavar="DSN", help="a server on which databases may be created")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="where the peers are installed")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(keys):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(transform_assets.__file__).parent, quiet=1)
    print(f"Medians of {options.runs} runs, seed {options.seed}.\n")
    print("| work | ta | memory | peer | memory | ratio | target |\n|---|---|---|---|---|---|---|", flush=True)
    for case in (case for case in CASES if case.key in (options.cases or keys)):
        if missing := lacking(case, options.postgres):
            print(f"| {case.title} | needs {missing} | | | | | |")
            continue
        tools = ["ta", case.peer] if case.peer and not options.alone else ["ta"]
        with tempfile.TemporaryDirectory(prefix="ta-benchmark-") as scratch:
            peers = options.peers.resolve()
            sides = [Side(tool, programs_of(tool, peers), Path(scratch, tool), options.postgres) for tool in tools]
            print(row(case, *measure(case, sides, options.runs, random.Random(options.seed))), flush=True)


main()
