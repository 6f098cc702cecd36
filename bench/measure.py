"""Times commands in turn, and checks that they write the same bytes."""

import hashlib
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Contender:
    """A command that runs in the data's folder and writes into `out`."""

    name: str
    command: list[str]


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_mib: float


def run_once(contender: Contender, folder: Path) -> Figures:
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    started = time.perf_counter()
    process = subprocess.Popen(contender.command, cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{contender.name} ended with {process.returncode}")
    return Figures(seconds, usage.ru_maxrss / 1024)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def race(contenders: list[Contender], folder: Path, compared: list[str], rounds: int) -> dict[str, Figures]:
    """Each one's median time and highest peak. A first round, not timed, warms caches and compares the outputs."""
    expected: list[str] | None = None
    for contender in contenders:
        run_once(contender, folder)
        found = [digest(folder / "out" / name) for name in compared]
        expected = expected or found
        if found != expected:
            raise SystemExit(f"{contender.name} and {contenders[0].name} write different bytes")
    runs = [[run_once(contender, folder) for contender in contenders] for _ in range(rounds)]
    return {
        contender.name: Figures(statistics.median(run.seconds for run in own), max(run.peak_mib for run in own))
        for contender, own in zip(contenders, zip(*runs, strict=True), strict=True)
    }
