"""Makes the data, runs stagerun and its peers in turn, checks that their bytes agree, and prints the tables."""

import argparse
import os
from importlib.metadata import version
from pathlib import Path

from chart import draw
from loads import LOADS
from measure import Result, Settings, Workload, measure
from workloads import GROWTH, OTHERS, RACES, SHARDS, on_disk


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row("---", *["--:"] * (len(names) - 1))


def races(workloads: list[Workload], settings: Settings) -> list[Result]:
    heading("Workload", "Seconds", "Peers' seconds", "Share", "Target", "Peak MiB", "Peers' MiB")
    results = []
    for workload in workloads:
        for result in measure(workload, settings):
            own, peers, target = result.figures, result.peers, result.contender.target
            row(
                result.contender.name,
                f"{own.seconds:.2f}",
                ", ".join(f"{name} {peer.seconds:.2f}" for name, peer in peers.items()),
                f"{result.share:.2f}",
                f"{target:g}, {'met' if round(result.share, 2) <= target else 'missed'}" if target else "",
                f"{own.peak_mib:.0f}",
                ", ".join(f"{peer.peak_mib:,.0f}" for peer in peers.values()),
            )
            results.append(result)
    return results


def growth(workloads: list[Workload], settings: Settings) -> None:
    heading("Workload", "Size", "Seconds", "At ten times", "Growth", "Peak MiB", "At ten times")
    for workload in workloads:
        tenfold = Settings(10 * settings.scale, min(3, settings.rounds), settings.folder)
        for small, large in zip(measure(workload, settings), measure(workload, tenfold), strict=True):
            before, after = small.figures, large.figures
            times = [f"{figure:.2f}" for figure in (before.seconds, after.seconds)]
            peaks = [f"{figure:.0f}" for figure in (before.peak_mib, after.peak_mib)]
            size = f"{workload.size * settings.scale:,.0f}"
            row(small.contender.name, size, *times, f"{after.seconds / before.seconds:.1f}", *peaks)


def shards(workloads: list[Workload], settings: Settings) -> None:
    heading("Job", "CPU seconds: one run", "All shards", "Merge", "Merge's share", "Merge's seconds", "One run's")
    for workload in workloads:
        single, parts, merge = (result.figures for result in measure(workload, settings))
        share = merge.cpu_seconds / (parts.cpu_seconds + merge.cpu_seconds)
        figures = (single.cpu_seconds, parts.cpu_seconds, merge.cpu_seconds, share, merge.seconds, single.seconds)
        row(workload.ours[0].name, *(f"{figure:.2f}" for figure in figures))


def others(workloads: list[Workload], settings: Settings) -> None:
    heading("Workload", "Seconds", "Peak MiB")
    for workload in workloads:
        for result in measure(workload, settings):
            row(result.contender.name, f"{result.figures.seconds:.3f}", f"{result.figures.peak_mib:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="WORKLOAD", help="run those whose name starts with this")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each program")
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"), help="where the data goes; a RAM disk by default")
    parser.add_argument("--disk", type=Path, default=Path("target"), help="a folder on a real disk, for one row")
    parser.add_argument("--chart", type=Path, help="draw the first table in this SVG file")
    arguments = parser.parse_args()
    groups = [[*RACES, on_disk(arguments.disk.resolve())], LOADS, GROWTH, SHARDS, OTHERS]
    chosen = [[own for own in group if own.name.startswith(tuple(arguments.only or [""]))] for group in groups]
    if not any(chosen):
        parser.error(f"the workloads are {', '.join(own.name for group in groups for own in group)}")
    print(f"Polars {version('polars')}, DuckDB {version('duckdb')}, {os.cpu_count()} cores")
    settings = Settings(arguments.scale, arguments.rounds, arguments.dir)
    if chosen[0]:
        results = races(chosen[0], settings)
        if arguments.chart:
            arguments.chart.write_text(draw([result for result in results if result.contender.target]))
    for table, workloads in zip((races, growth, shards, others), chosen[1:], strict=True):
        if workloads:
            table(workloads, settings)


if __name__ == "__main__":
    main()
