"""Makes the data, runs stagerun and its peers in turn, checks that their bytes agree, and prints a table."""

import argparse
import os
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from measure import race
from workloads import BENCH, WORKLOADS, Workload


def make_data(workload: Workload, size: int, folder: Path) -> None:
    programs = [word for name in ("random.awk", workload.generator) for word in ("-f", str(BENCH / "data" / name))]
    subprocess.run(["awk", "-v", f"size={size}", *programs], cwd=folder, check=True)


def report(workload: Workload, scale: float, rounds: int, parent: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="stagerun-bench-", dir=parent) as name:
        make_data(workload, max(1, round(workload.size * scale)), Path(name))
        figures = race(workload.ours + workload.peers, Path(name), workload.compared, rounds)
    fastest = min((figures[peer.name].seconds for peer in workload.peers), default=None)
    for contender, own in figures.items():
        share = f"{own.seconds / fastest:.2f}" if fastest else ""
        print(f"| {workload.name} | {contender} | {own.seconds:.2f} | {share} | {own.peak_mib:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="WORKLOAD", help="run those whose name starts with this")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each program")
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"), help="where the data goes; a RAM disk by default")
    arguments = parser.parse_args()
    chosen = [workload for workload in WORKLOADS if workload.name.startswith(tuple(arguments.only or [""]))]
    if not chosen:
        parser.error(f"the workloads are {', '.join(workload.name for workload in WORKLOADS)}")
    print(f"Polars {version('polars')}, DuckDB {version('duckdb')}, {os.cpu_count()} cores\n")
    print("| Workload | Program | Seconds | Share of the faster peer | Peak MiB |\n|---|---|--:|--:|--:|")
    for workload in chosen:
        report(workload, arguments.scale, arguments.rounds, arguments.dir)


if __name__ == "__main__":
    main()
