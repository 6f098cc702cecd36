//! Each record is counted once, under the first fate that applies, whatever stages its rows go through.

use serde_json::Value;

use crate::sandbox::{Sandbox, TUNINGS};

const READ: &str = r#"{ name = "input", type = "read", path = "in.txt", record = [
    { name = "order", tag = "H", fields = ["cust: text"] },
    { name = "item", tag = "L", parent = "order", fields = ["part: text", "qty: int"] }] }"#;
const WRITE: &str = r#"{ name = "output", type = "write", path = "out/all.csv" }"#;
const REJECTS: &str = r#"{ name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.txt" }"#;
/// Three headers, of which the last has no lines, and five lines, of which one is bad.
const ORDERS: &str = "H,1\nL,A,1\nL,B,x\nL,A:C,0\n\nH,2\nL,A,5\nL,D,2\nH,3\n";

fn sandbox_with(sandbox: Sandbox, stages: &[&str], input: &str) -> Sandbox {
    sandbox.write("job.toml", format!("stage = [{}]", stages.join(",\n"))).write("in.txt", input);
    sandbox.write("parts.csv", "part\nA\nD\nZ\n");
    sandbox
}

/// A source's records that were delivered, rejected, dropped, consumed and framing.
fn balance_in(report: &Value, source: &str) -> [u64; 5] {
    ["delivered", "rejected", "dropped", "consumed", "framing"]
        .map(|fate| report["sources"][source]["balance"][fate].as_u64().unwrap())
}

/// Runs a job with every tuning and as shards, which must all give the same balance.
fn balance(stages: &[&str], input: &str, source: &str) -> [u64; 5] {
    let mut balances = Vec::from(TUNINGS.map(|tuning| {
        let sandbox = sandbox_with(Sandbox::tuned(tuning), stages, input);
        sandbox.expect(0, "run job.toml --report report.json");
        balance_in(&sandbox.json("report.json"), source)
    }));
    let sandbox = sandbox_with(Sandbox::new(), stages, input);
    for shard in 1..=3 {
        sandbox.expect(0, &format!("run job.toml --shard {shard}/3 --work-dir work"));
    }
    sandbox.expect(0, "merge job.toml --work-dir work --report report.json");
    balances.push(balance_in(&sandbox.json("report.json"), source));
    balances.dedup();
    assert_eq!(balances.len(), 1, "{balances:?}");
    balances[0]
}

fn balance_of_orders(middle: &[&str]) -> [u64; 5] {
    balance(&[&[READ], middle, &[REJECTS]].concat(), ORDERS, "input")
}

#[test]
fn a_filter_drops_and_headers_frame() {
    let filter = "{ name = 'some', type = 'transform', where = 'qty > 0' }";
    assert_eq!(balance_of_orders(&[filter, WRITE]), [3, 1, 1, 0, 3]);
}

#[test]
fn a_record_that_one_branch_drops_and_another_totals_is_consumed() {
    let filter = "{ name = 'some', type = 'transform', where = 'qty > 1' }";
    let total = "{ name = 'total', type = 'aggregate', from = 'input', select = ['sum(qty) AS qty'] }";
    let totals = "{ name = 'totals', type = 'write', path = 'out/total.csv' }";
    assert_eq!(balance_of_orders(&[filter, WRITE, total, totals]), [2, 1, 0, 2, 3]);
}

#[test]
fn a_record_is_rejected_if_any_of_its_rows_is_and_a_reference_is_consumed() {
    let explode = "{ name = 'each', type = 'explode', column = 'part', separator = ':' }";
    let lookup = "{ name = 'known', type = 'lookup', reference = 'parts', on = ['part'] }";
    let parts = "{ name = 'parts', type = 'read', path = 'parts.csv' }";
    let stages = [READ, explode, lookup, WRITE, parts, REJECTS];
    assert_eq!(balance(&stages, ORDERS, "input"), [3, 2, 0, 0, 3]);
    assert_eq!(balance(&stages, ORDERS, "parts"), [0, 0, 0, 3, 0]);
}

#[test]
fn a_record_that_comes_twice_is_delivered_once_and_duplicates_are_dropped() {
    let twice = "{ name = 'twice', type = 'funnel', from = ['input', 'input'] }";
    let sort = "{ name = 'sorted', type = 'sort', by = ['qty desc'] }";
    let dedupe = "{ name = 'once', type = 'dedupe', by = ['part'] }";
    assert_eq!(balance_of_orders(&[twice, sort, dedupe, WRITE]), [3, 1, 1, 0, 3]);
}

#[test]
fn rejects_that_rejoin_accepted_rows_are_delivered() {
    let validate = "{ name = 'big', type = 'validate', rules = [{ check = 'qty > 1' }] }";
    let rejoin = "{ name = 'all', type = 'funnel', from = ['big', 'big.reject'] }";
    assert_eq!(balance_of_orders(&[validate, rejoin, WRITE]), [4, 1, 0, 0, 3]);
}

#[test]
fn a_unit_that_a_table_refuses_in_part_is_rejected_whole_in_a_further_pass() {
    let read = READ.replace(r#"tag = "H","#, r#"tag = "H", whole = true,"#);
    let load = "{ name = 'table', type = 'load', url = 'sqlite:shop.db', table = 'lines', mode = 'append', \
                columns = ['part', { name = 'qty', type = 'INTEGER CHECK (qty > 0)' }] }";
    assert_eq!(balance(&[&read, load, REJECTS], "H,1\nL,A,1\nL,B,0\nH,2\nL,C,2\n", "input"), [1, 2, 0, 0, 2]);
}

#[test]
fn a_record_whose_repeated_field_has_no_values_is_dropped() {
    let read = "{ name = 'input', type = 'read', path = 'in.txt', record = [
                { name = 'sizes', tag = 'S', fields = ['n: int', { name = 'size', type = 'int', repeat = 'n' }] }] }";
    assert_eq!(balance(&[read, WRITE], "S,2,7,8\nS,0\n", "input"), [1, 0, 1, 0, 0]);
}

#[test]
fn many_pages_of_records_balance_after_a_sort() {
    let line = |number: u32| match number % 7 {
        0 => format!("H,{number}\n"),
        rest => format!("L,P{},{}\n", number * 7919 % 10_007, rest - 1),
    };
    let input: String = (0..14_000).map(line).collect();
    let sort = "{ name = 'sorted', type = 'sort', by = ['part'] }";
    let filter = "{ name = 'some', type = 'transform', where = 'qty > 0' }";
    for middle in [&[filter][..], &[sort, filter]] {
        let sandbox = sandbox_with(Sandbox::new(), &[&[READ], middle, &[WRITE]].concat(), &input);
        sandbox.expect(0, "run job.toml --memory 64KiB --report report.json");
        assert_eq!(balance_in(&sandbox.json("report.json"), "input"), [10_000, 0, 2000, 0, 2000]);
    }
}

#[test]
fn a_replay_counts_a_header_that_was_delivered_before_as_framing() {
    let headers = "{ name = 'headers', type = 'write', from = 'input.order', path = 'out/orders.csv' }";
    let sandbox = sandbox_with(Sandbox::new(), &[READ, WRITE, headers, REJECTS], ORDERS);
    sandbox.expect(0, "run job.toml --report report.json");
    assert_eq!(balance_in(&sandbox.json("report.json"), "input"), [7, 1, 0, 0, 0]);
    sandbox.write("out/bad.txt", "H,1\nL,B,2\n").expect(0, "replay job.toml --report report.json");
    assert_eq!(balance_in(&sandbox.json("report.json"), "input"), [1, 0, 0, 0, 1]);
}

#[test]
fn the_summary_has_the_balance_and_the_orders_without_lines() {
    let summary = sandbox_with(Sandbox::new(), &[READ, WRITE, REJECTS], ORDERS).expect(0, "run job.toml");
    let expected = "Source  Records  Delivered  Rejected  Dropped  Consumed  Framing\n\
                    input         8          4         1                           3\n\
                    In `input`, 1 header had no lines.\n";
    assert!(summary.contains(expected), "{summary}");
}

#[test]
fn a_run_that_publishes_no_rows_has_no_balance() {
    let sandbox = sandbox_with(Sandbox::new(), &[READ, WRITE, REJECTS], ORDERS);
    sandbox.expect(3, "run job.toml --max-rejects 0 --report report.json");
    assert_eq!(sandbox.json("report.json")["sources"]["input"]["balance"], Value::Null);
}

#[test]
fn every_record_of_a_pivoted_row_is_delivered_with_it() {
    let read = "{ name = 'input', type = 'read', path = 'in.txt', columns = ['key', 'name', 'n: int'] }";
    let pivot = "{ name = 'wide', type = 'pivot', names_from = 'name', values_from = 'n', names = ['p', 'q'] }";
    let filter = "{ name = 'some', type = 'transform', where = 'p > 0' }";
    let sort = "{ name = 'ordered', type = 'sort', by = ['@file', '@line'] }";
    let load = "{ name = 'table', type = 'load', url = 'sqlite:test.db', table = 't', mode = 'replace' }";
    let input = "key,name,n\na,p,1\nb,p,2\nc,p,0\nb,q,3\nc,q,4\na,q,5\n";
    assert_eq!(balance(&[read, pivot, WRITE], input, "input"), [6, 0, 0, 0, 0]);
    assert_eq!(balance(&[read, pivot, load], input, "input"), [6, 0, 0, 0, 0]);
    assert_eq!(balance(&[read, pivot, filter, sort, WRITE], input, "input"), [4, 0, 0, 2, 0]);
}
