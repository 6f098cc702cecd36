"""The benchmark's tasks in Polars, with its streaming engine. The argument names the task."""

import sys

import polars as pl


def orders() -> list[pl.LazyFrame]:
    parts = pl.read_csv("parts.txt", has_header=False, schema={"part": pl.String})["part"].implode()
    schema = {"kind": pl.String, "part_no": pl.String, "qty": pl.String}
    is_header = pl.col("kind") == "H"
    lines = (
        pl.scan_csv("orders.txt", has_header=False, quote_char=None, missing_columns="insert", schema=schema)
        .with_columns(cust_no=pl.when(is_header).then("part_no").forward_fill(), order=is_header.cum_sum())
        .filter(pl.col("kind") == "L")
        .with_columns(good=pl.col("part_no").is_in(parts) & pl.col("qty").cast(pl.Int64, strict=False).is_not_null())
    )
    opens_order = pl.col("order").ne_missing(pl.col("order").shift())
    header = pl.when(opens_order).then(pl.format("H,{}\n", "cust_no")).otherwise(pl.lit(""))
    rejects = lines.filter(~pl.col("good")).select(header + pl.format("L,{},{}", "part_no", "qty"))
    return [
        lines.filter("good").select("cust_no", "part_no", "qty").sink_csv("out/orders.csv", lazy=True),
        rejects.sink_csv("out/orders.rej", include_header=False, quote_style="never", lazy=True),
    ]


def sales() -> list[pl.LazyFrame]:
    schema = pl.Schema({"id": pl.Int64, "day": pl.String, "sku": pl.String, "qty": pl.Int64, "price": pl.Decimal(18, 2)})
    rows = pl.scan_csv("sales.csv", schema=schema)
    is_sound = pl.col("qty") > 0
    clean = rows.filter(is_sound).with_columns(
        pl.col("day").str.to_date("%m/%d/%Y"), total=pl.col("qty") * pl.col("price")
    )
    return [
        clean.sink_csv("out/sales.csv", lazy=True),
        rows.filter(~is_sound).sink_csv("out/rejects.csv", quote_style="always", lazy=True),
    ]


TASKS = {"orders": orders, "sales": sales}

if __name__ == "__main__":
    pl.collect_all(TASKS[sys.argv[1]](), engine="streaming")
