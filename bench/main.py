"""Makes the data, runs stagerun and its peers in turn, checks that their bytes agree, and prints the tables."""

import argparse
import os
from importlib.metadata import version
from pathlib import Path

from chart import draw
from cores import CORES, TOTAL_TARGET, measure_spread
from history import LONG_HISTORY, TRACE, cost
from loads import LOADS
from measure import Result, Settings, Workload, measure
from queries import QUERIES
from receipts import APPENDS, MANY_INPUTS, START
from replays import REPLAYS
from review_page import REVIEW_PAGE, measure_page
from signals import SIGNALS, STOP_TARGET, measure_stops
from workloads import COMPARISONS, GROWTH, OTHERS, RATE_BASELINE, RATE_TARGET, RATES, SHARDS, on_disk


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*names: str) -> None:
    print()
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def verdict(figure: float, target: float | None) -> str:
    return f"{target:g}, {'met' if figure <= target else 'missed'}" if target else ""


def print_comparisons(workloads: list[Workload], settings: Settings) -> list[Result]:
    print_heading("Workload", "Seconds", "Peers' seconds", "Share", "Target", "Peak MiB", "Peers' MiB")
    results = []
    for workload in workloads:
        for result in measure(workload, settings):
            figures = result.figures
            peers = result.peers
            print_row(
                result.contender.name,
                f"{figures.seconds:.2f}",
                ", ".join(f"{name} {peer.seconds:.2f}" for name, peer in peers.items()),
                f"{result.share:.2f}",
                verdict(round(result.share, 2), result.contender.target),
                f"{figures.peak_mib:.0f}",
                ", ".join(f"{peer.peak_mib:,.0f}" for peer in peers.values()),
            )
            results.append(result)
    return results


def print_rates(workloads: list[Workload], settings: Settings) -> None:
    print_heading("Workload", "MB", "Seconds", "MB per second", "Share of the first", "Target", "Peak MiB")
    results = [result for workload in (RATE_BASELINE, *workloads) for result in measure(workload, settings)]
    for result in results:
        share = result.megabytes_per_second / results[0].megabytes_per_second
        verdict = f"at least {RATE_TARGET:g}, {'met' if round(share, 2) >= RATE_TARGET else 'missed'}"
        print_row(
            result.contender.name,
            f"{result.input_bytes / 1e6:,.0f}",
            f"{result.figures.seconds:.2f}",
            f"{result.megabytes_per_second:.0f}",
            f"{share:.2f}",
            "" if result is results[0] else verdict,
            f"{result.figures.peak_mib:.0f}",
        )


def print_growth(workloads: list[Workload], settings: Settings) -> None:
    print_heading("Workload", "Size", "Seconds", "At ten times", "Growth", "Peak MiB", "At ten times")
    for workload in workloads:
        tenfold = Settings(10 * settings.scale, min(3, settings.rounds), settings.folder)
        for small, large in zip(measure(workload, settings), measure(workload, tenfold), strict=True):
            before = small.figures
            after = large.figures
            times = [f"{figure:.2f}" for figure in (before.seconds, after.seconds)]
            peaks = [f"{figure:.0f}" for figure in (before.peak_mib, after.peak_mib)]
            size = f"{workload.size * settings.scale:,.0f}"
            print_row(small.contender.name, size, *times, f"{after.seconds / before.seconds:.1f}", *peaks)


def print_cores(workloads: list[Workload], settings: Settings) -> None:
    print_heading("Workload", "CPU seconds", "Busiest of 16 threads", "Its share", "Target", "CPU with 16", "Target")
    for workload in workloads:
        for contender, spread in measure_spread(workload, settings):
            share = round(spread.busiest / spread.default, 2)
            total = round(spread.total / spread.default, 2)
            shares = (f"{share:.2f}", verdict(share, contender.target), f"{total:.2f}", verdict(total, TOTAL_TARGET))
            print_row(contender.name, f"{spread.default:.2f}", spread.busiest_name, *shares)


def print_shards(workloads: list[Workload], settings: Settings) -> None:
    cpu_names = ("CPU seconds: one run", "All shards", "Merge")
    print_heading("Job", *cpu_names, "Merge's share", "Target", "Merge's seconds", "One run's")
    for workload in workloads:
        single, shards, merge = (result.figures for result in measure(workload, settings))
        share = merge.cpu_seconds / (shards.cpu_seconds + merge.cpu_seconds)
        print_row(
            workload.ours[0].name,
            *(f"{figures.cpu_seconds:.2f}" for figures in (single, shards, merge)),
            f"{share:.2f}",
            verdict(round(share, 2), workload.ours[-1].target),
            *(f"{figures.seconds:.2f}" for figures in (merge, single)),
        )


def print_others(workloads: list[Workload], settings: Settings) -> None:
    print_heading("Workload", "Seconds", "Target", "Peak MiB")
    for workload in workloads:
        for result in measure(workload, settings):
            figures = result.figures
            target = verdict(figures.seconds, result.contender.target)
            print_row(result.contender.name, f"{figures.seconds:.3f}", target, f"{figures.peak_mib:.0f}")


def print_stops(workloads: list[Workload], settings: Settings) -> None:
    print_heading("Workload", "Size", "Seconds from SIGTERM to the end", "Target")
    for workload in workloads:
        for name, seconds in measure_stops(workload, settings):
            print_row(name, f"{workload.size * settings.scale:,.0f}", f"{seconds:.2f}", verdict(seconds, STOP_TARGET))


def print_pages(workloads: list[Workload], settings: Settings) -> None:
    for workload in workloads:
        timings, peak_mib = measure_page(workload, settings)
        print_heading(f"The review page, which took {peak_mib:.0f} MiB under `--memory 32MiB`", "Seconds", "Target")
        for timing in timings:
            print_row(timing.name, f"{timing.seconds:.3f}", verdict(timing.seconds, timing.target))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="WORKLOAD", help="run those whose name starts with this")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each program")
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"), help="where the data goes; a RAM disk by default")
    parser.add_argument("--disk", type=Path, default=Path("target"), help="a folder on a real disk, for one row")
    parser.add_argument("--baseline", type=Path, help="another build of stagerun, for `cost` to compare with")
    parser.add_argument("--chart", type=Path, help="draw the first table in this SVG file")
    arguments = parser.parse_args()
    groups = [
        [*COMPARISONS, on_disk(arguments.disk.resolve())],
        [*LOADS, *QUERIES, *APPENDS, TRACE, *(cost(job, arguments.baseline) for job in ("orders_short", "orders"))],
        RATES,
        [*GROWTH, MANY_INPUTS, *REPLAYS],
        CORES,
        SHARDS,
        [*OTHERS, START, LONG_HISTORY],
        SIGNALS,
        [REVIEW_PAGE],
    ]
    prefixes = tuple(arguments.only or [""])
    chosen = [[workload for workload in group if workload.name.startswith(prefixes)] for group in groups]
    if not any(chosen):
        parser.error(f"the workloads are {', '.join(workload.name for group in groups for workload in group)}")
    print(f"Polars {version('polars')}, DuckDB {version('duckdb')}, {os.cpu_count()} cores")
    settings = Settings(arguments.scale, arguments.rounds, arguments.dir)
    if chosen[0]:
        results = print_comparisons(chosen[0], settings)
        if arguments.chart:
            arguments.chart.write_text(draw([result for result in results if result.contender.target]))
    printers = (
        print_comparisons,
        print_rates,
        print_growth,
        print_cores,
        print_shards,
        print_others,
        print_stops,
        print_pages,
    )
    for print_table, workloads in zip(printers, chosen[1:], strict=True):
        if workloads:
            print_table(workloads, settings)


if __name__ == "__main__":
    main()
