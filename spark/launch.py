"""Runs a stagerun job as shards on a Spark cluster, and merges them on the driver.

    spark-submit launch.py JOB [--shards N] [--parts] --work-dir DIR [--params FILE]... [any flags of `stagerun run`]

Spark carries the binary, the job and shard numbers, and never a record. The inputs, the work folder and the current
folder must be at the same paths on every machine.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark import SparkContext, SparkFiles

FAILURE_PREFIX = "a shard of stagerun failed: "
# The cluster counts as complete when no executor has joined for this long.
SETTLING_SECONDS = 5
# A cluster that grows with no stated limit gets this many shards, as many as Spark SQL has partitions by default.
ELASTIC_SHARDS = 200


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("job", type=Path, help="the job file")
    parser.add_argument("--shards", type=int, help="how many [default: one for each core of the cluster]")
    parser.add_argument("--work-dir", type=Path, required=True, help="a shared folder for the shards' results")
    parser.add_argument("--parts", action="store_true", help="publish each shard's rows as a numbered part file")
    parser.add_argument("--params", type=Path, action="append", default=[], help="a parameter file")
    parser.add_argument("--binary", default="stagerun", help="the program to ship [default: the one on the PATH]")
    parser.add_argument("--report", help="where the merge writes its report")
    parser.add_argument("--now", default=datetime.now().isoformat(timespec="seconds"), help="the time, for all shards")
    arguments, flags = parser.parse_known_args()
    arguments.binary = Path(shutil.which(arguments.binary) or arguments.binary).absolute()
    arguments.params = [path if path.exists() else "params" / path for path in arguments.params]
    for path in (arguments.binary, arguments.job, *arguments.params):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if arguments.shards is not None and arguments.shards < 1:
        parser.error("--shards is at least 1")
    return arguments, flags


def command(verb: str, files: list[str], flags: list[str]) -> list[str]:
    binary, job, *parameter_files = files
    return [binary, verb, job, *(f"--params={path}" for path in parameter_files), *flags]


def run_shard(shard: str, shipped: list[str], flags: list[str], folder: Path) -> None:
    """Runs on an executor. An exception makes Spark try again."""
    command_line = command("run", [SparkFiles.get(name) for name in shipped], [*flags, f"--shard={shard}"])
    process = subprocess.run(
        command_line, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", check=False
    )
    sys.stderr.write(process.stderr)
    if process.returncode != 0:
        message = process.stderr or f"shard {shard} ended with {process.returncode}\n"
        raise RuntimeError(FAILURE_PREFIX + json.dumps([2 if process.returncode == 2 else 1, message]))


def registered_cores(spark: SparkContext) -> int:
    """Waits for the executors. Until they have registered, Spark gives 2 for a cluster of any size."""
    spark.parallelize([0], 1).count()
    cores = 0
    while cores != spark.defaultParallelism:
        cores = spark.defaultParallelism
        time.sleep(SETTLING_SECONDS)
    return cores


def default_shards(spark: SparkContext) -> int:
    """One shard for each core that the application may use."""
    settings = dict(spark.getConf().getAll())
    master = settings["spark.master"]
    if master.partition("[")[0] == "local" or "spark.default.parallelism" in settings:
        return spark.defaultParallelism
    if "spark.cores.max" in settings and master.startswith("spark://"):
        return int(settings["spark.cores.max"])
    executor_cores = int(settings.get("spark.executor.cores", 1))
    if settings.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        limit = settings.get("spark.dynamicAllocation.maxExecutors")
        requested = int(limit) * executor_cores if limit else ELASTIC_SHARDS
    else:
        requested = int(settings.get("spark.executor.instances", 0)) * executor_cores
    return max(requested, registered_cores(spark))


def run_shards(files: list[Path], flags: list[str], count: int | None) -> int:
    """Returns the exit code of a shard that failed on every attempt, or else 0."""
    with tempfile.TemporaryDirectory() as staging, SparkContext(appName=f"stagerun {files[1].name}") as spark:
        # Spark keeps all files in one folder, so equal names must be told apart.
        shipped = [f"{number}-{re.sub(r'[^A-Za-z0-9._-]', '_', path.name)}" for number, path in enumerate(files)]
        for path, name in zip(files, shipped, strict=True):
            spark.addFile(str(shutil.copy(path, Path(staging, name))))
        count = count or default_shards(spark)
        print(f"stagerun: the number of shards is {count}", file=sys.stderr)
        folder = Path.cwd()
        shards = spark.parallelize([f"{number}/{count}" for number in range(1, count + 1)], count)
        try:
            shards.foreach(lambda shard: run_shard(shard, shipped, flags, folder))
        except Py4JJavaError as error:
            found = re.search(re.escape(FAILURE_PREFIX) + r"(\[.*\])", str(error))
            if not found:
                raise
            code, message = json.loads(found[1])
            sys.stderr.write(message)
            return int(code)
    return 0


def main() -> int:
    arguments, flags = parse_arguments()
    files = [arguments.binary, arguments.job, *arguments.params]
    arguments.work_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=arguments.work_dir, ignore_cleanup_errors=True) as work:
        # Executors may run as another user, who may write wherever the given folder lets them.
        shutil.copymode(arguments.work_dir, work)
        flags += [f"--work-dir={work}", f"--now={arguments.now}"]
        if arguments.parts:
            flags.append("--parts")
        report = [f"--report={arguments.report}"] if arguments.report else []
        merge = command("merge", [str(path) for path in files], flags + report)
        failure = run_shards(files, flags, arguments.shards)
        # With a shard missing the merge fails too, but it writes the report and notifies.
        merged = subprocess.run(merge, check=False).returncode
        return (failure or merged) if merged else 0


if __name__ == "__main__":
    sys.exit(main())
