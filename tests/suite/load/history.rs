//! `mode = "history"` keeps a version of each key for each change.

use std::io::Write;
use std::process::Stdio;

use super::codes;
use crate::database::{Database, Kind};

on_each_database!(
    a_dimension_keeps_its_history_and_its_keys,
    an_untracked_column_is_overwritten_in_the_current_version,
    only_a_delete_ends_a_key_and_it_may_return,
    a_refused_row_leaves_the_old_version_open,
    the_last_row_of_a_key_gives_its_one_new_version,
    a_second_run_at_the_same_time_corrects_the_first,
    an_earlier_run_never_inverts_a_period,
    an_earlier_run_leaves_untracked_columns_alone,
    surrogate_keys_do_not_repeat_after_rows_are_deleted,
    two_runs_at_once_take_turns,
    values_are_compared_as_the_columns_hold_them,
    values_of_other_types_are_unchanged_when_they_come_again,
    keys_follow_the_collation_and_values_do_not,
    a_unique_value_is_free_only_after_the_row_that_gives_it_up,
    a_table_that_cannot_keep_a_history_is_named,
    periods_may_be_dates,
    a_replay_begins_each_version_at_the_time_of_its_night,
    a_late_replay_neither_rewrites_a_later_night_nor_brings_back_a_key,
);

const HISTORY: &str = "mode = 'history', key = 'id', surrogate = 'sk'";
const CHANGES: &str = "mode = 'history', key = 'id', surrogate = 'sk', changes = true";

/// Runs a night of January 2024, and returns its messages. `lines` are separated by spaces, and start with the header.
fn try_night(db: &Database, exit: i32, keys: &str, day: u32, lines: &str) -> String {
    let names = lines.split(' ').next().unwrap().split(',');
    let columns: Vec<String> = names.map(|name| format!("'{name}: text?'")).collect();
    let sandbox = db.job(&columns.join(", "), keys).write("in.csv", lines.replace(' ', "\n") + "\n");
    sandbox.expect(exit, &format!("run job.toml --now 2024-01-{day:02}"))
}

fn night(db: &Database, keys: &str, day: u32, lines: &str) {
    try_night(db, 0, keys, day, lines);
}

/// Returns the versions in the order of their surrogate keys, each with the days on which it starts and ends.
fn versions_of(db: &Database, columns: &str) -> String {
    let rows = db.rows(&format!("SELECT sk, {columns}, valid_from, valid_to FROM t ORDER BY sk"));
    rows.join(" ").replace("2024-01-0", "").replace(" 00:00:00", "").replace(".000000", "").replace("NULL", "")
}

fn versions(db: &Database) -> String {
    versions_of(db, "id, v")
}

fn create(db: &Database, columns: &str) {
    let time = if db.kind == Kind::Mysql { "DATETIME" } else { "TIMESTAMP" };
    db.run(&format!(
        "CREATE TABLE t (sk INT PRIMARY KEY, valid_from {time}, valid_to {time}, {columns});\nCREATE INDEX by_id ON t (id)"
    ));
}

fn a_dimension_keeps_its_history_and_its_keys(db: Database) {
    let messages = try_night(&db, 0, HISTORY, 1, "id,v a,Oslo b,Rome");
    assert!(!messages.contains("warning"), "{messages}");
    night(&db, HISTORY, 2, "id,v a,Bern b,Rome");
    night(&db, HISTORY, 2, "id,v a,Bern b,Rome");
    assert_eq!(versions(&db), "1|a|Oslo|1|2 2|b|Rome|1| 3|a|Bern|2|");
    // The first night's bytes come again, and are a change and no resend.
    night(&db, HISTORY, 3, "id,v a,Oslo b,Rome");
    assert_eq!(versions(&db), "1|a|Oslo|1|2 2|b|Rome|1| 3|a|Bern|2|3 4|a|Oslo|3|");
    assert_eq!(db.tables(), ["t"]);
}

fn an_untracked_column_is_overwritten_in_the_current_version(db: Database) {
    let keys = &format!("{HISTORY}, track = 'v'");
    night(&db, keys, 1, "id,v,note a,1,x b,1,x c,,");
    night(&db, keys, 2, "id,v,note a,2,y b,1,it's c,,");
    night(&db, keys, 3, "id,v,note a,2, c,1,");
    assert_eq!(versions_of(&db, "id, v, note"), "1|a|1|x|1|2 2|b|1|it's|1| 3|c|||1|3 4|a|2||2| 5|c|1||3|");
}

fn only_a_delete_ends_a_key_and_it_may_return(db: Database) {
    night(&db, CHANGES, 1, "id,v,change a,1,insert b,1,insert c,1,insert");
    night(&db, CHANGES, 2, "id,v,change a,1,delete b,1,remove ,1,insert z,1,delete");
    assert_eq!(codes(&db.sandbox), ["3 bad_value", "4 missing_value"]);
    night(&db, CHANGES, 3, "id,v,change a,1,delete");
    night(&db, CHANGES, 4, "id,v,change a,1,insert");
    assert_eq!(versions(&db), "1|a|1|1|2 2|b|1|1| 3|c|1|1| 4|a|1|4|");
}

fn a_refused_row_leaves_the_old_version_open(db: Database) {
    create(&db, "id VARCHAR(9), v INT CHECK (v < 9), note VARCHAR(2) CHECK (length(note) < 3)");
    let keys = &format!("{HISTORY}, track = 'v'");
    night(&db, keys, 1, "id,v,note a,1,x b,1,x c,1,x d,1,x e,1,x");
    night(&db, keys, 2, "id,v,note a,9,x b,2,x c,1,long d,1.5,x e,99999999999,x f,1,x");
    assert_eq!(db.rejected(), ["a,9,x", "c,1,long", "d,1.5,x", "e,99999999999,x"]);
    assert_eq!(versions(&db), "1|a|1|1| 2|b|1|1|2 3|c|1|1| 4|d|1|1| 5|e|1|1| 6|b|2|2| 7|f|1|2|");
}

fn the_last_row_of_a_key_gives_its_one_new_version(db: Database) {
    for day in [1, 1, 2] {
        night(&db, HISTORY, day, "id,v a,1 b,1 a,2");
        assert_eq!(versions(&db), "1|a|2|1| 2|b|1|1|");
    }
    night(&db, CHANGES, 3, "id,v,change b,1,delete b,1,insert");
    assert_eq!(versions(&db), "1|a|2|1| 2|b|1|1|");
}

fn a_second_run_at_the_same_time_corrects_the_first(db: Database) {
    night(&db, HISTORY, 1, "id,v a,1 b,1");
    night(&db, HISTORY, 2, "id,v a,2 b,2 c,2");
    night(&db, CHANGES, 2, "id,v,change a,3,update b,1,update c,2,delete");
    assert_eq!(versions(&db), "1|a|1|1|2 2|b|1|1|2 3|a|3|2| 4|b|1|2| 5|c|2|2|2");
    night(&db, HISTORY, 2, "id,v c,4");
    assert!(versions(&db).ends_with("4|b|1|2| 5|c|4|2|"));
}

fn an_earlier_run_never_inverts_a_period(db: Database) {
    night(&db, HISTORY, 1, "id,v a,1 b,1 c,1 d,1");
    night(&db, CHANGES, 5, "id,v,change a,5,update b,1,delete c,5,update d,5,update");
    let before = versions(&db);
    night(&db, CHANGES, 3, "id,v,change a,3,update b,3,update c,1,delete d,1,update");
    assert_eq!(codes(&db.sandbox), ["2 superseded", "3 superseded", "4 superseded"]);
    db.sandbox.expect(0, "replay job.toml --force");
    assert_eq!(versions(&db), before);
    db.sandbox.expect(0, "replay job.toml --now 2024-01-06");
    assert!(versions(&db).ends_with("5|a|5|5|6 6|c|5|5|6 7|d|5|5| 8|a|3|6| 9|b|3|6|"), "{}", versions(&db));
}

fn an_earlier_run_leaves_untracked_columns_alone(db: Database) {
    let keys = &format!("{HISTORY}, track = 'v'");
    for (day, note) in [(1, "x"), (2, "y"), (1, "x")] {
        night(&db, keys, day, &format!("id,v,note a,1,{note} b,1,x"));
    }
    assert_eq!(codes(&db.sandbox), ["2 superseded"]);
    db.sandbox.expect(0, "replay job.toml");
    assert_eq!(versions_of(&db, "id, note"), "1|a|y|1| 2|b|x|1|");
    db.sandbox.expect(0, "replay job.toml --force --now 2024-01-03");
    assert_eq!(versions_of(&db, "id, note"), "1|a|x|1| 2|b|x|1|");
    // A table that is built again from its first night has had no later run.
    db.run("DELETE FROM t");
    night(&db, keys, 1, "id,v,note a,1,x");
    night(&db, keys, 2, "id,v,note a,1,y");
    assert_eq!(versions_of(&db, "id, note"), "3|a|y|1|");
}

fn surrogate_keys_do_not_repeat_after_rows_are_deleted(db: Database) {
    night(&db, HISTORY, 1, "id,v a,1 b,1 c,1");
    db.run("DELETE FROM t WHERE sk > 1");
    night(&db, HISTORY, 2, "id,v d,1");
    assert_eq!(versions(&db), "1|a|1|1| 4|d|1|2|");
    db.run("DELETE FROM t");
    night(&db, HISTORY, 3, "id,v e,1");
    db.run("INSERT INTO t (sk, id, valid_from) VALUES (20, 'x', '2024-01-01 00:00:00')");
    night(&db, HISTORY, 4, "id,v f,1");
    assert_eq!(versions(&db), "5|e|1|3| 20|x||1| 21|f|1|4|");
}

fn two_runs_at_once_take_turns(db: Database) {
    create(&db, "id VARCHAR(9), v VARCHAR(40)");
    let job = db.job("'id', 'v'", HISTORY).read("job.toml").replace("out/bad", "out/bad${part}");
    db.sandbox.write("job.toml", job);
    let start = |part: &str| {
        let arguments = format!("run job.toml -p input=- -p part={part} --now 2024-01-01 --batch-bytes 2000");
        db.sandbox.command(&arguments).stdin(Stdio::piped()).spawn().unwrap()
    };
    let input = |ids: std::ops::Range<u32>| {
        ids.fold("id,v\n".to_owned(), |text, id| text + &format!("{id},a value that is of some length\n"))
    };
    // The first run gets more than its channels hold, so it has added versions by the time that the second starts.
    let mut first = start("1");
    first.stdin.as_mut().unwrap().write_all(input(0..5000).as_bytes()).unwrap();
    let mut second = start("2");
    second.stdin.take().unwrap().write_all(input(4900..5100).as_bytes()).unwrap();
    for child in [first, second] {
        crate::sandbox::checked(0, &child.wait_with_output().unwrap());
    }
    assert_eq!(db.rows("SELECT count(*), count(DISTINCT id), max(sk) FROM t"), ["5100|5100|5100"]);
    assert_eq!(db.sandbox.read("out/bad1") + &db.sandbox.read("out/bad2"), "");
}

fn values_are_compared_as_the_columns_hold_them(db: Database) {
    let columns = "'id: int', 'part: date', 't: text?', 'd: decimal(2)?', 'f: float?', 'b: bool?', 'at: timestamp?'";
    let sandbox = db.job(columns, "mode = 'history', key = ['id', 'part'], surrogate = 'sk'");
    let run = |day: u32, rows: &str| {
        sandbox.write("in.csv", format!("id,part,t,d,f,b,at\n{rows}"));
        sandbox.expect(0, &format!("run job.toml --now 2024-01-0{day}"));
        assert_eq!(db.rejected(), [""; 0]);
        db.rows("SELECT count(*) FROM t").concat()
    };
    let floats = ["0.1", "1e-23", "8.533e68", "4.1006e-184", "9.998e307", "5e-324", "-2.5", "0", "6.47660115e-260"];
    let row = |(id, float)| format!("{id},2024-01-01,ü😀\\'; --,1.5,{float},yes,2024-02-29T23:59:59.123456\n");
    let rows = (1..).zip(floats).map(row).collect::<String>() + "1,2024-01-02,,,,,\n";
    assert_eq!(run(1, &rows), "10");
    assert_eq!(run(2, &rows.replace("1.5,", "1.50,").replace("yes", "true")), "10");
    assert_eq!(run(3, &rows.replace("0.1,", "0.10000000000000002,")), "11");
    assert_eq!(run(4, &rows.replace(".123456", ".123457")), "20");
}

fn values_of_other_types_are_unchanged_when_they_come_again(db: Database) {
    // Each is a type, a value, and another value.
    let types: &[[&str; 3]] = match db.kind {
        Kind::Sqlite => {
            &[["", "01", "1"], ["NUMERIC", "1.10", "1.2"], ["REAL", "0.3", "3"], ["DATE", "2 Jan 2024", "2024-01-03"]]
        }
        Kind::Mysql => &[
            ["CHAR(4)", "a ", "A"],
            ["FLOAT", "0.1", "0.2"],
            ["DECIMAL(9, 3)", "1.5", "1"],
            ["TIME", "9:30", "09:31"],
            ["ENUM('x', 'y')", "X", "y"],
            ["SET('x', 'y')", "y,x", "y"],
            ["BINARY(3)", "a", "A"],
            ["BIT(4)", "5", "6"],
            ["YEAR", "2024", "2025"],
            ["JSON", "[1,  2]", "[1]"],
            ["VARCHAR(4) CHARACTER SET latin1", "é", "e"],
        ],
        Kind::Postgres => &[
            ["CHAR(4)", "a ", "A"],
            ["REAL", "0.1", "0.2"],
            ["NUMERIC(9, 3)", "1.5", "1"],
            ["TIME", "9:30", "09:31"],
            ["MONEY", "1.5", "2"],
            ["NUMERIC(5, 2)[]", "{1.5, 2}", "{1.5}"],
            ["JSON", "[1,  2]", "[1]"],
            ["JSONB", "[1,  2]", "[1]"],
            ["UUID", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"],
            ["TIMESTAMPTZ", "2024-01-01 09:00", "2024-01-01 10:00"],
        ],
    };
    let names: Vec<String> = (0..types.len()).map(|position| format!("c{position}")).collect();
    let definitions: Vec<String> = names.iter().zip(types).map(|(name, [kind, ..])| format!("{name} {kind}")).collect();
    create(&db, &format!("id INT, {}", definitions.join(", ")));
    let run = |keys: &str, day: u32, has_changed: bool| {
        let mut input = format!("id,{}\n", names.join(","));
        for id in 0..types.len() {
            let value = |position: usize| types[position][if has_changed && position == id { 2 } else { 1 }];
            input += &(0..types.len()).fold(id.to_string(), |line, position| format!("{line},\"{}\"", value(position)));
            input += "\n";
        }
        let columns = format!("'id', '{}'", names.join("', '"));
        db.job(&columns, keys).write("in.csv", input).expect(0, &format!("run job.toml --now 2024-01-0{day}"));
        assert_eq!(db.sandbox.read("out/bad.reasons.csv").lines().nth(1), None);
        db.rows("SELECT sk FROM t").len() / types.len()
    };
    assert_eq!([run(HISTORY, 1, false), run(HISTORY, 2, false), run(HISTORY, 3, true)], [1, 1, 2]);
    assert_eq!([run(&format!("{HISTORY}, track = []"), 4, false), run(HISTORY, 5, false)], [2, 2]);
    assert_eq!(db.rows("SELECT sk FROM t").len(), 2 * types.len());
}

fn keys_follow_the_collation_and_values_do_not(db: Database) {
    let text = match db.kind {
        Kind::Sqlite => "TEXT COLLATE NOCASE",
        Kind::Mysql => "VARCHAR(9) COLLATE utf8mb4_general_ci",
        Kind::Postgres => {
            db.run("CREATE EXTENSION citext");
            "CITEXT"
        }
    };
    create(&db, &format!("id {text}, v {text}"));
    night(&db, HISTORY, 1, "id,v a,1 b,oslo A,oslo c,oslo");
    db.sandbox.write("in.csv", "id,v\nA,oslo\nB,OSLO\nb,Oslo\nc,\"oslo \"\n");
    db.sandbox.expect(0, "run job.toml --now 2024-01-02");
    assert_eq!(versions(&db), "1|a|oslo|1| 2|b|oslo|1|2 3|c|oslo|1|2 4|B|Oslo|2| 5|c|oslo |2|");
}

fn a_unique_value_is_free_only_after_the_row_that_gives_it_up(db: Database) {
    create(&db, "id VARCHAR(9), v INT UNIQUE");
    let keys = &format!("{HISTORY}, track = []");
    night(&db, keys, 1, "id,v a,1");
    night(&db, keys, 2, "id,v b,1 a,2 c,1");
    assert_eq!((versions(&db).as_str(), db.rejected()), ("1|a|2|1| 2|c|1|2|", vec!["b,1".to_owned()]));
}

fn a_table_that_cannot_keep_a_history_is_named(db: Database) {
    for (columns, message) in [
        ("sk INT PRIMARY KEY, id INT, valid_from DATE", "no column `valid_to`"),
        ("sk CHAR(9) PRIMARY KEY, id INT, valid_from DATE, valid_to DATE", "must be an integer"),
        ("sk INT, id INT, valid_from DATE, valid_to DATE", "unique index on `sk`"),
        ("sk INT PRIMARY KEY, id INT UNIQUE, valid_from DATE, valid_to DATE", "only one row for each `id`"),
        ("sk INT PRIMARY KEY, id INT, valid_from DATE, valid_to DATE NOT NULL", "does not allow null"),
    ] {
        db.run(&format!("CREATE TABLE t ({columns})"));
        let messages = try_night(&db, 1, HISTORY, 1, "id 1");
        assert!(messages.contains(message), "{messages}");
        db.run("DROP TABLE t");
    }
    db.run("CREATE TABLE t (sk INT PRIMARY KEY, id INT, valid_from DATE, valid_to DATE)");
    db.run("INSERT INTO t VALUES (1, 1, NULL, '9999-12-31'), (2, 2, NULL, NULL), (3, 2, NULL, NULL)");
    assert!(try_night(&db, 1, HISTORY, 1, "id 1").contains("set `valid_to` to null"));
    assert!(try_night(&db, 0, HISTORY, 1, "id 2").contains("no index on `id`"));
    assert!(db.sandbox.read("out/bad.reasons.csv").contains("several current versions"));
}

fn periods_may_be_dates(db: Database) {
    db.run("CREATE TABLE t (sk INT PRIMARY KEY, id CHAR(1), v INT, valid_from DATE, valid_to DATE)");
    night(&db, HISTORY, 1, "id,v a,1");
    night(&db, HISTORY, 2, "id,v a,2");
    assert_eq!(versions(&db), "1|a|1|1|2 2|a|2|2|");
    assert!(db.sandbox.expect(1, "run job.toml --now 2024-01-03T10:00").contains("cannot hold the run's time"));
}

/// Runs a night that has a reject file of its own. A value with a `?` is rejected.
fn night_with_faults(db: &Database, day: u32, records: &str) {
    let job = db.job("'id', 'v: int', 'change'", CHANGES).read("job.toml").replace("out/bad", "bad/{@name}");
    let input = format!("id,v,change\n{}\n", records.replace(' ', "\n"));
    db.sandbox.write("job.toml", job).write(&format!("in/{day}"), input);
    db.sandbox.shell(0, &format!("stagerun job.toml -p 'input=in/*' --now 2024-01-0{day}; rm in/*"));
}

fn a_replay_begins_each_version_at_the_time_of_its_night(db: Database) {
    night_with_faults(&db, 1, "a,1?,insert z,1,insert");
    night_with_faults(&db, 2, "b,2?,insert c,2??,insert z,1,update");
    for files in ["bad/1 bad/2", "bad/2"] {
        db.sandbox.shell(0, &format!("sed -i 's/?//' {files}; stagerun replay job.toml"));
    }
    assert_eq!(versions(&db), "1|z|1|1| 2|a|1|1| 3|b|2|2| 4|c|2|2|");
}

fn a_late_replay_neither_rewrites_a_later_night_nor_brings_back_a_key(db: Database) {
    night_with_faults(&db, 1, "a,1,insert b,1,insert c,1,insert d,1,insert");
    night_with_faults(&db, 2, "a,2?,update b,2?,update c,2?,update d,2?,update e,2?,insert z,2,insert");
    night_with_faults(&db, 3, "a,3,update b,1,delete c,1,update e,2,delete");
    db.sandbox.shell(0, "sed -i 's/?//' bad/2; stagerun replay job.toml");
    assert_eq!(db.sandbox.read("bad/2.reasons.csv").matches("superseded").count(), 4);
    assert_eq!(versions(&db), "1|a|1|1|3 2|b|1|1|3 3|c|1|1| 4|d|1|1|2 5|z|2|2| 6|a|3|3| 7|d|2|2|");
}

#[test]
fn a_column_named_change_is_not_guessed_at() {
    let db = Database::fresh(Kind::Sqlite);
    assert!(try_night(&db, 2, HISTORY, 1, "id,change a,delete").contains("changes = false"));
    night(&db, &format!("{HISTORY}, changes = false"), 1, "id,change a,delete");
    assert_eq!(versions_of(&db, "id, change"), "1|a|delete|1|");
}

#[test]
fn keys_that_do_not_go_with_the_mode_are_errors() {
    let db = Database::fresh(Kind::Sqlite);
    for (keys, header, message) in [
        ("mode = 'history', key = 'id'", "id", "needs `surrogate`"),
        ("mode = 'history', surrogate = 'sk'", "id", "need `key`"),
        ("mode = 'upsert', key = 'id', track = 'id'", "id", "are for mode = \"history\""),
        ("mode = 'apply', key = 'id'", "id", "no text column `change`"),
        (&format!("{HISTORY}, id = 'n'"), "id", "has no `id`"),
        (&format!("{HISTORY}, track = 'city'"), "id", "`city`"),
        (HISTORY, "id,valid_to", "fills `valid_to` itself"),
    ] {
        let messages = try_night(&db, 2, keys, 1, header);
        assert!(messages.contains(message), "{messages}");
    }
}

#[test]
fn a_trigger_that_keeps_a_version_open_rejects_the_row() {
    let db = Database::fresh(Kind::Sqlite);
    night(&db, HISTORY, 1, "id,v a,1 b,1");
    db.run("CREATE TRIGGER frozen BEFORE UPDATE ON t WHEN old.id = 'a' BEGIN SELECT RAISE(IGNORE); END");
    night(&db, HISTORY, 2, "id,v a,2 b,2");
    assert_eq!((versions(&db).as_str(), db.rejected()), ("1|a|1|1| 2|b|1|1|2 3|b|2|2|", vec!["a,2".to_owned()]));
}

#[test]
fn a_unit_that_fails_leaves_no_version() {
    let db = Database::fresh(Kind::Sqlite);
    create(&db, "id TEXT, v INT CHECK (v < 9)");
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.txt', record = [
            {{ name = 'group', tag = 'H', fields = 'n: int', whole = true }},
            {{ name = 'item', tag = 'L', parent = 'group', fields = ['id', 'v: int'] }},
          ] }},
          {{ name = 'table', type = 'load', from = 'input.item', {}, table = 't', columns = ['id', 'v'], {HISTORY} }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }},
        ]",
        db.keys()
    );
    db.sandbox.write("job.toml", job).write("in.txt", "H,1\nL,a,1\nL,b,9\nH,2\nL,c,1\n");
    db.sandbox.expect(0, "run job.toml --now 2024-01-01");
    assert_eq!((versions(&db).as_str(), db.sandbox.read("out/bad").as_str()), ("1|c|1|1|", "H,1\nL,a,1\nL,b,9\n"));
}
