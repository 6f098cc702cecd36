"""Shows on any machine how far a job can spread over many cores, by the CPU time of its busiest thread."""

import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from measure import Contender, Settings, Workload, data_folder, prepare, run_once
from workloads import COMPARISONS, keyed

THREADS = 16
TOTAL_TARGET = 1.25
POLL_SECONDS = 0.004
# The rows of keyed.awk, as 64 files that each have the header row.
GZIP_FOLDER = """
mkdir in && tail -n +2 keyed.csv > rows && split -n l/64 rows in/ && rm rows
for file in in/*; do { head -1 keyed.csv; cat $file; } | gzip -1 > $file.csv.gz; rm $file; done
"""


@dataclass(frozen=True)
class Spread:
    """The least CPU seconds of any round."""

    default: float
    total: float
    busiest: float
    busiest_name: str


def spread_of(workload: Workload) -> Workload:
    """Keeps the workload's jobs that have a target, and gives them the target for the busiest thread."""
    ours = [
        replace(job, target=0.08 if job.name == "orders_short.toml" else 0.12) for job in workload.ours if job.target
    ]
    return replace(workload, name=f"cores-{workload.name}", ours=ours, peers=[])


SPREAD_WORKLOADS = [
    "orders",
    "sales",
    "lookup",
    "sort",
    "dedupe",
    "aggregate",
    "nacha",
    "join",
    "change_capture",
    "window",
]
CORES = [
    *(spread_of(workload) for workload in COMPARISONS if workload.name in SPREAD_WORKLOADS),
    Workload(
        "cores-gzip",
        "keyed.awk",
        16_000_000,
        [keyed("gzip_folder", "64 .gz files to one", target=0.12)],
        prepare=["sh", "-ec", GZIP_FOLDER],
    ),
]


def run_threads(contender: Contender, folder: Path) -> tuple[float, float, str]:
    """Returns the CPU seconds of a run with many threads, and those of its busiest thread with that thread's name.

    Linux forgets a thread's time when the thread ends, so the times are polled.
    """
    prepare(contender, folder)
    command = [*contender.command, f"--threads={THREADS}"]
    process = subprocess.Popen(command, cwd=folder, env={**os.environ, "TMPDIR": str(folder)})
    busiest = (0.0, "")
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError):
            for task in Path(f"/proc/{process.pid}/task").iterdir():
                seconds = int((task / "schedstat").read_text().split()[0]) / 1e9
                if seconds > busiest[0]:
                    busiest = (seconds, (task / "comm").read_text().strip())
        time.sleep(POLL_SECONDS)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{contender.name} ended with {process.returncode}")
    return (usage.ru_utime + usage.ru_stime, *busiest)


def measure_spread(workload: Workload, settings: Settings) -> list[tuple[Contender, Spread]]:
    spreads = []
    with data_folder(workload, settings) as (folder, _):
        for contender in workload.ours:
            rounds = [(run_once(contender, folder), run_threads(contender, folder)) for _ in range(settings.rounds)]
            default = min(figures.cpu_seconds for figures, _ in rounds)
            total = min(threads[0] for _, threads in rounds)
            spreads.append((contender, Spread(default, total, *min(threads[1:] for _, threads in rounds))))
    return spreads
