"""What receipts and the history cost: the start of a run that has many of both, and a run with many inputs.

Also what the size of a file costs a run that appends to it.
"""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from history import FILL_HISTORY
from measure import Contender, Workload
from workloads import stagerun

START_TARGET = 0.05
APPEND_TARGET = 1.5


def spread_over_runs(side_file: Path) -> None:
    """Rewrites the receipts of one run as if each input had had a run of its own. Real runs would take hours."""
    version, *receipts, files, _ = side_file.read_text().splitlines()
    last = json.loads(files)["files"][0]["after"]
    lines = [version]
    before = None
    for number, receipt in enumerate(receipts, 1):
        after = last if number == len(receipts) else {"bytes": number, "hash": xxh3_128_hexdigest(receipt.encode())}
        lines += [receipt, json.dumps({"files": [{"before": before, "after": after}]}, separators=(",", ":"))]
        before = after
    body = "".join(f"{line}\n" for line in lines)
    side_file.write_text(f'{body}{{"checksum":"{xxh3_128_hexdigest(body.encode())}"}}\n')


def tonight(target: str) -> list[Contender]:
    """Appends one small file to a target that has had all the others, and then tries that again."""
    job = f"bench/jobs/append_{target}.toml"
    earlier = [shlex.join([*stagerun("", job).command, "--history=off"])]
    if target == "file":
        earlier.append(shlex.join([sys.executable, __file__, "out/.all.csv.receipts"]))
    fill = f"[ -d {target} ] || {{ {' && '.join(earlier)} && cp -Rp out {target}; }}"
    before = f"set -e; {FILL_HISTORY}; rm -r out; mkdir out; {fill}; cp -Rp {target}/. out"
    run = stagerun(f"a run on a {target} with 100,000 receipts and runs", job, "-p input=tonight.csv", START_TARGET)
    retry = ["sh", "-c", f"exec {shlex.join(run.command)} 2>/dev/null"]
    return [
        replace(run, before=before),
        Contender(f"its retry on the {target}", retry, START_TARGET, before=f"{before}; {shlex.join(run.command)}"),
    ]


def small_append(name: str) -> Workload:
    """Appends one small file to a large one, and to one with no rows. Runs make both, as a copy has a new stamp."""

    def after(first: str, title: str, target: float | None = None) -> Contender:
        job = "bench/jobs/append_file.toml"
        earlier = stagerun("", job, f"-p input={first} -p output=out/{name}")
        run = stagerun(title, job, f"-p input=tonight.csv -p output=out/{name}", target)
        return replace(run, before=shlex.join(earlier.command))

    large = after("large.csv", f"a small append to a large {name}", APPEND_TARGET)
    return Workload(f"append-{name}", "appends.awk", 10_000_000, [large], [after("empty.csv", "to an empty one")])


APPENDS = [small_append("all.csv"), small_append("all.csv.gz")]
START = Workload("receipts", "nights.awk", 100_000, [*tonight("file"), *tonight("table")])
MANY_INPUTS = Workload(
    "growth-inputs",
    "nights.awk bad=1",
    5_000,
    [
        stagerun(f"files to a {target}, a reject each", f"bench/jobs/append_{target}.toml")
        for target in ("file", "table")
    ],
)

if __name__ == "__main__":
    spread_over_runs(Path(sys.argv[1]))
