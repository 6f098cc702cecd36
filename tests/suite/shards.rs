//! Shards and their merge give the bytes of one run.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::damage::{self, damaged, damages, sound_file};
use crate::sandbox::{PROJECT, Sandbox, TUNINGS, checked, seeded, tunings};

const FALLBACK: &str = "the merge runs the whole job alone";

/// Each shipped job, and an input of it to damage.
const SHIPPED: [(&str, &str); 17] = [
    ("orders", "orders/orders.txt"),
    ("orders_short", "orders/orders.txt"),
    ("explode_buyers", "explode_buyers/purchases.csv"),
    ("unpivot_sales", "unpivot_sales/quarters.csv"),
    ("suppliers", "suppliers/alder_mills/2024-01.csv"),
    ("merge_by_day", "merge_by_day/shop_20240101_3f9a6c1e-52b7-4d08-9a41-7c0e5b2d8f63.csv"),
    ("split_by_header", "split_by_header/export.csv"),
    ("layout_sheet", "layout_sheet/orders.txt"),
    ("json_orders", "json_orders/orders.json"),
    ("parquet_out", "parquet/sales.csv"),
    ("nacha", "nacha/payroll.ach"),
    ("nem12", "nem12/meters.csv"),
    ("bai2", "bai2/statement.bai"),
    ("x12_850", "x12_850/orders.edi"),
    ("x12_835", "x12_835/remittance.edi"),
    ("x12_850_out", "x12_850_out/lines.csv"),
    ("edifact_orders", "edifact_orders/orders.edi"),
];

/// Returns a run's exit code, files and report without its timings, and removes the files.
fn take_results(sandbox: &Sandbox, code: Option<i32>) -> (Option<i32>, BTreeMap<String, String>, Value) {
    let files = sandbox.tree("out");
    let mut report = sandbox.json("report.json");
    for stage in report["stages"].as_object_mut().unwrap().values_mut() {
        stage["busy_seconds"] = Value::Null;
        stage["waiting_seconds"] = Value::Null;
    }
    report["seconds"] = Value::Null;
    report["spilled_bytes"] = Value::Null;
    _ = fs::remove_dir_all(sandbox.path("out"));
    (code, files, if code == Some(1) { Value::Null } else { report })
}

/// Checks that `count` shards give what one run does. Returns how many of them had records, or 0 if the merge ran
/// alone.
pub fn compare(sandbox: &Sandbox, job: &str, count: usize) -> Result<usize, TestCaseError> {
    let run = |verb: &str, flags: &str| {
        sandbox.command(&format!("{verb} {job} --now 2024-01-01 --report report.json{flags}")).output().unwrap()
    };
    let single = take_results(sandbox, run("run", "").status.code());
    _ = fs::remove_dir_all(sandbox.path("work"));
    let mut busy = 0;
    for shard in (1..=count).rev() {
        let process = run("run", &format!(" --shard {shard}/{count} --work-dir work"));
        prop_assert!(process.status.success() || single.0 == Some(1), "{}", String::from_utf8_lossy(&process.stderr));
        busy += usize::from(sandbox.json("report.json")["sources"]["input"]["records"].as_u64() > Some(0));
    }
    prop_assert!(!sandbox.path("out").exists());
    let merged = run("merge", " --work-dir work");
    let messages = String::from_utf8_lossy(&merged.stderr);
    prop_assert_eq!(take_results(sandbox, merged.status.code()), single, "{}", messages);
    Ok(if messages.contains(FALLBACK) { 0 } else { busy })
}

/// Runs a property, and gives the number of cases in which several shards did the work.
fn divided_cases<T: std::fmt::Debug>(
    cases: u32,
    values: impl Strategy<Value = T>,
    test: impl Fn(T) -> Result<usize, TestCaseError>,
) -> u32 {
    let divided = Cell::new(0);
    TestRunner::new(seeded(cases))
        .run(&values, |value| test(value).map(|busy| divided.set(divided.get() + u32::from(busy > 1))))
        .unwrap();
    divided.get()
}

fn encoded(text: &str, encoding: Index) -> Vec<u8> {
    match encoding.index(6) {
        0 => text.replace('\n', "\r\n").into(),
        1 => text.replace('\n', "\n\n").trim_end().into(),
        2 => format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    }
}

#[test]
fn every_shipped_job_gives_the_bytes_of_one_run_on_dirty_input() {
    let jobs = Sandbox::new().list(&format!("{PROJECT}/stages"));
    // These jobs read binary files, to which damage to lines of text means nothing.
    let binary = ["mainframe.toml", "parquet_in.toml", "partner.toml", "price_list.toml"];
    let reads_text =
        |name: &&String| name.ends_with(".toml") && !name.ends_with(".test.toml") && !binary.contains(&name.as_str());
    assert_eq!(jobs.iter().filter(reads_text).count(), SHIPPED.len());
    for (job, input) in SHIPPED {
        let values = (1..=16_usize, 1..4_usize, damages(), any::<Index>(), tunings());
        let divided = divided_cases(12, values, |(count, copies, damages, encoding, tuning)| {
            let sandbox = Sandbox::tuned(tuning).with_project();
            let path = format!("sample_data/{input}");
            let has_file_trailer = ["nacha", "nem12", "bai2"].contains(&job);
            let text = sandbox.read(&path).replace('\r', "").repeat(if has_file_trailer { 1 } else { copies });
            sandbox.write(&path, encoded(&damaged(&text, &damages), encoding));
            compare(&sandbox, &format!("stages/{job}.toml"), count)
        });
        // The others may have too few records or groups to be cut.
        let is_cut =
            ["orders", "orders_short", "layout_sheet", "nacha", "nem12", "suppliers", "merge_by_day"].contains(&job);
        assert!(divided > 0 || !is_cut, "{job} was never divided");
    }
}

#[test]
fn nested_groups_with_trailers_give_the_bytes_of_one_run() {
    let values = (sound_file(), damages(), 2..=9_usize, any::<Index>(), tunings(), 0..4_usize);
    let divided = divided_cases(150, values, |(text, damages, count, encoding, tuning, variant)| {
        let job = match variant {
            0 => damage::JOB.replace(r#"delimiter = ",","#, r#"on_mismatch = "warn","#),
            1 => damage::JOB.replace(r#"parent = "region","#, r#"parent = "region", min = 2,"#),
            _ => damage::JOB.to_owned(),
        };
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", job).write("in.txt", encoded(&damaged(&text, &damages), encoding));
        compare(&sandbox, "job.toml", count)
    });
    assert!(divided > 60, "{divided}");
}

#[test]
fn json_objects_on_one_line_or_several_give_the_bytes_of_one_run() {
    let objects = prop::sample::select(vec![
        "{\"id\":1,\"items\":[{\"qty\":2},{\"qty\":3}]}\n",
        "{\"id\":4,\"items\":[{\"qty\":\"x\"}]}\r\n",
        "{\n\"id\":5,\n\"items\":[\n{\"qty\":6},\n{\"qty\":7}\n]\n}\n",
        "{\"id\":8,\"items\":[{\"qty\":9}]}",
        "{\"id\":10,\"items\":[\n",
        "\n",
    ]);
    let values = (prop::collection::vec(objects, 1..60), any::<bool>(), 2..=5_usize, tunings());
    let divided = divided_cases(30, values, |(objects, counts_lines, count, tuning)| {
        let job = format!(
            "stage = [
              {{ name = 'input', type = 'read', path = 'in', format = '{}', record = [
                {{ name = 'order', fields = ['id: int'] }}, {{ name = 'items', parent = 'order', fields = ['qty: int'] }},
              ] }},
              {{ name = 'output', type = 'write', path = 'out/items.json', columns = ['@line', '*'] }},
              {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }},
            ]",
            if counts_lines { "jsonl" } else { "json" }
        );
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", job).write("in", objects.concat());
        compare(&sandbox, "job.toml", count)
    });
    assert!(divided > 15, "{divided}");
}

/// This job has every stage that holds or remembers rows. Only the file's own trailer closes its records.
const STATEFUL_JOB: &str = r#"stage = [
  { name = "parts", type = "read", path = "parts.csv", columns = ["part", "price: int"] },
  { name = "input", type = "read", path = "in.txt", record = [
    { name = "order", tag = "H", fields = ["order: int"] },
    { name = "item", tag = "L", parent = "order", fields = ["parts", "qty: int"] },
    { name = "end", tag = "T", fields = ["lines: int?", "most: int?"], controls = { lines = "lines()", most = "count(order)" } },
  ] },
  { name = "each", type = "explode", column = "parts", separator = "+", as = "part" },
  { name = "priced", type = "lookup", reference = "parts", on = ["part"] },
  { name = "whole", type = "whole_groups", of = "order" },
  { name = "by_part", type = "write", path = "out/parts/{part}.csv" },
  { name = "sorted", type = "sort", from = "whole", by = ["qty desc"] },
  { name = "once", type = "dedupe", by = ["order", "part"] },
  { name = "kept", type = "write", path = "out/kept.csv" },
  { name = "numbered", type = "transform", from = "each", select = ["*", "row_number() AS n", "lag(qty) AS before", "current_date AS day"] },
  { name = "odd", type = "validate", rules = [{ check = "n % 7 <> 0" }] },
  { name = "log", type = "write", path = "out/log.csv", mode = "append" },
  { name = "totals", type = "aggregate", from = "priced", by = ["part"], select = ["sum(qty * price) AS total"] },
  { name = "sums", type = "write", path = "out/sums.csv" },
  { name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.txt" },
  { name = "bad_parts", type = "rebuild", rejects_of = "parts", path = "out/bad_parts.csv" },
]"#;

#[test]
fn stages_that_hold_or_remember_rows_give_the_bytes_of_one_run() {
    let orders = prop::collection::vec(prop::collection::vec(("[a-d](\\+[a-c]){0,2}", 0..6_u8), 0..5), 1..20);
    let values = (orders, damages(), 2..=7_usize, tunings(), any::<bool>(), 0..4_u8);
    let divided = divided_cases(50, values, |(orders, damages, count, tuning, is_stated, variant)| {
        let lines =
            |items: &[(String, u8)]| items.iter().map(|(parts, qty)| format!("L,{parts},{qty}\n")).collect::<String>();
        let text: String =
            orders.iter().enumerate().map(|(order, items)| format!("H,{order}\n{}", lines(items))).collect();
        let controls = if is_stated { format!("{},{}", text.lines().count() + 1, orders.len()) } else { String::new() };
        let sandbox = Sandbox::tuned(tuning);
        // With units, a reject on another branch makes the merge run the job alone.
        let job = match variant {
            0 => STATEFUL_JOB.to_owned(),
            _ => STATEFUL_JOB.replace(r#"type = "whole_groups", of = "order""#, r#"type = "transform""#),
        };
        sandbox.write("job.toml", job).write("parts.csv", "part,price\na,1\nb,2\nc,3\nd,x\n");
        sandbox.write("in.txt", format!("{}T,{controls}\n", damaged(&text, &damages)));
        compare(&sandbox, "job.toml", count)
    });
    assert!(divided > 20, "{divided}");
}

#[test]
fn a_flat_file_is_cut_unless_it_is_packed() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("title\nn,m\n{}", "1,2\nx,3\n".repeat(5000))).shell(0, "gzip -k in.csv");
    for (keys, busy) in
        [(r#""in.csv", multiline = false"#, 5), (r#""in.csv""#, 5), (r#""in.csv.gz", multiline = false"#, 1)]
    {
        let job = format!(
            r#"stage = [
              {{ name = "input", type = "read", path = {keys}, columns = ["n: int", "m"] }},
              {{ name = "output", type = "write", path = "out/clean.csv" }},
              {{ name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.csv" }},
            ]"#
        );
        assert_eq!(compare(sandbox.write("job.toml", job), "job.toml", 5).unwrap(), busy, "{keys}");
    }
}

/// Makes a job for a file with a header row. Without `keeps_rejects`, a bad record ends the run.
fn below_a_header_row(sandbox: &Sandbox, keys: &str, keeps_rejects: bool, text: impl AsRef<[u8]>) {
    let rejects = "{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' }";
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.csv'{keys} }},
          {{ name = 'output', type = 'write', path = 'out/clean.csv', columns = ['@line', '*'] }},
          {}
        ]",
        if keeps_rejects { rejects } else { "" }
    );
    sandbox.write("job.toml", job).write("in.csv", text);
}

#[test]
fn values_that_span_lines_and_stray_quotes_give_the_bytes_of_one_run() {
    let odd_lines = prop::sample::select(vec![
        "2,\"two\nlines\"\n",
        "3,\"a\n4,b\n5,c\n6,\"\"d\"\"\n\"\n",
        "7,\"opens\n",
        "8,closes\"\n",
        "\"\n",
        "9,escaped\\\n",
        "n,m\n",
        "one field\n",
        "\0\0\0\n",
    ]);
    let lines = prop::collection::vec(prop_oneof![Just("1,plain\n"), odd_lines], 1..30);
    let keys = prop::sample::select(vec!["", ", multiline = true", ", escape = '\\'"]);
    let values = (lines, keys, any::<bool>(), 2..=5_usize, any::<Index>(), tunings());
    let divided = divided_cases(80, values, |(lines, keys, keeps_rejects, count, encoding, tuning)| {
        // Long lines keep the search for a cut from starting at the top of the file, where it could not go wrong.
        let text = format!("n,m\n{}", lines.concat().replace("plain", &"p".repeat(5000)));
        let sandbox = Sandbox::tuned(tuning);
        below_a_header_row(&sandbox, keys, keeps_rejects, encoded(&text, encoding));
        compare(&sandbox, "job.toml", count)
    });
    assert!(divided > 20, "{divided}");
}

#[test]
fn the_merge_runs_alone_only_if_a_cut_is_inside_a_value() {
    let rows = "1,plain\n".repeat(3000);
    for (text, busy) in [
        ("2,\"two\nlines, \"\"quoted\"\"\"\n".repeat(3000), 2),
        (format!("7,\"never closes\n{rows}"), 2),
        (format!("{rows}7,\"opens\n{rows}8,closes\"\n{rows}"), 0),
        (format!("7,\"opens\n{rows}\"\"x\"\"\n{rows}n,other\n{rows}8,closes\"\n"), 0),
    ] {
        let sandbox = Sandbox::tuned(TUNINGS[2]);
        below_a_header_row(&sandbox, ", multiline = true", true, format!("n,m\n{text}"));
        assert_eq!(compare(&sandbox, "job.toml", 2).unwrap(), busy, "{}", &text[..20]);
    }
}

#[test]
fn no_cut_hides_a_footer_or_a_hole() {
    for text in ["n,m\n1,a\n2,b\n3,c\nthe end of it\nand of all\n", "n,m\n1,a\n2,b\n3,c\n\0\0\0\0\0\n4,d\n5,e\n6,f\n"] {
        let sandbox = Sandbox::new();
        below_a_header_row(&sandbox, "", true, text);
        compare(&sandbox, "job.toml", 8).unwrap();
    }
}

#[test]
fn joined_padded_and_cut_files_give_the_bytes_of_one_run() {
    let rows = "1,a\nx,b\rc\n".repeat(3000);
    for (keys, text, busy) in [
        ("", format!("n,m\n{rows}\x1a\u{feff}n,m\n{rows}\x1a\0\0"), 4),
        (", escape = '\\'", format!("n,m\n{}", rows.replace('a', "a\\,b")), 4),
        (", skip_footer = 2", format!("n,m\n{rows}\n(6000 rows)\n"), 1),
        ("", format!("n,m\n1\n{rows}2"), 0),
    ] {
        let job = format!(
            r#"stage = [
              {{ name = "input", type = "read", path = "in.csv", multiline = false, columns = ["n: int", "m"]{keys} }},
              {{ name = "output", type = "write", path = "out/clean.csv" }},
              {{ name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.csv" }},
            ]"#
        );
        let sandbox = Sandbox::new();
        assert_eq!(
            compare(sandbox.write("in.csv", text).write("job.toml", job), "job.toml", 4).unwrap(),
            busy,
            "{keys}"
        );
    }
}

#[test]
fn the_controls_of_a_file_are_checked_over_all_its_shards() {
    let sandbox = Sandbox::new().with_project();
    let path = "sample_data/nacha/payroll.ach";
    assert!(compare(&sandbox, "stages/nacha.toml", 8).unwrap() > 1);
    sandbox.write(path, sandbox.read(path).replace("\n90000", "\n90009"));
    assert_eq!(compare(&sandbox, "stages/nacha.toml", 8).unwrap(), 0);
    assert!(sandbox.expect(0, "merge stages/nacha.toml --work-dir work").contains("control_mismatch"));
}

fn under_a_header(stages: &str, input: &str) -> Sandbox {
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.txt', record = [
            {{ name = 'h', tag = 'H', fields = ['id'] }},
            {{ name = 'l', tag = 'L', parent = 'h', fields = ['n: int'] }},
            {{ name = 't', tag = 'T', closes = 'h', fields = ['count: int'], controls = {{ count = 'count(l)' }} }},
          ] }},
          {stages},
          {{ name = 'output', type = 'write', path = 'out/clean.csv' }},
        ]"
    );
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.txt", input);
    sandbox
}

#[test]
fn a_row_ends_a_sharded_run_only_if_it_would_end_a_single_one() {
    let stages = "{ name = 'rejects', type = 'rebuild', from = 'input.reject', path = 'out/bad' },
        { name = 'strict', type = 'validate', from = 'input.l', rules = [{ check = 'n < 9' }] }";
    for (count, exit) in [(3, 1), (4, 0)] {
        let sandbox = under_a_header(stages, &format!("H,a\nL,9\nL,1\nL,2\nT,{count}\n"));
        assert_eq!(compare(&sandbox, "job.toml", 2).unwrap(), 0);
        sandbox.expect(exit, "merge job.toml --work-dir work");
    }
}

#[test]
fn a_restored_header_is_one_group_in_all_shards() {
    let stages = "{ name = 'records', type = 'restore' },
        { name = 'rule', type = 'validate', rules = [{ check = 'n <> 2' }], on_reject = 'drop' },
        { name = 'whole', type = 'whole_groups', on_reject = 'drop' }";
    assert_eq!(compare(&under_a_header(stages, "H,a\nL,2\nL,1\nL,3\nL,4\nT,4\n"), "job.toml", 2).unwrap(), 2);
}

#[test]
fn a_header_that_all_shards_share_is_written_once_with_all_its_reasons() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'h', tag = 'H', fields = ['id: int'] }, { name = 'l', tag = 'L', parent = 'h', fields = ['n: int'] },
      ] },
      STAGES
      { name = 'output', type = 'write', path = 'out/clean.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' },
    ]";
    let restoring = "{ name = 'records', type = 'restore' }, { name = 'rule', type = 'validate', rules = [{ check = '@line > 1' }] },";
    let lines = "L,1\nL,x\n".repeat(50);
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", format!("H,1\n{lines}")).write("job.toml", job.replace("STAGES", ""));
    assert!(sandbox.expect(0, "check job.toml").ends_with("end in the merge: output, rejects\n"));
    assert_eq!(compare(&sandbox, "job.toml", 3).unwrap(), 3);
    compare(sandbox.write("job.toml", job.replace("STAGES", restoring)), "job.toml", 3).unwrap();
    sandbox.write("in.txt", format!("H,x\n{lines}")).write("job.toml", job.replace("STAGES", ""));
    compare(&sandbox, "job.toml", 3).unwrap();
}

#[test]
fn the_reject_file_of_a_workbook_shows_the_reasons_that_a_shard_gave() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.xlsx', columns = ['n: int', 'm'] },
      { name = 'output', type = 'write', path = 'out/clean.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.xlsx' },
    ]";
    let convert = "stage = [{ name = 'text', type = 'read', path = 'in.csv' }, { name = 'book', type = 'write', path = 'in.xlsx' }]";
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n,m\n1,a\nx,b\n").write("convert.toml", convert).expect(0, "run convert.toml");
    assert_eq!(compare(sandbox.write("job.toml", job), "job.toml", 2).unwrap(), 1);
}

#[test]
fn shards_must_agree_on_a_secret_that_they_compute_with_and_do_not_store_it() {
    let sandbox = under_a_header(
        "{ name = 'salted', type = 'transform', select = ['md5(${env:SALT} || n) AS n'] }",
        "H,a\nL,1\nT,1\n",
    );
    let messages = sandbox.shell(1, "SALT=hunter2 stagerun job.toml --shard 1/1 --work-dir w; ! grep -r hunter w; SALT=hunter3 stagerun merge job.toml --work-dir w");
    assert!(messages.contains("another value of a secret") && !messages.contains("hunter"), "{messages}");
}

const ORDERS: &str = "stages/orders.toml --work-dir work";

fn with_shards(shards: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new().with_project();
    for shard in shards {
        sandbox.expect(0, &format!("run {ORDERS} --shard {shard}"));
    }
    sandbox
}

#[test]
fn the_merge_refuses_shards_that_are_missing_foreign_stale_or_damaged() {
    let sandbox = with_shards(&["2/4", "4/4"]);
    assert!(sandbox.expect(1, &format!("merge {ORDERS}")).contains("lacks 2 shards: `1/4`, `3/4`"));
    for (change, flags, message) in [
        ("true", " -p output_file=x.csv", r#"`output_file` was "orders.csv", and is "x.csv""#),
        ("echo '# new' >> stages/orders.toml", "", "from another job"),
        ("echo L,B254,1 >> sample_data/orders/orders.txt", "", "orders.txt has changed"),
        ("touch -d 2001-01-01 sample_data/orders/parts.txt", "", "parts.txt has changed"),
        ("stagerun run stages/orders.toml --work-dir work --shard 1/3", "", "has shards of 2 and of 3"),
        ("truncate -s -9 work/shard-1-of-2", "", "shard-1-of-2 is damaged"),
        ("sed -i s/0002,B254/0002,B255/ work/shard-1-of-2", "", "a checksum is wrong"),
        (
            "printf '\\77' | dd of=work/shard-2-of-2 bs=1 seek=$(($(head -1 work/shard-2-of-2 | wc -c) + 4)) conv=notrunc",
            "",
            "a checksum is wrong",
        ),
    ] {
        let sandbox = with_shards(&["1/2", "2/2"]);
        sandbox.shell(0, change);
        let messages = sandbox.expect(1, &format!("merge {ORDERS}{flags}"));
        assert!(messages.contains(message) && !sandbox.path("out").exists(), "{change}: {messages}");
    }
}

#[test]
fn a_retried_merge_reports_no_rejects() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.csv', columns = ['n: int'] },
      { name = 'output', type = 'write', path = 'out/all.csv', mode = 'append' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", "n\n1\nx\n").expect(0, "run job.toml --shard 1/1 --work-dir work");
    let merge = "merge job.toml --work-dir work --reject-exit-code 9";
    sandbox.expect(9, merge);
    assert!(!sandbox.expect(0, merge).contains("NO ROW"));
    assert_eq!([sandbox.read("out/all.csv"), sandbox.read("out/bad.csv")], ["n\n1\n", "n\nx\n"]);
}

#[test]
fn a_shard_may_run_beside_its_own_retry() {
    let sandbox = with_shards(&["1/2", "2/2"]);
    let retries: Vec<_> =
        (0..6).map(|n| sandbox.command(&format!("run {ORDERS} --shard {}/2", 1 + n % 2)).spawn().unwrap()).collect();
    sandbox.expect(0, &format!("merge {ORDERS}"));
    for retry in retries {
        checked(0, &retry.wait_with_output().unwrap());
    }
    sandbox.expect(0, "run stages/orders.toml -p output_dir=single -p reject_dir=single");
    assert_eq!(sandbox.read("out/orders.csv"), sandbox.read("single/orders.csv"));
    assert_eq!(sandbox.read("out/orders.rej"), sandbox.read("single/orders.rej"));
}

#[test]
fn the_reject_limit_holds_for_the_whole() {
    let sandbox = with_shards(&["1/3 --max-rejects 0", "2/3", "3/3"]);
    sandbox.expect(3, &format!("merge {ORDERS} --max-rejects 2"));
    assert!(!sandbox.path("out/orders.csv").exists());
    sandbox.expect(0, &format!("merge {ORDERS} --max-rejects 3"));
}

#[test]
fn shards_refuse_a_pipe_and_a_clock_of_their_own() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", STATEFUL_JOB.replace("in.txt", "-")).write("parts.csv", "part,price\n");
    assert!(sandbox.expect(2, "run job.toml --shard 1/2 --work-dir work").contains("the same --now"));
    assert!(sandbox.expect(1, "run job.toml --shard 1/2 --work-dir work --now 2024-01-01").contains("only once"));
    assert!(sandbox.expect(2, "run job.toml --shard 0/2 --work-dir work").contains("K from 1"));
}

#[test]
fn check_says_where_each_stage_would_run() {
    let messages = Sandbox::new().write("job.toml", STATEFUL_JOB).expect(0, "check job.toml");
    let expected = "  whole in each shard: parts\n  in the shards: input, each, priced, whole\n  \
        in the shards, and end in the merge: by_part, sorted\n  \
        in the merge: once, kept, numbered, odd, log, totals, sums, rejects, bad_parts\n";
    assert!(messages.ends_with(expected), "{messages}");
}

#[test]
fn edi_is_cut_between_transactions_groups_and_interchanges() {
    let one_group = Sandbox::new().with_project().read("sample_data/x12_850/orders.edi");
    let (isa, rest) = one_group.split_at(one_group.find("GS*").unwrap());
    let (group, iea) = rest.split_at(rest.find("IEA*").unwrap());
    let three_groups = format!("{isa}{}{}", group.repeat(3), iea.replace("IEA*1", "IEA*3"));
    let no_group = Sandbox::new().with_project().read("sample_data/edifact_orders/orders.edi");
    let inputs = [
        ("x12_850", one_group.replace('\n', "")),
        ("x12_850", three_groups),
        ("x12_850", format!("{one_group}{}{one_group}", one_group.replace('*', "|"))),
        ("edifact_orders", no_group.repeat(3)),
        ("edifact_orders", no_group),
    ];
    for (job, text) in inputs {
        let sandbox = Sandbox::new().with_project();
        sandbox.write(&format!("sample_data/{job}/orders.edi"), &text);
        assert!(compare(&sandbox, &format!("stages/{job}.toml"), 4).unwrap() > 1, "{text}");
    }
}

#[test]
fn the_merge_removes_the_notes_that_shards_leave_for_each_other() {
    let job = "stage = [{ name = 'input', type = 'read', path = 'in.csv' }, { name = 'all', type = 'write', path = 'out.csv' }]";
    let sandbox = Sandbox::new();
    for rows in [300, 400] {
        sandbox.write("job.toml", job).write("in.csv", format!("a,b\n{}", "1,2\n".repeat(rows)));
        sandbox.shell(0, "for k in 1 2; do stagerun run job.toml --work-dir work --shard $k/2; done");
    }
    assert!(sandbox.list("work").len() > 2);
    sandbox.expect(0, "merge job.toml --work-dir work");
    assert_eq!(sandbox.list("work"), ["shard-1-of-2", "shard-2-of-2"]);
}
