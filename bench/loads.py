"""Compares loads with each database's own bulk command. MariaDB and PostgreSQL need `tests/servers/run`."""

import os
import shlex
from dataclasses import dataclass, replace

from measure import Contender, Workload
from workloads import stagerun

TABLE = """DROP TABLE IF EXISTS sales;
CREATE TABLE sales
(id BIGINT PRIMARY KEY, day DATE, sku VARCHAR(20), qty INTEGER CHECK (qty > 0), price DECIMAL(9, 2))"""
SUMS = "SELECT count(*), sum(qty), max(day), max(sku) FROM sales WHERE id % 100 <> 0"


@dataclass(frozen=True)
class Database:
    name: str
    url: str
    client: str
    """A command that runs the SQL which follows it."""
    bulk: str
    refused_target: float = 10


def load(database: Database) -> Workload:
    name = database.name

    def client_command(sql: str) -> str:
        return f"{database.client} {shlex.quote(sql)}"

    ours = [
        stagerun(name + suffix, "bench/jobs/load.toml", f"-p url={database.url} -p input={file}", target)
        for suffix, file, target in (("", "clean.csv", 1.5), (", 1% refused", "dirty.csv", database.refused_target))
    ]
    *ours, peer = (
        replace(contender, before=client_command(TABLE), after=f"{client_command(SUMS)} >out/sums")
        for contender in (*ours, Contender("bulk", shlex.split(client_command(database.bulk))))
    )
    return Workload(f"load-{name.lower()}", "loads.awk", 1_000_000, ours, [peer], ["sums"])


DATABASES = [Database("SQLite", "sqlite:out/test.db", "sqlite3 out/test.db", ".import --csv --skip 1 clean.csv sales")]

if "TEST_SERVERS" in os.environ:
    os.environ["MYSQL_PWD"] = os.environ["PGPASSWORD"] = os.environ["TEST_PASSWORD"]
    os.environ["PGOPTIONS"] = "-c client_min_messages=warning"
    MYSQL_PORT = os.environ["TEST_MYSQL_PORT"]
    POSTGRES_URL = f"postgres://tester@127.0.0.1:{os.environ['TEST_POSTGRES_PORT']}/postgres?sslmode=disable"
    DATABASES += [
        Database(
            "MariaDB",
            f"mysql://tester@127.0.0.1:{MYSQL_PORT}/test",
            f"mariadb --no-defaults --local-infile --skip-ssl -h 127.0.0.1 -P {MYSQL_PORT} -u tester test -e",
            "LOAD DATA LOCAL INFILE 'clean.csv' INTO TABLE sales FIELDS TERMINATED BY ',' IGNORE 1 LINES",
            refused_target=2.5,
        ),
        Database("PostgreSQL", POSTGRES_URL, f"psql -qX '{POSTGRES_URL}' -c", r"\copy sales FROM clean.csv CSV HEADER"),
    ]
else:
    os.environ["TEST_PASSWORD"] = ""

LOADS = [load(database) for database in DATABASES]
