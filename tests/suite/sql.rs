//! Expressions and totals agree with SQLite, where the two mean the same.

mod joins;
mod windows;

use proptest::prelude::*;
use proptest::sample::select;
use rusqlite::Connection;
use rusqlite::types::Value;

use crate::sandbox::{Sandbox, Tuning, seeded, tunings};

#[derive(Debug, Clone, Copy)]
enum Kind {
    Int,
    Text,
    Bool,
}

/// In a form, `I`, `T` and `B` after a `?` stand for an expression of that kind.
fn forms(kind: Kind) -> (&'static [&'static str], &'static [&'static str]) {
    const INT: &[&str] = &[
        "(?I + ?I)",
        "(?I - ?I * ?I)",
        "(- ?I)",
        "abs(?I)",
        "sign(?I)",
        "(?I % nullif(?I, 0))",
        "length(?T)",
        "instr(?T, ?T)",
        "coalesce(?I, ?I)",
        "nullif(?I, ?I)",
        "CAST(?B AS integer)",
        "CASE WHEN ?B THEN ?I WHEN ?B THEN ?I END",
        "CASE ?T WHEN ?T THEN ?I ELSE ?I END",
    ];
    const TEXT: &[&str] = &[
        "(?T || ?T)",
        "(?T || ?I)",
        "upper(?T)",
        "lower(?T)",
        "trim(?T)",
        "ltrim(?T, 'a ')",
        "rtrim(?T, ?T)",
        "replace(?T, 'a', ?T)",
        "substr(?T, ?I, abs(?I))",
        "concat(?T, ?I)",
        "CAST(?I AS text)",
        "ifnull(?T, ?T)",
        "iif(?B, ?T, ?T)",
    ];
    const BOOL: &[&str] = &[
        "(?B AND ?B)",
        "(?B OR ?B AND NOT ?B)",
        "(?I < ?I)",
        "(?I + ?I >= ?I)",
        "(?T <= ?T)",
        "(?T <> ?T)",
        "(?I IS NULL)",
        "(?B IS NOT TRUE)",
        "(?T IS DISTINCT FROM ?T)",
        "(?I IN (?I, ?I, 2))",
        "(?T NOT IN (?T, 'a'))",
        "(?I BETWEEN ?I AND ?I)",
        "(?T LIKE ?T)",
        "(?T NOT LIKE '%a_%')",
    ];
    match kind {
        Kind::Int => (&["a", "b", "a", "b", "0", "1", "3", "-2"], INT),
        Kind::Text => (&["s", "t", "s", "t", "''", "'a'", "'%b'", "'_ 東'"], TEXT),
        Kind::Bool => (&["(a > 0)", "(b = a)", "(s < t)", "true"], BOOL),
    }
}

fn build_expression(kind: Kind, depth: u32, choices: &mut impl Iterator<Item = usize>) -> String {
    let (leaves, forms) = forms(kind);
    let choice = choices.next().unwrap();
    if depth == 0 {
        return leaves[choice % leaves.len()].to_owned();
    }
    let mut parts = forms[choice % forms.len()].split('?');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| {
        let kind = [Kind::Int, Kind::Text, Kind::Bool]["ITB".find(&part[..1]).unwrap()];
        let depth = choices.next().unwrap() as u32 % depth;
        text + &build_expression(kind, depth, choices) + &part[1..]
    })
}

fn expression(kinds: &'static [Kind]) -> impl Strategy<Value = String> {
    (select(kinds), prop::collection::vec(0..10_000_usize, 50))
        .prop_map(|(kind, choices)| build_expression(kind, 3, &mut choices.into_iter().cycle()))
}

type Row = (Option<i64>, Option<i64>, Option<String>, Option<String>);

fn rows(most: usize) -> impl Strategy<Value = Vec<Row>> {
    let int = || prop::option::weighted(0.8, -4..5_i64);
    let text = || prop::option::weighted(0.8, "[abA %_東]{0,4}");
    prop::collection::vec((int(), int(), text(), text()), 1..most)
}

fn by_sqlite(rows: &[Row], query: &str) -> Vec<Vec<serde_json::Value>> {
    by_sqlite_with(rows, &[], query)
}

/// Runs a query on the tables `input` and `other`.
fn by_sqlite_with(input: &[Row], other: &[Row], query: &str) -> Vec<Vec<serde_json::Value>> {
    let database = Connection::open_in_memory().unwrap();
    database.execute_batch("PRAGMA case_sensitive_like = true").unwrap();
    for (table, rows) in [("input", input), ("other", other)] {
        database.execute_batch(&format!("CREATE TABLE {table} (a INTEGER, b INTEGER, s TEXT, t TEXT)")).unwrap();
        for row in rows {
            database.execute(&format!("INSERT INTO {table} VALUES (?, ?, ?, ?)"), row.clone()).unwrap();
        }
    }
    let mut statement = database.prepare(query).unwrap();
    let width = statement.column_count();
    let json = |value| match value {
        Value::Integer(int) => int.into(),
        Value::Text(text) => text.into(),
        Value::Null => serde_json::Value::Null,
        other => panic!("{other:?}"),
    };
    let found = statement.query_map([], |row| (0..width).map(|column| row.get(column).map(json)).collect());
    found.unwrap().map(Result::unwrap).collect()
}

fn write_rows(sandbox: &Sandbox, name: &str, rows: &[Row]) {
    let mut text = "a,b,s,t\n".to_owned();
    for (a, b, s, t) in rows {
        let cells = [a.map(|a| a.to_string()), b.map(|b| b.to_string()), s.clone(), t.clone()];
        text += &(cells.map(|cell| cell.unwrap_or("null".into())).join(",") + "\n");
    }
    sandbox.write(&format!("{name}.csv"), text);
}

/// Returns the stage that reads what [`write_rows`] has written.
fn read_stage(name: &str) -> String {
    let columns = ["name = 'a', type = 'int'", "name = 'b', type = 'int'", "name = 's'", "name = 't'"];
    let columns = columns.map(|column| format!("{{ {column}, null_if = ['null'] }}")).join(", ");
    format!("{{ name = '{name}', type = 'read', path = '{name}.csv', trim = false, columns = [{columns}] }}")
}

fn by_stagerun(rows: &[Row], stage: &str, tuning: Tuning) -> Vec<Vec<serde_json::Value>> {
    let sandbox = Sandbox::tuned(tuning);
    write_rows(&sandbox, "input", rows);
    let output = "{ name = 'output', type = 'write', path = 'out.jsonl' }";
    sandbox.write("job.toml", format!("stage = [{}, {{ name = 'tested', {stage} }}, {output}]", read_stage("input")));
    run_to_json(&sandbox)
}

/// Runs the job, and returns the rows of its output as SQLite would give them.
fn run_to_json(sandbox: &Sandbox) -> Vec<Vec<serde_json::Value>> {
    sandbox.expect(0, "run job.toml");
    let as_sqlite = |value: &serde_json::Value| value.as_bool().map_or(value.clone(), |truth| i64::from(truth).into());
    let row = |line| serde_json::from_str::<serde_json::Map<_, _>>(line).unwrap().values().map(as_sqlite).collect();
    sandbox.read("out.jsonl").lines().map(row).collect()
}

fn named(items: &[String]) -> Vec<String> {
    items.iter().enumerate().map(|(number, item)| format!("{item} AS x{number}")).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn expressions_agree_with_sqlite(
        rows in rows(40),
        filter in expression(&[Kind::Bool]),
        items in prop::collection::vec(expression(&[Kind::Int, Kind::Text, Kind::Bool]), 1..40),
        tuning in tunings(),
    ) {
        let filter = format!("{filter} OR a < 2");
        let items = named(&items);
        let ours = by_stagerun(&rows, &format!("type = 'transform', where = {filter:?}, select = {items:?}"), tuning);
        prop_assert_eq!(ours, by_sqlite(&rows, &format!("SELECT {} FROM input WHERE {filter} ORDER BY rowid", items.join(", "))));
    }

    #[test]
    fn totals_agree_with_sqlite_in_any_budget(
        rows in rows(400),
        by in select(vec![vec!["a"], vec!["s"], vec!["t", "b"]]),
        (int, text, filter) in (expression(&[Kind::Int]), expression(&[Kind::Text]), expression(&[Kind::Bool])),
        count in select(vec![5, 8]),
        tuning in tunings(),
    ) {
        let items = named(&[
            "count(*)".into(),
            format!("count({text})"),
            format!("sum({int}) FILTER (WHERE {filter})"),
            format!("min({text})"),
            format!("max({int}) - min({int})"),
            format!("count(DISTINCT {text})"),
            format!("sum(DISTINCT {int}) FILTER (WHERE {filter})"),
            "string_agg('<' || s, '|')".into(),
        ][..count]);
        let ours = by_stagerun(&rows, &format!("type = 'aggregate', by = {by:?}, select = {items:?}"), tuning);
        let query = format!("SELECT {0}, {1} FROM input GROUP BY {0} ORDER BY min(rowid)", by.join(", "), items.join(", "));
        prop_assert_eq!(ours, by_sqlite(&rows, &query));
    }
}
