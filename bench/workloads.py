"""What is measured: the data, the jobs, and the peers that do the same work."""

import sys
from dataclasses import dataclass
from pathlib import Path

from measure import Contender

BENCH = Path(__file__).resolve().parent
PROJECT = BENCH.parent


@dataclass(frozen=True)
class Workload:
    name: str
    generator: str
    """An awk program in `data`, which makes `size` lines or files."""
    size: int
    ours: list[Contender]
    peers: list[Contender]
    compared: list[str]


def stagerun(job: str, *parameters: str) -> Contender:
    flags = [word for parameter in parameters for word in ("-p", parameter)]
    binary = str(PROJECT / "target/release/stagerun")
    return Contender(Path(job).name, [binary, "run", "--quiet", str(PROJECT / job), *flags])


def peers(task: str) -> list[Contender]:
    return [
        Contender(name, [sys.executable, str(BENCH / f"peers/with_{name.lower()}.py"), task])
        for name in ("Polars", "DuckDB")
    ]


ORDERS = [stagerun(f"stages/{job}.toml", "input_dir=.", "lookup_dir=.") for job in ("orders_short", "orders")]

MERGE = stagerun("stages/merge_by_day.toml", "input_dir=.")
SPLIT = stagerun("stages/split_by_header.toml", "input=tables.csv")

WORKLOADS = [
    Workload("orders", "orders.awk", 20_000_000, ORDERS, peers("orders"), ["orders.csv", "orders.rej"]),
    Workload("sales", "sales.awk", 10_000_000, [stagerun("bench/jobs/sales.toml")], peers("sales"), ["sales.csv", "rejects.csv"]),
    *(Workload(f"files in: {size:,}", "days.awk", size, [MERGE], [], []) for size in (1_000, 10_000)),
    *(Workload(f"files out: {size:,}", "tables.awk", size, [SPLIT], [], []) for size in (1_000, 10_000)),
]
