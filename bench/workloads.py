"""What is measured on files: the data, the jobs, and the peers that do the same work."""

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from measure import BENCH, PROJECT, Contender, Workload

BINARY = os.environ.get("BENCH_BINARY", str(PROJECT / "target/release/stagerun"))


def stagerun(name: str, job: str, flags: str = "", target: float | None = None) -> Contender:
    return Contender(name, [BINARY, "run", "--quiet", str(PROJECT / job), *shlex.split(flags)], target)


def orders(name: str, job: str = "orders_short", target: float | None = None) -> Contender:
    return stagerun(name, f"stages/{job}.toml", "-p input_dir=. -p lookup_dir=.", target)


def both_orders_jobs(suffix: str) -> list[Contender]:
    return [orders(f"{job}.toml{suffix}", job) for job in ("orders_short", "orders")]


def keyed(task: str, name: str = "", flags: str = "", target: float | None = None) -> Contender:
    return stagerun(name or task, f"bench/jobs/{task}.toml", flags, target)


def peers(task: str) -> list[Contender]:
    return [
        Contender(name, [sys.executable, str(BENCH / f"peers/with_{name.lower()}.py"), task])
        for name in ("Polars", "DuckDB")
    ]


ORDER_FILES = ["orders.csv", "orders.rej"]
KEYED_TASKS = {"sort": 0.6, "dedupe": 1.0, "aggregate": 0.6}
SNAPSHOT_TASKS = ["join", "change_capture"]
WINDOW = keyed("window", "a total over each order", target=0.4)

POSTINGS = keyed("postings", "packed EBCDIC", shlex.quote(f"-pcopybook={BENCH}/jobs/postings.cpy"), 0.33)
COMPILE_POSTINGS = ["cobc", "-x", "-O2", "-I", str(BENCH / "jobs"), "-o", "postings", str(BENCH / "peers/postings.cob")]

# Parquet files are compared by their values, and the one that is read is DuckDB's.
DUCKDB = shlex.join([sys.executable, str(BENCH / "peers/with_duckdb.py")])
TO_PARQUET = [
    replace(contender, after=f"{DUCKDB} read_back")
    for contender in (keyed("to_parquet", "CSV to Parquet", target=1), *peers("to_parquet"))
]
FROM_PARQUET = [
    replace(contender, before=f"[ -e sales.parquet ] || {{ {DUCKDB} to_parquet && mv out/sales.parquet .; }}")
    for contender in (keyed("from_parquet", "Parquet to CSV", target=1), *peers("from_parquet"))
]

COMPARISONS = [
    Workload(
        "orders",
        "orders.awk",
        20_000_000,
        [orders("orders_short.toml", target=0.2), orders("orders.toml", "orders", 0.25)],
        peers("orders"),
        ORDER_FILES,
    ),
    Workload(
        "quoted",
        "orders.awk quoted=1",
        20_000_000,
        [orders(f"{job}.toml, quoted", job, 0.5) for job in ("orders_short", "orders")],
        peers("quoted"),
        ORDER_FILES,
    ),
    Workload(
        "sales",
        "sales.awk",
        10_000_000,
        [keyed("sales", "typed rows", target=0.35)],
        peers("sales"),
        ["sales.csv", "rejects.csv"],
    ),
    Workload(
        "lookup",
        "accounts.awk",
        10_000_000,
        [keyed("lookup", flags="--memory 1GiB", target=0.6), keyed("lookup", "lookup, spilling")],
        peers("lookup"),
        ["result.csv"],
    ),
    *(
        Workload(task, "keyed.awk", 16_000_000, [keyed(task, target=target)], peers(task), ["result.csv"])
        for task, target in KEYED_TASKS.items()
    ),
    *(
        Workload(task, "snapshots.awk", 10_000_000, [keyed(task, target=1)], peers(task), ["result.csv"])
        for task in SNAPSHOT_TASKS
    ),
    Workload(
        "nacha", "payroll.awk", 10_000_000, [keyed("payroll", "NACHA", target=0.33)], peers("payroll"), ["result.csv"]
    ),
    Workload("window", "orders.awk", 20_000_000, [WINDOW], peers("window"), ["result.csv"]),
    Workload(
        "xlsx",
        "sales.awk",
        1_000_000,
        [keyed("sheet", "a sheet", target=1)],
        peers("sheet")[:1],
        ["result.csv"],
        prepare=[sys.executable, str(BENCH / "data/workbook.py")],
    ),
    Workload(
        "mainframe",
        "postings.awk",
        10_000_000,
        [POSTINGS],
        [Contender("GnuCOBOL", ["./postings"], before=shlex.join(COMPILE_POSTINGS))],
        ["postings.csv"],
    ),
    Workload("parquet-out", "sales.awk", 10_000_000, TO_PARQUET[:1], TO_PARQUET[1:], ["result.csv"]),
    Workload("parquet-in", "sales.awk", 10_000_000, FROM_PARQUET[:1], FROM_PARQUET[1:], ["result.csv"]),
]


def on_disk(folder: Path) -> Workload:
    """Runs the orders job on a real disk, where stagerun syncs what it writes and the peers do not."""
    return replace(COMPARISONS[0], name="disk", ours=[orders("orders_short.toml, on a disk")], folder=folder)


# So many claims make an 835 of 200 MB.
CLAIMS = 570_000
REMITTANCES = [
    keyed("remittance", "835, service lines"),
    stagerun("835, balanced and acknowledged", "stages/x12_835.toml", "-p input=remittance.edi"),
]

# Each of these should read at least a share of the bytes per second of the baseline.
RATES = [Workload("835", "remittance.awk", CLAIMS, REMITTANCES)]
RATE_BASELINE = Workload("baseline", "orders.awk", 20_000_000, [orders("orders.toml", "orders")])
RATE_TARGET = 0.5

GROWTH = [
    Workload("growth-orders", "orders.awk", 20_000_000, both_orders_jobs("")),
    Workload("growth-rejected", "orders.awk first_part=100000", 2_000_000, both_orders_jobs(", all rejected")),
    Workload("growth-one-order", "orders.awk each=1e9", 1_000_000, both_orders_jobs(", one order")),
    Workload("growth-headers", "orders.awk each=0", 2_000_000, both_orders_jobs(", headers only")),
    Workload("growth-sales", "sales.awk", 2_000_000, [keyed("sales", "typed rows")]),
    Workload("growth-keyed", "keyed.awk", 8_000_000, [keyed(task) for task in KEYED_TASKS]),
    Workload("growth-snapshots", "snapshots.awk", 4_000_000, [keyed(task) for task in SNAPSHOT_TASKS]),
    Workload("growth-window", "orders.awk", 10_000_000, [WINDOW]),
    Workload("growth-trailer", "totalled.awk", 10_000_000, [keyed("totalled", "all under one trailer")]),
    Workload("growth-mainframe", "postings.awk", 2_000_000, [POSTINGS]),
    Workload("growth-parquet", "sales.awk", 2_000_000, [TO_PARQUET[0], FROM_PARQUET[0]]),
    Workload("growth-835", "remittance.awk", CLAIMS, REMITTANCES),
    Workload(
        "growth-files-in", "days.awk", 1_000, [stagerun("files in", "stages/merge_by_day.toml", "-p input_dir=.")]
    ),
    Workload(
        "growth-files-out",
        "tables.awk",
        1_000,
        [stagerun("files out", "stages/split_by_header.toml", "-p input=tables.csv")],
    ),
]

SHARD_COUNT = 8
# The share of the CPU that a merge may take if it publishes parts.
MERGE_TARGET = 0.05


def sharded(single: Contender, generator: str, size: int, compared: list[str], in_parts: bool = False) -> Workload:
    """Times a single run, then all its shards in turn, and then their merge.

    With `in_parts`, the first of the compared files is published in parts, which are joined to compare them.
    """
    arguments = [*single.command[2:], "--work-dir=work", *(["--parts"] if in_parts else [])]
    run_shard = f"{shlex.join([BINARY, 'run', *arguments])} --shard $k/{SHARD_COUNT}"
    shards = f"for k in $(seq {SHARD_COUNT}); do {run_shard}; done"
    merge = [BINARY, "merge", *arguments]
    whole = Path("out", compared[0])
    join = f"awk 'NR == 1 || FNR > 1' {whole.with_suffix('.part-*.csv')} >{whole}" if in_parts else "true"
    steps = [
        Contender("shards", ["sh", "-ec", shards], before="rm -rf work", after=f"{shlex.join(merge)} && {join}"),
        Contender("merge", merge, MERGE_TARGET if in_parts else None, after=join),
    ]
    if in_parts:
        single = replace(single, name=f"{single.name}, in parts")
    return Workload(f"shards-{single.name}", generator, size, [single, *steps], compared=compared)


SHARDS = [
    *(
        sharded(job, "orders.awk", 20_000_000, [*ORDER_FILES, "orders.rej.reasons.csv"], in_parts)
        for job in both_orders_jobs("")
        for in_parts in (False, True)
    ),
    *(sharded(keyed(task), "keyed.awk", 16_000_000, ["result.csv"]) for task in ("sort", "aggregate")),
]

SAMPLE = shlex.join(f"-p{name}_dir={PROJECT}/sample_data/orders" for name in ("input", "lookup"))

OTHERS = [
    Workload("copy", "orders.awk", 20_000_000, [Contender("copying the orders file", ["cp", "orders.txt", "out"])]),
    Workload("sample", "orders.awk", 1, [stagerun("the sample job", "stages/orders.toml", SAMPLE)]),
]
