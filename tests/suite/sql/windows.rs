//! Window functions agree with SQLite's, in any budget.

use proptest::prelude::*;
use proptest::sample::select;

use super::{Kind, by_sqlite, by_stagerun, expression, named, rows, run_to_json};
use crate::sandbox::{Sandbox, seeded, tunings};

/// The functions that do not tell peers apart, unless their frame does.
const OF_PEERS: [&str; 8] =
    ["count(*)", "count(s)", "sum(a)", "sum(b) FILTER (WHERE a > 0)", "min(t)", "max(a)", "rank()", "dense_rank()"];
const OF_ROWS: [&str; 8] = [
    "row_number()",
    "lag(s)",
    "lag(a, 2, -9)",
    "lead(t)",
    "lead(b, 3, 7)",
    "first_value(s)",
    "last_value(a)",
    "string_agg('<' || s, '|')",
];
const PARTITIONS: [&str; 4] = ["", "PARTITION BY a", "PARTITION BY s", "PARTITION BY a > 0, length(t)"];
const ORDERS: [&str; 5] = ["", "b", "b DESC", "t NULLS LAST, b", "length(s) DESC NULLS FIRST"];
const FRAMES: [&str; 6] = [
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    "ROWS BETWEEN 1 PRECEDING AND 3 FOLLOWING",
    "ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND 2 FOLLOWING",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
];

/// Gives a call as a job writes it and as SQLite must have it. SQLite leaves the order of peers open, so it is told to
/// keep them as they came wherever that matters.
fn calls() -> impl Strategy<Value = [String; 2]> {
    let parts = (0..16_usize, select(&PARTITIONS[..]), select(&ORDERS[..]), prop::option::of(select(&FRAMES[..])));
    parts.prop_map(|(function, partition, order, frame)| {
        let name = [OF_PEERS, OF_ROWS].concat()[function];
        let frame =
            if name.contains("rank") { None } else { frame.or((function >= OF_PEERS.len()).then_some(FRAMES[0])) };
        let call = |terms: &[&str]| {
            let terms: Vec<&str> = terms.iter().copied().filter(|term| !term.is_empty()).collect();
            let order_by = if terms.is_empty() { String::new() } else { format!("ORDER BY {}", terms.join(", ")) };
            format!("{name} OVER ({partition} {order_by} {})", frame.unwrap_or_default())
        };
        [call(&[order]), call(&[order, if frame.is_some() { "rowid" } else { "" }])]
    })
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn windows_agree_with_sqlite_in_any_budget(
        rows in rows(150),
        calls in prop::collection::vec(calls(), 1..10),
        filter in expression(&[Kind::Bool]),
        tuning in tunings(),
    ) {
        let filter = format!("{filter} OR a < 2");
        let [ours, theirs] = [0, 1].map(|side| named(&Vec::from_iter(calls.iter().map(|call| call[side].clone()))));
        let ours = by_stagerun(&rows, &format!("type = 'transform', where = {filter:?}, select = {ours:?}"), tuning);
        prop_assert_eq!(ours, by_sqlite(&rows, &format!("SELECT {} FROM input WHERE {filter} ORDER BY rowid", theirs.join(", "))));
    }

    #[test]
    fn a_window_may_choose_rows_and_build_on_another(rows in rows(150), tuning in tunings()) {
        let stage = "type = 'transform', where = 'rank() OVER (PARTITION BY a ORDER BY b) < 4', select = [
            'a + b AS c', 'sum(c) OVER (PARTITION BY b) AS d', 'max(d + 1) OVER (PARTITION BY a) AS e', 'count(DISTINCT s) OVER () AS f']";
        let query = "
            WITH ranked AS (SELECT *, rowid AS n, rank() OVER (PARTITION BY a ORDER BY b) AS place FROM input),
                 summed AS (SELECT *, a + b AS c, sum(a + b) OVER (PARTITION BY b) AS d FROM ranked WHERE place < 4)
            SELECT c, d, max(d + 1) OVER (PARTITION BY a), (SELECT count(DISTINCT s) FROM summed) FROM summed ORDER BY n";
        prop_assert_eq!(by_stagerun(&rows, stage, tuning), by_sqlite(&rows, query));
    }

    #[test]
    fn a_window_over_a_record_type_is_one_partitioned_by_its_header(
        orders in prop::collection::vec(prop::collection::vec(-4..5_i64, 0..12), 1..30),
        is_sorted: bool,
        tuning in tunings(),
    ) {
        let lines = |quantities: &Vec<i64>| String::from_iter(quantities.iter().map(|qty| format!("L,{qty}\n")));
        let items = |window: &str, base: &str| named(&[
            format!("sum(b) OVER {window}"),
            format!("row_number() OVER {window}"),
            format!("lead(b) OVER {window}"),
            format!("rank() OVER ({base} ORDER BY b)"),
        ]);
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("in.txt", String::from_iter(orders.iter().map(|order| format!("H,same\n{}", lines(order)))));
        sandbox.write("job.toml", format!("stage = [
          {{ name = 'input', type = 'read', path = 'in.txt', record = [
            {{ name = 'order', tag = 'H', fields = 'cust' }}, {{ name = 'item', tag = 'L', parent = 'order', fields = 'b: int' }}] }},
          {{ name = 'middle', {} }},
          {{ name = 'tested', type = 'transform', select = {:?} }},
          {{ name = 'output', type = 'write', path = 'out.jsonl' }},
        ]", if is_sorted { "type = 'sort', by = 'cust'" } else { "type = 'transform'" }, items("order", "order")));
        let rows: Vec<_> = (0..).zip(&orders).flat_map(|(a, order)| order.iter().map(move |&b| (Some(a), Some(b), None, None))).collect();
        let theirs = items("own", "PARTITION BY a").join(", ");
        let window = "PARTITION BY a ORDER BY rowid ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING";
        prop_assert_eq!(run_to_json(&sandbox), by_sqlite(&rows, &format!("SELECT {theirs} FROM input WINDOW own AS ({window}) ORDER BY rowid")));
    }
}
