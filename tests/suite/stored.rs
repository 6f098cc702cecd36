//! What the last release stored still opens. `tests/stored/README.md` says how those files were made.

use serde_json::Value;

use crate::database::{Database, Kind};
use crate::sandbox::{PROJECT, Sandbox};

const HEADER: &str = "cust,part,qty,line,region,day\n";
const MONDAY_ROWS: &str = "ann,P1,1,2,north,2024-01-01\nbob,P2,4,7,north,2024-01-01\n";
const TUESDAY_ROW: &str = "cat,P1,7,2,south,2024-01-02\n";
const RUN_TUESDAY: &str = "run job.toml -p region=south --now 2024-01-02 -p input=in/tuesday.txt";
const ARCHIVED: &str = "out/archive/orders.20240101T030000Z.rej";

/// Makes a working folder as the release left it. Git keeps no times, so the inputs get theirs again.
fn left_by_release(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(
        0,
        &format!(
            r#"cp -R '{PROJECT}/tests/stored/project/.' '{PROJECT}/tests/stored/{name}/.' .
            touch -d 2024-01-01T00:00:00Z in/*
            for file in $(grep -rl @FOLDER@ .); do sed "s|@FOLDER@|$(pwd -P)|g" $file >filled; mv filled $file; done"#
        ),
    );
    sandbox
}

/// Returns the source line and the code of each reason beside a reject file.
fn reasons(sandbox: &Sandbox, rejects: &str) -> Vec<String> {
    let mut reasons = csv::Reader::from_path(sandbox.path(&format!("{rejects}.reasons.csv"))).unwrap();
    reasons.records().map(Result::unwrap).map(|reason| format!("{} {}", &reason[2], &reason[4])).collect()
}

fn prices(database: &Database) -> Vec<String> {
    database.rows("SELECT part, price FROM prices ORDER BY part")
}

fn has_no_journal(sandbox: &Sandbox) -> bool {
    !sandbox.list("out").iter().any(|name| name.ends_with(".stagerun-claim") || name.ends_with(".stagerun-new"))
}

#[test]
fn its_rejects_are_reviewed_with_their_reasons() {
    let shown = left_by_release("plain").expect(0, "review job.toml");
    for part in
        ["4 rejected records", "H;bob", r#"part "P8" is not in parts.csv"#, r#"qty "six" is not a whole number"#]
    {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn its_rejects_are_replayed_with_their_lines_parameters_and_date() {
    let sandbox = left_by_release("plain");
    let mended = sandbox.read("out/orders.rej").replace("three", "3");
    sandbox.write("out/orders.rej", mended).write("parts.csv", "part\nP1\nP2\nP9\n").expect(0, "replay job.toml");
    let rows = "ann,P2,3,4,north,2024-01-01\nbob,P9,5,8,north,2024-01-01\n";
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), format!("{HEADER}{rows}"));
    assert_eq!(sandbox.read("out/orders.rej"), "H;ann\nL;P8;2\nT;1\nH;bob\nL;P1;six\nT;1\n");
    assert_eq!(reasons(&sandbox, "out/orders.rej"), ["3 not_found", "9 bad_value"]);
}

#[test]
fn edits_from_its_review_page_are_replayed_and_stay_in_the_audit_log() {
    let sandbox = left_by_release("edited");
    let log = sandbox.read("out/orders.rej.audit.jsonl");
    sandbox.expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), format!("{HEADER}ann,P2,3,4,north,2024-01-01\n"));
    assert_eq!(reasons(&sandbox, "out/orders.rej"), ["3 not_found", "8 not_found"]);
    assert!(sandbox.read("out/orders.rej.audit.jsonl").starts_with(&log));
}

#[test]
fn a_replay_carries_on_from_its_replay() {
    let sandbox = left_by_release("replayed");
    let first = sandbox.read("out/orders.replay-1.csv");
    sandbox.write("parts.csv", "part\nP1\nP2\nP8\n").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), first);
    assert_eq!(sandbox.read("out/orders.replay-2.csv"), format!("{HEADER}ann,P8,2,3,north,2024-01-01\n"));
    assert_eq!(reasons(&sandbox, "out/orders.rej"), ["8 not_found"]);
}

#[test]
fn a_night_that_it_archived_is_replayed_when_named() {
    let sandbox = left_by_release("archived");
    let tuesday = sandbox.read("out/orders.rej");
    sandbox.write("parts.csv", "part\nP1\nP2\nP7\nP9\n").expect(0, &format!("replay job.toml --rejects {ARCHIVED}"));
    let rows = "ann,P2,3,4,north,2024-01-01\nbob,P9,5,8,north,2024-01-01\n";
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), format!("{HEADER}{rows}"));
    assert_eq!(reasons(&sandbox, ARCHIVED), ["3 not_found"]);
    assert_eq!(sandbox.read("out/orders.rej"), tuesday);
}

#[test]
fn the_rejects_of_a_night_that_it_archived_are_still_open() {
    let shown = left_by_release("archived").expect(0, "review job.toml");
    assert!(["4 rejected records", "L;P7;8", "L;P9;5"].iter().all(|part| shown.contains(part)), "{shown}");
}

#[test]
fn its_audit_log_tells_what_became_of_a_record() {
    for name in ["edited", "replayed", "archived"] {
        let sandbox = left_by_release(name);
        // `trace` learns where the reject files are from the history, which the release did not keep.
        sandbox.write("in/wednesday.txt", "H;dan\nL;P1;9\nT;1\n").expect(0, "run job.toml -p input=in/wednesday.txt");
        let story = sandbox.expect(0, "trace six");
        assert!(
            ["L;P1;six", "operator", "cancelled by phone"].iter().all(|part| story.contains(part)),
            "{name}: {story}"
        );
    }
}

#[test]
fn a_file_that_it_appended_to_takes_the_next_night() {
    let sandbox = left_by_release("plain");
    let monday = sandbox.read("out/orders.rej");
    sandbox.expect(0, RUN_TUESDAY);
    assert!(sandbox.expect(0, RUN_TUESDAY).contains("--again"));
    assert_eq!(sandbox.read("out/orders.csv"), format!("{HEADER}{MONDAY_ROWS}{TUESDAY_ROW}"));
    assert!(sandbox.tree("out/archive").values().any(|bytes| *bytes == monday.as_bytes().escape_ascii().to_string()));
}

#[test]
fn a_table_that_it_appended_to_takes_the_next_night_and_a_late_replay() {
    let database = Database::new(Kind::Sqlite, left_by_release("loaded"));
    let sandbox = &database.sandbox;
    sandbox.expect(0, "run load.toml -p input=in/tuesday.csv");
    assert!(sandbox.expect(0, "run load.toml -p input=in/tuesday.csv").contains("--again"));
    sandbox
        .write("out/monday.csv.rej", "part,price\nP2,20\n")
        .expect(0, "replay load.toml --rejects out/monday.csv.rej");
    assert_eq!(prices(&database), ["P1|10", "P2|20", "P3|30"]);
}

#[test]
fn a_file_that_its_watch_has_processed_is_not_delivered_again() {
    let database = Database::new(Kind::Sqlite, left_by_release("watched"));
    database.sandbox.expect(0, "watch load.toml -p input=in/*.csv --once --settle 0");
    assert_eq!(prices(&database), ["P1|10", "P3|30"]);
}

#[test]
fn a_run_that_was_killed_before_its_commit_is_undone() {
    let sandbox = left_by_release("killed-before-commit");
    assert!(sandbox.expect(0, RUN_TUESDAY).contains("undoing a run"));
    assert_eq!(sandbox.read("out/orders.csv"), format!("{HEADER}{MONDAY_ROWS}{TUESDAY_ROW}"));
    assert!(has_no_journal(&sandbox));
}

#[test]
fn a_run_that_was_killed_after_its_commit_is_finished() {
    let sandbox = left_by_release("killed-after-commit");
    assert!(sandbox.write("parts.csv", "part\nP7\n").expect(0, "replay job.toml").contains("finishing a run"));
    assert_eq!(sandbox.read("out/orders.csv"), format!("{HEADER}{MONDAY_ROWS}{TUESDAY_ROW}"));
    assert_eq!(sandbox.read("out/orders.replay-1.csv"), format!("{HEADER}cat,P7,8,3,south,2024-01-02\n"));
    let archived = sandbox.list("out/archive").into_iter().find(|name| name.ends_with(".rej")).unwrap();
    assert_eq!(reasons(&sandbox, &format!("out/archive/{archived}")).len(), 4);
    assert!(has_no_journal(&sandbox));
}

#[test]
fn a_run_that_was_killed_once_its_database_had_committed_is_finished() {
    let database = Database::new(Kind::Sqlite, left_by_release("killed-after-database-commit"));
    let sandbox = &database.sandbox;
    assert!(sandbox.expect(0, "replay load.toml").contains("finishing a run"));
    assert_eq!(prices(&database), ["P1|10", "P3|30"]);
    assert_eq!(sandbox.read("out/tuesday.csv.rej"), "part,price\nP4,forty\n");
    assert!(has_no_journal(sandbox));
    assert!(!database.tables().iter().any(|table| table.starts_with("stagerun_commit")));
}

#[test]
fn the_report_still_has_every_field_of_its_report() {
    fn assert_fields(old: &Value, new: &Value, path: &str) {
        for (name, value) in old.as_object().into_iter().flatten() {
            assert_fields(
                value,
                new.get(name).unwrap_or_else(|| panic!("{path}.{name} is gone")),
                &format!("{path}.{name}"),
            );
        }
        if let Some(first) = old.get(0) {
            assert_fields(first, &new[0], &format!("{path}[0]"));
        }
    }
    let sandbox = left_by_release("plain");
    sandbox.shell(0, "rm -r out; stagerun run job.toml -p region=north --now 2024-01-01 --report new.json");
    assert_fields(&sandbox.json("report.json"), &sandbox.json("new.json"), "");
}

#[test]
fn its_rejects_are_refused_if_a_spreadsheet_has_taken_their_zeros() {
    let fingerprint = |text: &str| {
        text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)).to_string()
    };
    // Each case makes it seem that the release rejected a number with leading zeros.
    for (side_file, stored, written, rejected, saved) in [
        ("state.json", fingerprint("H;bob"), fingerprint("H;007"), "H;bob", "H;7"),
        ("reasons.csv", "P8".to_owned(), "008".to_owned(), "L;P8;2", "L;8;3"),
    ] {
        let sandbox = left_by_release("plain");
        let side_file = format!("out/orders.rej.{side_file}");
        sandbox.write(&side_file, sandbox.read(&side_file).replace(&stored, &written));
        sandbox.write("out/orders.rej", sandbox.read("out/orders.rej").replace(rejected, saved));
        assert!(sandbox.expect(2, "replay job.toml").contains("has lost its leading zeros"), "{saved}");
    }
}
