"""The benchmark's tasks in Polars, with its streaming engine. The argument names the task."""

import sys
from collections.abc import Callable

import polars as pl


def orders(quote: str = "", end: str = "\n") -> list[pl.LazyFrame]:
    def record(tag: str, *columns: str) -> pl.Expr:
        return pl.format(",".join(quote + field + quote for field in (tag, *["{}"] * len(columns))), *columns)

    parts = pl.read_csv("parts.txt", has_header=False, schema={"part": pl.String})["part"].implode()
    schema = {"kind": pl.String, "part_no": pl.String, "qty": pl.String}
    is_header = pl.col("kind") == "H"
    lines = (
        pl.scan_csv("orders.txt", has_header=False, quote_char=quote or None, missing_columns="insert", schema=schema)
        .with_columns(cust_no=pl.when(is_header).then("part_no").forward_fill(), order=is_header.cum_sum())
        .filter(pl.col("kind") == "L")
        .with_columns(good=pl.col("part_no").is_in(parts) & pl.col("qty").cast(pl.Int64, strict=False).is_not_null())
    )
    opens_order = pl.col("order").ne_missing(pl.col("order").shift())
    header = pl.when(opens_order).then(record("H", "cust_no") + end).otherwise(pl.lit(""))
    rejects = lines.filter(~pl.col("good")).select(header + record("L", "part_no", "qty"))
    return [
        lines.filter("good").select("cust_no", "part_no", "qty").sink_csv("out/orders.csv", lazy=True),
        rejects.sink_csv("out/orders.rej", include_header=False, quote_style="never", line_terminator=end, lazy=True),
    ]


def scan_sales() -> pl.LazyFrame:
    whole, text = pl.Int64(), pl.String()
    schema = {"id": whole, "day": text, "sku": text, "qty": whole, "price": pl.Decimal(18, 2)}
    return pl.scan_csv("sales.csv", schema=schema)


def to_parquet() -> list[pl.LazyFrame]:
    rows = scan_sales().with_columns(pl.col("day").str.to_date("%m/%d/%Y"))
    return [rows.sink_parquet("out/sales.parquet", compression="snappy", lazy=True)]


def sales() -> list[pl.LazyFrame]:
    rows = scan_sales()
    is_sound = pl.col("qty") > 0
    clean = rows.filter(is_sound).with_columns(
        pl.col("day").str.to_date("%m/%d/%Y"), total=pl.col("qty") * pl.col("price")
    )
    return [
        clean.sink_csv("out/sales.csv", lazy=True),
        rows.filter(~is_sound).sink_csv("out/rejects.csv", quote_style="always", lazy=True),
    ]


def lookup() -> pl.LazyFrame:
    accounts = pl.scan_csv("accounts.csv", schema={"account": pl.String, "name": pl.String, "branch": pl.Int64})
    payments = pl.scan_csv("payments.csv", schema={"id": pl.Int64, "account": pl.String, "cents": pl.Int64})
    return payments.join(accounts, on="account", how="left", maintain_order="left")


def keyed() -> pl.LazyFrame:
    return pl.scan_csv("keyed.csv", schema={"id": pl.Int64, "key": pl.String, "qty": pl.Int64})


def snapshot(name: str) -> pl.LazyFrame:
    return pl.scan_csv(f"{name}.csv", schema={"id": pl.Int64, "account": pl.String, "cents": pl.Int64})


def join() -> pl.LazyFrame:
    before = snapshot("before").select("account", earlier="cents")
    return snapshot("after").join(before, on="account", maintain_order="left")


def change_capture() -> pl.LazyFrame:
    before, after = snapshot("before"), snapshot("after")
    paired = after.join(before.select("account", earlier="cents"), on="account", how="left", maintain_order="left")
    change = pl.when(pl.col("earlier").is_null()).then(pl.lit("insert")).otherwise(pl.lit("update"))
    changed = paired.filter(pl.col("earlier").ne_missing(pl.col("cents"))).with_columns(change=change).drop("earlier")
    deleted = before.join(after, on="account", how="anti", maintain_order="left").with_columns(change=pl.lit("delete"))
    return pl.concat([changed, deleted])


def window() -> pl.LazyFrame:
    schema = {"kind": pl.String(), "part_no": pl.String(), "qty": pl.Int64()}
    is_header = pl.col("kind") == "H"
    return (
        pl.scan_csv("orders.txt", has_header=False, quote_char=None, missing_columns="insert", schema=schema)
        .with_columns(cust_no=pl.when(is_header).then("part_no").forward_fill(), order=is_header.cum_sum())
        .filter(pl.col("kind") == "L")
        .select("cust_no", "part_no", "qty", total=pl.sum("qty").over("order"))
    )


def payroll() -> list[pl.LazyFrame]:
    """Writes the entries, and beside them the batches whose controls are wrong."""

    def field(first: int, last: int) -> pl.Expr:
        return pl.col("line").str.slice(first - 1, last - first + 1).str.strip_chars_end()

    def number(first: int, last: int) -> pl.Expr:
        return pl.col("line").str.slice(first - 1, last - first + 1).cast(pl.Int64)

    tag = pl.col("line").str.head(1)
    lines = pl.scan_csv("payroll.ach", has_header=False, quote_char=None, schema={"line": pl.String}).with_columns(
        company=pl.when(tag == "5").then(field(5, 20)).forward_fill(),
        batch_number=pl.when(tag == "5").then(field(88, 94)).forward_fill(),
    )
    entries = lines.filter(tag == "6").select(
        "company",
        "batch_number",
        transaction_code=number(2, 3),
        bank=number(4, 11),
        account=field(13, 29),
        cents=number(30, 39),
        name=field(55, 76),
        trace_number=field(80, 94),
    )
    is_debit = pl.col("transaction_code") % 10 >= 5
    computed = entries.group_by("batch_number").agg(
        count=pl.len().cast(pl.Int64),
        hash=pl.sum("bank") % 10**10,
        debits=(pl.col("cents") * is_debit).sum(),
        credits=(pl.col("cents") * ~is_debit).sum(),
    )
    stated = lines.filter(tag == "8").select(
        "batch_number", count=number(5, 10), hash=number(11, 20), debits=number(21, 32), credits=number(33, 44)
    )
    wrong = stated.join(computed, on=["batch_number", "count", "hash", "debits", "credits"], how="anti")
    return [*result(entries), wrong.sink_csv("out/wrong.csv", lazy=True)]


def sheet() -> pl.LazyFrame:
    types = {"id": pl.Int64(), "day": pl.Date(), "sku": pl.String(), "qty": pl.Int64(), "price": pl.Float64()}
    return pl.read_excel("sales.xlsx", schema_overrides=types).lazy()


def result(rows: pl.LazyFrame) -> list[pl.LazyFrame]:
    return [rows.sink_csv("out/result.csv", lazy=True)]


TASKS: dict[str, Callable[[], list[pl.LazyFrame]]] = {
    "orders": orders,
    "quoted": lambda: orders('"', "\r\n"),
    "sales": sales,
    "to_parquet": to_parquet,
    "from_parquet": lambda: result(pl.scan_parquet("sales.parquet")),
    "lookup": lambda: result(lookup()),
    "join": lambda: result(join()),
    "change_capture": lambda: result(change_capture()),
    "payroll": payroll,
    "window": lambda: result(window()),
    "sheet": lambda: result(sheet()),
    "sort": lambda: result(keyed().sort("key", maintain_order=True)),
    "dedupe": lambda: result(keyed().unique("key", keep="first", maintain_order=True)),
    "aggregate": lambda: result(keyed().group_by("key", maintain_order=True).agg(n=pl.len(), qty=pl.sum("qty"))),
}

if __name__ == "__main__":
    pl.collect_all(TASKS[sys.argv[1]](), engine="streaming")
