//! Feeding rejects back.

use std::time::Duration;

use proptest::prelude::*;

use crate::sandbox::{PROJECT, Sandbox, seeded, tunings, wait_until};

pub const ORDERS: &str = "$PROJECT/stages/orders.toml -p input_dir=. -p lookup_dir=.";

pub fn after_orders(orders: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("orders.txt", orders).write("parts.txt", "P1\n").expect(0, &format!("run {ORDERS}"));
    sandbox
}

/// Returns the rows of an output and of all its replays, sorted.
fn delivered(sandbox: &Sandbox, stem: &str) -> Vec<String> {
    let names = sandbox
        .list("out")
        .into_iter()
        .filter(|name| name.starts_with(stem) && name.ends_with(".csv") && !name.contains("reasons"));
    let mut rows: Vec<String> = names
        .flat_map(|name| sandbox.read(&format!("out/{name}")).lines().skip(1).map(str::to_owned).collect::<Vec<_>>())
        .collect();
    rows.sort();
    rows
}

#[test]
fn each_replay_delivers_only_the_rows_that_are_newly_clean() {
    let sandbox = after_orders("H,1\nL,P1,1\nL,P2,2\nH,2\nL,P3,3\n");
    let replay = format!("replay {ORDERS}");
    sandbox.write("parts.txt", "P2\n").expect(0, &format!("{replay} --dry-run"));
    assert!(!sandbox.path("out/orders.replay-1.csv").exists());
    sandbox.expect(0, &replay);
    sandbox.expect(0, &replay);
    assert!(sandbox.read("out/orders.rej.reasons.csv").contains("2,./orders.txt,5,known,not_found"));
    sandbox.write("parts.txt", "P3\n").expect(0, &replay);
    assert!(sandbox.expect(0, &replay).contains("no rejects"));
    assert_eq!(
        sandbox.list("out"),
        [
            "orders.csv",
            "orders.rej",
            "orders.rej.audit.jsonl",
            "orders.rej.reasons.csv",
            "orders.rej.state.json",
            "orders.replay-1.csv",
            "orders.replay-2.csv"
        ]
    );
    assert_eq!(sandbox.read("out/orders.replay-2.csv"), "cust_no,part_no,qty\n2,P3,3\n");
    assert_eq!(sandbox.read("out/orders.rej"), "");
}

#[test]
fn a_file_mended_in_an_editor_replays_and_its_reasons_name_the_first_lines() {
    let sandbox = after_orders("H;1\nL;P1;1\nL;P2;2\nL;P3;3\nH;2\nL;P1;1\nL;P4;4\nL;P5;5\n");
    sandbox
        .write("out/orders.rej", "H;1\r\nL;P1;3\r\n\r\nH;2\r\nL;P4;4\r\nL;P1;9\r\nL;P5;5")
        .expect(0, &format!("replay {ORDERS}"));
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), "cust_no,part_no,qty\n1,P1,3\n2,P1,9\n");
    let reasons = sandbox.read("out/orders.rej.reasons.csv");
    assert!(reasons.contains("2,./orders.txt,7,") && reasons.contains("3,./orders.txt,8,"), "{reasons}");
}

#[test]
fn a_replay_is_refused_where_it_cannot_be_right() {
    let sandbox = after_orders("H,1\nL,P1,1\nL,P2,2\n");
    let replay = format!("replay {ORDERS}");
    assert!(sandbox.expect(1, &replay.replace("orders.toml", "orders_short.toml")).contains("written by another job"));
    sandbox.expect(3, &format!("run {ORDERS} --max-rejects 0"));
    assert!(sandbox.expect(2, &replay).contains("never went out"));
    std::fs::remove_file(sandbox.path("out/orders.rej.state.json")).unwrap();
    assert!(sandbox.expect(1, &replay).contains("Put it back"));
}

fn job(middle: &str) -> String {
    format!(
        "params = {{ limit = 5, password = 'hunter2' }}
        stage = [
          {{ name = 'input', type = 'read', path = 'in.csv' }},
          {middle}
          {{ name = 'output', type = 'write', path = 'out/x.csv', mode = 'append' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }},
        ]"
    )
}

const RULE: &str = "{ name = 'small', type = 'validate', rules = [{ check = 'CAST(n AS int) < ${limit}' }] },";

#[test]
fn a_job_that_merges_or_splits_rows_needs_partial() {
    let explode = "{ name = 'each', type = 'explode', column = 'n', separator = ':' },";
    for (middle, is_refused) in [
        (format!("{RULE} {{ name = 'once', type = 'dedupe', by = 'n' }},"), true),
        (format!("{explode} {RULE}"), true),
        (format!("{explode} {RULE} {{ name = 'whole', type = 'whole_groups' }},"), false),
        (format!("{RULE} {explode}"), false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", "n\n1\n7\n").write("job.toml", job(&middle)).expect(0, "run job.toml");
        assert_eq!(
            sandbox.expect(0, "check job.toml").contains("both delivered and rejected"),
            is_refused && middle.contains("explode")
        );
        sandbox.expect(if is_refused { 2 } else { 0 }, "replay job.toml -p limit=9");
        sandbox.expect(0, "replay job.toml -p limit=9 --partial");
        assert_eq!(delivered(&sandbox, "x"), ["1", "7"]);
    }
}

#[test]
fn a_replay_has_its_runs_parameters_and_columns_and_no_secret_is_stored() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in.csv", "n,note\nx,\"a\n1,z\n2,b\"c,\"d\n")
        .write("job.toml", job(RULE))
        .expect(0, "run job.toml -p limit=9");
    assert!(!sandbox.read("out/bad.state.json").contains("hunter2"));
    sandbox.write("in.csv", "n,note\n1,\"a\n2,\"b\"\nx,c\"\n").expect(0, "run job.toml -p limit=9");
    sandbox.shell(0, "rm in.csv; sed 's/^x/7/' out/bad > mended; mv mended out/bad; stagerun replay job.toml");
    assert_eq!(sandbox.read("out/x.replay-1.csv"), "n,note\n7,\"c\"\"\"\n");
    assert_eq!(sandbox.read("out/bad"), "n,note\n1,\"a\n");
}

#[test]
fn an_archived_file_replays_in_its_place() {
    let sandbox = after_orders("H,1\nL,P2,2\nL,P3,3\n");
    sandbox.write("orders.txt", "H,2\nL,P4,4\n").write("parts.txt", "P2\n").expect(0, &format!("run {ORDERS}"));
    let archived = format!("out/archive/{}", sandbox.list("out/archive")[0]);
    sandbox.expect(0, &format!("replay {ORDERS} --rejects {archived}"));
    assert_eq!(delivered(&sandbox, "orders"), ["1,P2,2"]);
    assert_eq!([&archived, "out/orders.rej"].map(|name| sandbox.read(name)), ["H,1\nL,P3,3\n", "H,2\nL,P4,4\n"]);
}

#[test]
fn computed_trailers_are_computed_again_and_failed_ones_are_checked_again() {
    let sandbox = Sandbox::new();
    let job = "$PROJECT/stages/layout_sheet.toml -p input=in.txt";
    sandbox
        .write("in.txt", "HA\nLx     0000001\nLy     0000000\nT0020000000001\nHB\nLz     0000005\nT0010000000009\n")
        .expect(0, &format!("run {job}"));
    sandbox
        .write("out/rejects/in.txt", sandbox.read("out/rejects/in.txt").replace("y     0000000", "y     0000007"))
        .expect(0, &format!("replay {job}"));
    assert_eq!(sandbox.read("out/accepted/in.replay-1.txt"), "HA\nLy     0000007\nT0010000000007\n");
    sandbox.expect(0, &format!("replay {job} --accept-controls"));
    assert_eq!(sandbox.read("out/accepted/in.replay-2.txt"), "HB\nLz     0000005\nT0010000000005\n");
    assert_eq!(sandbox.list("out/rejects"), ["in.txt.audit.jsonl", "in.txt.state.json"]);
}

#[test]
fn a_header_that_was_only_context_gives_no_row() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "H,1\nL,x\nH,y\nL,2\n").write(
        "job.toml",
        "stage = [
          { name = 'input', type = 'read', path = 'in.txt', record = [
            { name = 'order', tag = 'H', fields = 'id: int' }, { name = 'item', tag = 'L', parent = 'order', fields = 'n: int' },
          ] },
          { name = 'orders', type = 'write', from = 'input.order', path = 'out/orders.csv' },
          { name = 'items', type = 'write', from = 'input.item', path = 'out/items.csv' },
          { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' },
        ]",
    );
    sandbox.expect(0, "run job.toml");
    sandbox.write("out/bad", "H,1\nL,1\nH,2\nL,2\n").expect(0, "replay job.toml");
    assert_eq!([delivered(&sandbox, "orders"), delivered(&sandbox, "items")], [["1", "2"], ["1,1", "2,2"]]);
}

#[test]
fn every_shipped_job_replays_and_delivers_nothing_unmended() {
    let sandbox = Sandbox::new();
    sandbox
        .shell(0, &format!("cp -R '{PROJECT}/sample_data' .; echo ../x,1 >> sample_data/split_by_header/export.csv"));
    sandbox.write("sample_data/merge_by_day/a_20240102_1.csv", "id,n\n1,2\n3,4\n5,6,7\n");
    sandbox.shell(0, "echo 5,someday,North,1,1.00 >> sample_data/parquet/sales.csv");
    // The partner's job needs servers, and is replayed in a test that has them.
    let is_runnable = |name: &&String| name.ends_with(".toml") && !name.contains(".test.") && *name != "partner.toml";
    for name in sandbox.list(&format!("{PROJECT}/stages")).iter().filter(is_runnable) {
        let job = format!("$PROJECT/stages/{name}{}", if name == "nacha.toml" { " -p max_amount=5000" } else { "" });
        sandbox.shell(0, "rm -rf out");
        if name == "parquet_in.toml" {
            sandbox.expect(0, "run $PROJECT/stages/parquet_out.toml");
        }
        assert!(!sandbox.expect(0, &format!("check {job}")).contains("warning"), "{name}");
        sandbox.expect(0, &format!("run {job}"));
        let outputs =
            || sandbox.shell(0, "find out -type f ! -name '*.state.json' ! -name '*.audit.jsonl' | sort | xargs cksum");
        let before = outputs();
        assert!(sandbox.expect(0, &format!("replay {job}")).contains("Finished"), "{name}");
        assert_eq!(outputs(), before, "{name}");
    }
}

#[test]
fn of_two_replays_at_once_only_one_delivers() {
    let sandbox = after_orders("H,1\nL,P2,2\n");
    sandbox.shell(0, "rm parts.txt; mkfifo parts.txt");
    let first = sandbox.command(&format!("replay {ORDERS}")).spawn().unwrap();
    wait_until(|| sandbox.path("out/.orders.rej.stagerun-new").exists());
    assert!(sandbox.expect(1, &format!("replay {ORDERS}")).contains("another run"));
    sandbox.write("parts.txt", "P2\n");
    assert!(first.wait_with_output().unwrap().status.success());
    assert_eq!(delivered(&sandbox, "orders"), ["1,P2,2"]);
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(25) })]

    #[test]
    fn mends_and_replays_some_of_them_killed_deliver_what_one_run_would(
        lines in prop::collection::vec("H,[1-3]|L,P[1-8],[12]|L,P[1-8],[12]|L,P[1-8],[12x]", 1..60),
        steps in prop::collection::vec((2..9_u8, prop::option::of(0..20_000_u64)), 1..8),
        tuning in tunings(),
    ) {
        let sandbox = Sandbox::tuned(tuning);
        let mut master = "P1\n".to_owned();
        let orders = lines.join("\n");
        sandbox.write("orders.txt", &orders).write("parts.txt", &master).expect(0, &format!("run {ORDERS}"));
        for (part, life) in steps {
            master += &format!("P{part}\n");
            let mut child = sandbox.write("parts.txt", &master).command(&format!("replay {ORDERS}")).spawn().unwrap();
            if let Some(micros) = life {
                std::thread::sleep(Duration::from_micros(micros));
                child.kill().unwrap();
            }
            child.wait_with_output().unwrap();
        }
        sandbox.expect(0, &format!("replay {ORDERS}"));
        let once = Sandbox::new();
        once.write("orders.txt", &orders).write("parts.txt", &master).expect(0, &format!("run {ORDERS}"));
        prop_assert_eq!(delivered(&sandbox, "orders"), delivered(&once, "orders"));
        prop_assert_eq!(sandbox.read("out/orders.rej"), once.read("out/orders.rej"));
        prop_assert_eq!(sandbox.read("out/orders.rej.reasons.csv"), once.read("out/orders.rej.reasons.csv"));
    }
}

#[test]
fn a_state_file_of_version_1_is_understood() {
    let sandbox = Sandbox::new();
    let state = r#"{"version":1,"made_by":{"job":"/gone/job.toml","digest":"","params":{"limit":"9"},"now":0},"source":"input",
        "file":{"path":"in.csv","name":"in.csv","captures":[],"delimiter":";","usual_width":0,"columns":["n","m"],
        "top":3943445553,"stamp":null},
        "records":[40,0,0],"run":{"delivered":true,"links":{}}}"#;
    sandbox
        .write("job.toml", job(RULE))
        .write("out/bad", "n\n7\n")
        .write("out/bad.state.json", state)
        .expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/x.replay-1.csv"), "n,m\n7,\n");
}

#[test]
fn edits_that_would_lose_double_or_misplace_a_record_need_force() {
    let replay = format!("replay {ORDERS}");
    let sandbox = after_orders("H,1\nL,P2,2\nH,2\nL,P3,3\nL,P4,4\n");
    sandbox.write("out/orders.rej", "H,1\nL,P2,2\nL,P3,3\nL,P4,4\n");
    assert!(sandbox.expect(2, &replay).contains("line 3 would go to another header"));

    sandbox.write("parts.txt", "P2\n").write("out/orders.rej", "H,1\nL,P2,2\nH,2\nL,P3,3\n");
    assert!(sandbox.expect(0, &replay).contains("no longer has 1 rejected record (source line 5)"));
    sandbox.write("out/orders.rej", "H,1\nL,P2,2\nH,2\nL,P3,3\n");
    assert!(sandbox.expect(2, &replay).contains("line 2 is like a record that an earlier replay took"));
    sandbox.expect(0, &format!("{replay} --force"));
    assert_eq!(delivered(&sandbox, "orders"), ["1,P2,2", "1,P2,2"]);
}

#[test]
fn a_file_whose_source_was_run_again_is_not_replayed() {
    let sandbox = after_orders("H,1\nL,P2,2\n");
    sandbox.write("parts.txt", "P2\n").expect(0, &format!("run {ORDERS}"));
    let archived = &sandbox.list("out/archive")[0];
    assert!(
        sandbox
            .expect(2, &format!("replay {ORDERS} --rejects out/archive/{archived}"))
            .contains("read ./orders.txt again")
    );
}

#[test]
fn a_lost_top_line_or_another_encoding_is_noticed() {
    let sandbox = Sandbox::new();
    let job = job("").replace(
        "'in.csv'",
        "'in.csv', encoding = 'latin1', header = false, skip_lines = 1, columns = ['a', 'n: int']",
    );
    sandbox.write("job.toml", job).write("in.csv", b"title\n\xfc,x\nb,y\n").expect(0, "run job.toml");
    assert!(
        sandbox.write("out/bad", b"\xfc,1\nb,y\n").expect(2, "replay job.toml").contains("lines above its records")
    );
    assert!(sandbox.write("out/bad", "title\nü,1\nb,y\n").expect(2, "replay job.toml").contains("saved as UTF-8"));
}

#[test]
fn a_page_does_not_replace_a_file_of_the_job() {
    let sandbox = after_orders("H,1\nL,P2,2\n");
    for path in ["orders.txt", "out/orders.rej", "out/orders.rej.state.json", "out/orders.csv"] {
        assert!(sandbox.expect(2, &format!("review {ORDERS} --html {path}")).contains("would replace"));
    }
}

#[test]
fn the_same_rejects_for_another_output_are_archived() {
    let sandbox = after_orders("H,1\nL,P2,2\n");
    sandbox.expect(0, &format!("run {ORDERS}"));
    assert_eq!(sandbox.list("out/archive"), [""; 0]);
    sandbox.expect(0, &format!("run {ORDERS} -p output_file=other.csv"));
    assert_eq!(sandbox.list("out/archive").len(), 3);
}

#[test]
fn check_tells_how_a_job_with_a_table_and_a_file_can_be_replayed() {
    let job = |from: &str| {
        format!(
            "stage = [
              {{ name = 'input', type = 'read', path = 'in.csv', columns = ['n: int'] }},
              {{ name = 'table', type = 'load', url = 'sqlite:db', table = 't', mode = 'append' }},
              {{ name = 'output', type = 'write', from = '{from}', path = 'all.csv' }},
              {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad.csv' }},
            ]"
        )
    };
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n\n1\nx\n").write("job.toml", job("input"));
    assert!(sandbox.expect(0, "check job.toml").contains("let the other outputs read from `table`"));
    sandbox.write("job.toml", job("table")).expect(0, "run job.toml");
    sandbox.write("bad.csv", "n\n2\n").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("all.replay-1.csv"), "n\n2\n");
}
