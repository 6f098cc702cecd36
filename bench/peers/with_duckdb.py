"""The benchmark's tasks in DuckDB. The argument names the task."""

import sys

import duckdb

ORDERS = """
CREATE TABLE lines AS
SELECT n, key AS part_no, qty, cust_no, header_n,
       key IN (SELECT part FROM read_csv('parts.txt', header = false, columns = {{'part': 'VARCHAR'}}))
           AND TRY_CAST(qty AS INTEGER) IS NOT NULL AS good
FROM (
    SELECT *, row_number() OVER () AS n FROM (
        SELECT kind, key, qty,
               last_value(CASE WHEN kind = 'H' THEN key END IGNORE NULLS) OVER so_far AS cust_no,
               sum((kind = 'H')::INTEGER) OVER so_far AS header_n
        FROM read_csv('orders.txt', header = false, auto_detect = false, null_padding = true, quote = '{q}',
                      columns = {{'kind': 'VARCHAR', 'key': 'VARCHAR', 'qty': 'VARCHAR'}})
        WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)))
WHERE kind = 'L';

COPY (SELECT cust_no, part_no, qty FROM lines WHERE good) TO 'out/orders.csv' (HEADER);

COPY (SELECT text FROM (
          SELECT min(n) AS n, 0 AS rank, '{q}H{q},{q}' || cust_no || '{q}' AS text
          FROM lines WHERE NOT good GROUP BY header_n, cust_no
          UNION ALL
          SELECT n, 1, '{q}L{q},{q}' || part_no || '{q},{q}' || qty || '{q}' FROM lines WHERE NOT good)
      ORDER BY n, rank) TO 'out/orders.rej' (HEADER false, QUOTE '', ESCAPE '', DELIMITER '|', NEW_LINE '{end}');
"""

SALES = """
CREATE TABLE sales AS
FROM read_csv('sales.csv', header = true, auto_detect = false, dateformat = '%m/%d/%Y',
              columns = {'id': 'BIGINT', 'day': 'DATE', 'sku': 'VARCHAR', 'qty': 'INTEGER', 'price': 'DECIMAL(9, 2)'});

COPY (SELECT *, qty * price AS total FROM sales WHERE qty > 0) TO 'out/sales.csv' (HEADER);

COPY (FROM sales WHERE NOT qty > 0) TO 'out/rejects.csv' (HEADER, FORCE_QUOTE *, DATEFORMAT '%m/%d/%Y');
"""

TO_PARQUET = """
COPY (FROM read_csv('sales.csv', header = true, auto_detect = false, dateformat = '%m/%d/%Y',
      columns = {'id': 'BIGINT', 'day': 'DATE', 'sku': 'VARCHAR', 'qty': 'BIGINT', 'price': 'DECIMAL(18, 2)'}))
TO 'out/sales.parquet' (COMPRESSION snappy)
"""

LOOKUP = """
SELECT id, account, cents, name, branch
FROM read_csv('payments.csv', columns = {'id': 'BIGINT', 'account': 'VARCHAR', 'cents': 'BIGINT'}) p
LEFT JOIN read_csv('accounts.csv', columns = {'account': 'VARCHAR', 'name': 'VARCHAR', 'branch': 'BIGINT'}) a
USING (account) ORDER BY id
"""

SNAPSHOTS = """
CREATE VIEW before AS FROM read_csv('before.csv', columns = {'id': 'BIGINT', 'account': 'VARCHAR', 'cents': 'BIGINT'});
CREATE VIEW after AS FROM read_csv('after.csv', columns = {'id': 'BIGINT', 'account': 'VARCHAR', 'cents': 'BIGINT'});
"""

JOIN = "SELECT a.*, b.cents AS earlier FROM after a JOIN before b USING (account) ORDER BY a.id"

CHANGES = """
SELECT coalesce(a.id, b.id) AS id, account, coalesce(a.cents, b.cents) AS cents,
       CASE WHEN a.id IS NULL THEN 'delete' WHEN b.id IS NULL THEN 'insert' ELSE 'update' END AS change
FROM after a FULL JOIN before b USING (account) WHERE a.cents IS DISTINCT FROM b.cents
ORDER BY a.id NULLS LAST, b.id
"""

WINDOW = """
SELECT cust_no, key AS part_no, qty, sum(qty) OVER (PARTITION BY header_n) AS total FROM (
    SELECT *, row_number() OVER () AS n,
           last_value(CASE WHEN kind = 'H' THEN key END IGNORE NULLS) OVER so_far AS cust_no,
           sum((kind = 'H')::INTEGER) OVER so_far AS header_n
    FROM read_csv('orders.txt', header = false, auto_detect = false, null_padding = true, quote = '',
                  columns = {'kind': 'VARCHAR', 'key': 'VARCHAR', 'qty': 'BIGINT'})
    WINDOW so_far AS (ROWS UNBOUNDED PRECEDING))
WHERE kind = 'L' ORDER BY n
"""

PAYROLL = """
CREATE TABLE lines AS
SELECT line, last_value(CASE WHEN line[1] = '5' THEN line END IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING) AS header
FROM read_csv('payroll.ach', header = false, auto_detect = false, quote = '', columns = {'line': 'VARCHAR'});

CREATE VIEW entries AS
SELECT rtrim(header[5:20]) AS company, header[88:94] AS batch_number, line[2:3]::BIGINT AS transaction_code,
       line[4:11]::BIGINT AS bank, rtrim(line[13:29]) AS account, line[30:39]::BIGINT AS cents,
       rtrim(line[55:76]) AS name, line[80:94] AS trace_number
FROM lines WHERE line[1] = '6';

COPY (SELECT header[88:94], line[5:10]::BIGINT, line[11:20]::BIGINT, line[21:32]::BIGINT, line[33:44]::BIGINT
      FROM lines WHERE line[1] = '8'
      EXCEPT
      SELECT batch_number, count(*), sum(bank) % 10000000000, sum(if(transaction_code % 10 >= 5, cents, 0)),
             sum(if(transaction_code % 10 < 5, cents, 0))
      FROM entries GROUP BY batch_number) TO 'out/wrong.csv';
"""

KEYED = "read_csv('keyed.csv', header = true, columns = {'id': 'BIGINT', 'key': 'VARCHAR', 'qty': 'BIGINT'})"


def result(query: str) -> str:
    """`id` rises through each file, so it stands for the order of the rows."""
    return f"COPY ({query}) TO 'out/result.csv' (HEADER)"


TASKS = {
    "orders": ORDERS.format(q="", end=r"\n"),
    "quoted": ORDERS.format(q='"', end=r"\r\n"),
    "sales": SALES,
    "to_parquet": TO_PARQUET,
    "from_parquet": result("FROM 'sales.parquet'"),
    "read_back": result("FROM 'out/sales.parquet'"),
    "lookup": result(LOOKUP),
    "join": SNAPSHOTS + result(JOIN),
    "change_capture": SNAPSHOTS + result(CHANGES),
    "payroll": PAYROLL + result("FROM entries"),
    "window": result(WINDOW),
    "sort": result(f"FROM {KEYED} ORDER BY key, id"),
    "dedupe": result(f"SELECT min(id) AS id, key, arg_min(qty, id) AS qty FROM {KEYED} GROUP BY key ORDER BY 1"),
    "aggregate": result(f"SELECT key, count(*) AS n, sum(qty) AS qty FROM {KEYED} GROUP BY key ORDER BY min(id)"),
}

if __name__ == "__main__":
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(TASKS[sys.argv[1]])
