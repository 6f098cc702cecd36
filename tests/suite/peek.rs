//! `stagerun peek`, on files, on jobs and on links.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, TUNINGS};

const TYPES: &str = r#"[
  { name = "order", tag = "H", fields = ["cust: text", "day: date?"] },
  { name = "item", tag = "L", parent = "order", fields = ["part: text", "qty: int"] },
  { name = "end", tag = "T", closes = "order", fields = ["items: int"], controls = { items = "count(item)" } },
]"#;

const ORDERS: &str = "H,1,2024-01-02\nL,P1,4\nL,P2,x\nT,2\nH,2,\nL,P3,5\nT,9\nZ,what\n";

/// Runs a command, and parses each line of its standard output.
fn objects(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    let lines = sandbox.shell(0, &format!("{command} --json -q"));
    lines.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"))).collect()
}

/// A job that reads `in.txt`, and has `stages` after that.
fn job(stages: &str) -> String {
    format!("stage = [\n{{ name = 'input', type = 'read', path = 'in.txt', record = {TYPES} }},\n{stages}\n]")
}

#[test]
fn records_stand_under_their_headers_with_their_reasons() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "H,1,2024-01-02\nL,P1,4\nL,P2,x\nT,2\n");
    let expected = r#"     1  order  cust="1" day=2024-01-02
     2    item  part="P1" qty=4
     3    item  part="P2" qty="x"
                ! bad_value: qty "x" is not a whole number
     4    end  items=2
"#;
    assert_eq!(sandbox.shell(0, &format!("stagerun peek in.txt --with 'record={TYPES}'")), expected);
}

#[test]
fn a_rejected_record_keeps_its_fields_and_has_the_code_that_a_run_gives_it() {
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("in.txt", ORDERS).write("job.toml", job(""));
        let expected = [
            json!({"@record": "order", "@line": 1, "cust": "1", "day": "2024-01-02"}),
            json!({"@record": "item", "@line": 2, "part": "P1", "qty": 4}),
            json!({"@record": "item", "@line": 3, "part": "P2", "qty": "x", "@code": "bad_value"}),
            json!({"@record": "end", "@line": 4, "items": 2}),
            json!({"@record": "order", "@line": 5, "cust": "2", "day": null, "@code": "group_rejected"}),
            json!({"@record": "item", "@line": 6, "part": "P3", "qty": 5, "@code": "group_rejected"}),
            json!({"@record": "end", "@line": 7, "items": 9, "@code": "control_mismatch"}),
            json!({"@record": "unknown", "@line": 8, "field1": "Z", "field2": "what", "@code": "unknown_record"}),
        ];
        assert_eq!(objects(&sandbox, "stagerun peek job.toml"), expected);
        assert_eq!(objects(&sandbox, &format!("cat in.txt | stagerun peek - --with 'record={TYPES}'")), expected);
    }
}

#[test]
fn keys_are_taken_as_they_are_typed_in_a_shell() {
    let sandbox = Sandbox::new();
    sandbox.write("a {b}*.txt", b"title\n'caf\xe9'[${x}\n");
    let command = r#"stagerun peek 'a {b}*.txt' --with encoding=latin1 --with skip_lines=1 --with header=false \
        --with delimiter=[ --with "quote='" --with 'columns=["name", "price"]'"#;
    assert_eq!(objects(&sandbox, command), [json!({"@record": "row", "@line": 2, "name": "café", "price": "${x}"})]);

    sandbox.write("fixed.txt", "AB12\n");
    let command =
        r#"stagerun peek fixed.txt --with fixed.width=4 --with 'columns=[{ name = "n", type = "int", at = "3-4" }]'"#;
    assert_eq!(objects(&sandbox, command), [json!({"@record": "row", "@line": 1, "n": 12})]);
}

#[test]
fn a_repeated_field_is_a_list() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "V,2,1.50,2.25,a\nV,0,b\n");
    let types =
        r#"[{ name = "day", tag = "V", fields = ["n: int", { name = "v", type = "decimal", repeat = "n" }, "note"] }]"#;
    let expected = r#"{"@record":"day","@line":1,"n":2,"v":[1.50,2.25],"note":"a"}
{"@record":"day","@line":2,"n":0,"v":[],"note":"b"}
"#;
    assert_eq!(sandbox.shell(0, &format!("stagerun peek in.txt --json --with 'record={types}'")), expected);
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", ORDERS).write("job.toml", job(""));
    assert!(sandbox.expect(2, "peek in.txt --with delimeter=;").contains("did you mean `delimiter`?"));
    assert!(sandbox.expect(2, "peek job.toml --link input.itme").contains("did you mean `input.item`?"));
    assert!(sandbox.expect(2, "peek job.toml --with header=false").contains("--with is for a data file"));
    assert!(sandbox.expect(1, "peek missing.txt").contains("cannot read missing.txt"));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let value = "\u{1b}[2J\u{7f}\u{9b}\u{202e}\u{7}";
    sandbox.write("a\u{1b}.csv", format!("n\u{1b}m,b\n{value},1\n{value},2,3\n")).write("b.csv", "b\n4\n");
    for command in ["stagerun peek '*.csv'", "stagerun peek '*.csv' --json"] {
        let shown = sandbox.shell(0, command);
        assert!(shown.contains(r"\u001b[2J\u007f\u009b\u202e\u0007"), "{shown}");
        assert!(shown.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)), "{shown}");
    }
    assert_eq!(objects(&sandbox, "stagerun peek '*.csv'")[0]["n\u{1b}m"], value);
}

#[test]
fn an_endless_input_is_read_only_as_far_as_needed() {
    let sandbox = Sandbox::new();
    let endless = "(echo H,1,; yes L,P1,4) |";
    let shown = sandbox.shell(0, &format!("{endless} stagerun peek - --with 'record={TYPES}'"));
    assert_eq!(shown.matches("qty=4").count(), 19);
    assert!(shown.contains("see --limit and --all") && shown.contains("may yet reject these records"), "{shown}");

    sandbox.write("job.toml", "stage = [{ name = 'input', type = 'read', path = '-' }]");
    assert_eq!(objects(&sandbox, "(echo a,b; yes 1,2) | stagerun peek job.toml --link input --limit 3").len(), 3);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "stage = [{ name = 'input', type = 'read', path = '-' }]");
    for arguments in ["-", "job.toml --link input"] {
        let script = format!("(echo a,b; yes 1,2) | (stagerun peek {arguments} --all; echo $? >exit) | head -1");
        assert_eq!(sandbox.shell(0, &script), "     2  a=\"1\" b=\"2\"\n");
        assert_eq!(sandbox.read("exit"), "0\n");
    }
}

#[test]
fn every_link_can_be_seen_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let stages = "
        { name = 'table', type = 'load', from = 'input.item', url = 'sqlite:shop.db', table = 'items', mode = 'append' },
        { name = 'total', type = 'aggregate', by = ['cust'], select = ['sum(qty) AS qty'] },
        { name = 'output', type = 'write', path = 'out/totals.csv', mode = 'append' },
        { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.txt' },";
    sandbox.write("in.txt", ORDERS).write("job.toml", job(stages));
    let before = sandbox.list(".");
    let rows = |link: &str| objects(&sandbox, &format!("stagerun peek job.toml --link {link}"));

    let item = json!({"@record": "row", "@line": 2, "cust": "1", "day": "2024-01-02", "part": "P1", "qty": 4});
    assert_eq!(rows("input.item"), [item]);
    assert_eq!(rows("table"), rows("input.item"));
    assert_eq!(rows("total"), [json!({"@record": "row", "cust": "1", "qty": 4})]);
    assert_eq!(rows("input.reject")[0], json!({"@record": "row", "@line": 3, "@code": "bad_value"}));
    assert!(rows("output.reject").is_empty());
    assert!(sandbox.expect(2, "peek job.toml --link table.reject").contains("only a run can tell"));
    assert_eq!(objects(&sandbox, "stagerun peek job.toml").len(), 8);
    assert_eq!(sandbox.list("."), before);
}

#[test]
fn a_pivoted_row_shows_only_the_columns_of_the_job() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.csv' },
      { name = 'wide', type = 'pivot', names_from = 'name', values_from = 'n', names = ['p', 'q'] },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", "key,name,n\na,p,1\na,q,2\n");
    let expected = json!({ "@record": "row", "@line": 2, "key": "a", "p": "1", "q": "2" });
    assert_eq!(objects(&sandbox, "stagerun peek job.toml --link wide"), [expected]);
}
