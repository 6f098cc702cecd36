"""Makes a workload's data, times its commands in turn, and checks that they write the same bytes."""

import hashlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PROJECT = BENCH.parent


@dataclass(frozen=True)
class Contender:
    """A command that runs in the data's folder and writes into `out`."""

    name: str
    command: list[str]
    target: float | None = None
    """The share of the faster peer's time that this command should take at most, or without peers the seconds.

    For a merge, it is the share of the CPU of the shards and the merge.
    """
    before: str = ""
    after: str = ""
    """Shell commands that are not timed."""


@dataclass(frozen=True)
class Workload:
    name: str
    generator: str
    """The name of an awk program in `data` that makes `size` lines or files, followed by its variables."""
    size: int
    ours: list[Contender]
    peers: list[Contender] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)
    folder: Path | None = None
    prepare: list[str] = field(default_factory=list)
    """A command that turns the generator's files into those that are read."""


@dataclass(frozen=True)
class Settings:
    scale: float
    rounds: int
    folder: Path


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Result:
    contender: Contender
    figures: Figures
    peers: dict[str, Figures]
    input_bytes: int

    @property
    def megabytes_per_second(self) -> float:
        return self.input_bytes / 1e6 / self.figures.seconds

    @property
    def share(self) -> float:
        return self.figures.seconds / min(peer.seconds for peer in self.peers.values())


def make_data(generator: str, size: int, folder: Path) -> None:
    program, *variables = generator.split()
    flags = [word for variable in (f"size={size}", *variables) for word in ("-v", variable)]
    flags += [word for name in ("random.awk", program) for word in ("-f", str(BENCH / "data" / name))]
    subprocess.run([shutil.which("mawk") or "awk", *flags], cwd=folder, env={**os.environ, "LC_ALL": "C"}, check=True)


@contextmanager
def data_folder(workload: Workload, settings: Settings) -> Iterator[tuple[Path, int]]:
    """Gives a temporary folder with the workload's data, and the size of the files that the generator made."""
    with tempfile.TemporaryDirectory(prefix="stagerun-bench-", dir=workload.folder or settings.folder) as name:
        folder = Path(name)
        make_data(workload.generator, max(1, round(workload.size * settings.scale)), folder)
        input_bytes = sum(path.stat().st_size for path in folder.iterdir())
        if workload.prepare:
            subprocess.run(workload.prepare, cwd=folder, check=True)
        yield folder, input_bytes


def prepare(contender: Contender, folder: Path) -> None:
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    subprocess.run(contender.before, shell=True, cwd=folder, check=True)


def run_once(contender: Contender, folder: Path) -> Figures:
    prepare(contender, folder)
    started = time.perf_counter()
    process = subprocess.Popen(contender.command, cwd=folder, env={**os.environ, "TMPDIR": str(folder)})
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{contender.name} ended with {process.returncode}")
    return Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def digests(contender: Contender, folder: Path, compared: list[str]) -> list[str]:
    run_once(contender, folder)
    subprocess.run(contender.after, shell=True, cwd=folder, check=True)
    found = []
    for name in compared:
        with (folder / "out" / name).open("rb") as file:
            found.append(hashlib.file_digest(file, "sha256").hexdigest())
    return found


def measure(workload: Workload, settings: Settings) -> list[Result]:
    """Returns each contender's median time and highest peak memory.

    A first round is not timed. It warms the caches and compares the outputs.
    """
    contenders = workload.ours + workload.peers
    with data_folder(workload, settings) as (folder, input_bytes):
        expected = digests(contenders[0], folder, workload.compared)
        for contender in contenders[1:]:
            if digests(contender, folder, workload.compared) != expected:
                raise SystemExit(f"{contender.name} and {contenders[0].name} write different bytes")
        rounds = [[run_once(contender, folder) for contender in contenders] for _ in range(settings.rounds)]
    figures = {
        contender.name: Figures(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
            max(run.peak_mib for run in runs),
        )
        for contender, runs in zip(contenders, zip(*rounds, strict=True), strict=True)
    }
    peers = {peer.name: figures[peer.name] for peer in workload.peers}
    return [Result(contender, figures[contender.name], peers, input_bytes) for contender in workload.ours]
