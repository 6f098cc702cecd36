"""Compares a query to CSV with each database's own export. MariaDB and PostgreSQL need `tests/servers/run`."""

import shlex
from dataclasses import replace

from loads import DATABASES, TABLE, Database
from measure import Contender, Workload
from workloads import stagerun

EXPORTS = {
    "SQLite": "sqlite3 -csv -header sales.db 'SELECT * FROM sales'",
    "MariaDB": "{client} 'SELECT * FROM sales' --batch --quick",
    "PostgreSQL": "{client} 'COPY sales TO STDOUT CSV HEADER'",
}
# MariaDB's client writes tabs, and SQLite's writes no trailing zeros.
NORMALIZE = r"""tr '\t' , <out/sales.csv | tr -d '\r' | sed -E 's/(\.[0-9])0$/\1/; s/\.0$//' >out/rows"""


def query(database: Database) -> Workload:
    # The table is filled once, and so cannot be in `out`, which is emptied before each command.
    url, client = (text.replace("out/test.db", "sales.db") for text in (database.url, database.client))
    fill = " && ".join(f"{client} {shlex.quote(sql)}" for sql in (TABLE, database.bulk))
    export = EXPORTS[database.name].format(client=client)
    ours, peer = (
        replace(contender, after=NORMALIZE)
        for contender in (
            stagerun(f"{database.name} to CSV", "bench/jobs/query.toml", f"-p url={url}", 1.3),
            Contender("export", ["sh", "-c", f"{export} >out/sales.csv"]),
        )
    )
    name = f"query-{database.name.lower()}"
    return Workload(name, "loads.awk", 3_000_000, [ours], [peer], ["rows"], prepare=["sh", "-c", fill])


QUERIES = [query(database) for database in DATABASES]
