//! A load of captured changes deletes no key that the snapshot still has.

use crate::database::{Database, Kind};
use crate::sandbox::{Sandbox, TUNINGS};

on_each_database!(
    a_key_in_another_spelling_is_not_deleted,
    a_key_in_another_spelling_keeps_its_current_version,
    a_row_that_moves_within_a_narrower_key_is_not_deleted,
    a_uuid_in_upper_case_is_not_deleted,
    a_refused_row_in_another_spelling_is_not_deleted,
    a_row_that_is_rejected_on_its_way_to_the_table_is_not_deleted,
    an_unchanged_row_in_another_spelling_is_not_deleted,
    a_row_that_shares_a_narrower_key_is_not_deleted,
    an_old_night_rolls_back_no_table_behind_a_history,
    a_snapshot_supersedes_only_the_rejects_of_its_own_branch,
);

const APPLY: &str = "mode = 'apply'";
const HISTORY: &str = "mode = 'history', surrogate = 'sk'";
const SOUND: &str = "{ name = 'sound', type = 'validate', rules = [{ check = \"n <> '0'\" }] },";

/// Returns the definition of a column that takes `abc` and the returned text for one key.
fn loose_key(db: &Database) -> (&'static str, &'static str) {
    match db.kind {
        Kind::Sqlite => ("TEXT COLLATE NOCASE", "ABC"),
        Kind::Mysql => ("VARCHAR(8) COLLATE utf8mb4_general_ci", "ABC"),
        Kind::Postgres => ("CHAR(8)", "abc "),
    }
}

fn job(db: &Database, key: &str, between: &str, load: &str) -> String {
    format!(
        "stage = [
          {{ name = 'old', type = 'read', path = 'old.csv' }},
          {{ name = 'input', type = 'read', path = 'in.csv' }},
          {{ name = 'changes', type = 'change_capture', before = 'old', key = [{key}] }},
          {between}
          {{ name = 'table', type = 'load', {}, table = 't', key = 'id', {load} }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }},
        ]",
        db.keys()
    )
}

/// Loads the changes between two snapshots, whose records are separated by semicolons.
fn capture(db: &Database, key: &str, load: &str, old: &str, new: &str) {
    let file = |records: &str| format!("id,n\n{}\n", records.replace(';', "\n"));
    db.sandbox.write("job.toml", job(db, key, "", load)).write("old.csv", file(old)).write("in.csv", file(new));
    db.sandbox.expect(0, "run job.toml --now 2024-01-05");
}

fn a_key_in_another_spelling_is_not_deleted(db: Database) {
    let (column, other) = loose_key(&db);
    db.run(&format!(
        "CREATE TABLE t (id {column} PRIMARY KEY, n INT);\nINSERT INTO t VALUES ('abc', 1), ('y', 2), ('z', 3)"
    ));
    capture(&db, "'id'", APPLY, "abc,1;y,2;z,3", &format!("\"{other}\",7;z,3"));
    assert_eq!(db.rows("SELECT n FROM t ORDER BY n"), ["3", "7"]);
}

fn a_key_in_another_spelling_keeps_its_current_version(db: Database) {
    let (column, other) = loose_key(&db);
    let time = if db.kind == Kind::Mysql { "DATETIME" } else { "TIMESTAMP" };
    db.run(&format!(
        "CREATE TABLE t (sk INT PRIMARY KEY, id {column}, n INT, valid_from {time}, valid_to {time});
         INSERT INTO t VALUES (1, 'abc', 1, '2024-01-01 00:00:00', NULL), (2, 'y', 2, '2024-01-01 00:00:00', NULL)"
    ));
    for value in ["1", "7"] {
        capture(&db, "'id'", HISTORY, "abc,1;y,2", &format!("\"{other}\",{value}"));
        assert_eq!(db.rows("SELECT n FROM t WHERE valid_to IS NULL"), [value]);
    }
}

fn a_row_that_moves_within_a_narrower_key_is_not_deleted(db: Database) {
    let db = Database::new(db.kind, Sandbox::tuned(TUNINGS[3]));
    let snapshot = |keys: std::ops::Range<u32>, n: u32| Vec::from_iter(keys.map(|key| format!("{key},{n}"))).join(";");
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)");
    capture(&db, "'id', 'n'", APPLY, "", &snapshot(0..7000, 1));
    capture(&db, "'id', 'n'", APPLY, &snapshot(0..7000, 1), &snapshot(10..7000, 2));
    assert_eq!(db.rows("SELECT count(*), min(id), min(n) FROM t"), ["6990|10|2"]);
}

fn a_uuid_in_upper_case_is_not_deleted(db: Database) {
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let column = if db.kind == Kind::Postgres { "UUID".to_owned() } else { loose_key(&db).0.replace("(8)", "(36)") };
    db.run(&format!("CREATE TABLE t (id {column} PRIMARY KEY, n INT);\nINSERT INTO t VALUES ('{id}', 1)"));
    capture(&db, "'id'", APPLY, &format!("{id},1"), &format!("{},1", id.to_uppercase()));
    assert_eq!(db.rows("SELECT n FROM t"), ["1"]);
}

fn a_refused_row_in_another_spelling_is_not_deleted(db: Database) {
    let (column, other) = loose_key(&db);
    db.run(&format!("CREATE TABLE t (id {column} PRIMARY KEY, n INT);\nINSERT INTO t VALUES ('abc', 1)"));
    capture(&db, "'id'", APPLY, "abc,1", &format!("\"{other}\",oops"));
    assert_eq!(db.rows("SELECT n FROM t"), ["1"]);
    assert_eq!(db.rejected().len(), 1);
}

fn a_row_that_is_rejected_on_its_way_to_the_table_is_not_deleted(db: Database) {
    let (column, other) = loose_key(&db);
    db.run(&format!("CREATE TABLE t (id {column} PRIMARY KEY, n INT);\nINSERT INTO t VALUES ('abc', 1), ('y', 2)"));
    db.sandbox.write("job.toml", job(&db, "'id'", SOUND, APPLY)).write("old.csv", "id,n\nabc,1\ny,2\n");
    db.sandbox.write("in.csv", format!("id,n\n\"{other}\",0\n")).expect(0, "run job.toml");
    assert_eq!(db.rows("SELECT n FROM t"), ["1"]);
}

fn an_unchanged_row_in_another_spelling_is_not_deleted(db: Database) {
    let (column, other) = loose_key(&db);
    db.run(&format!("CREATE TABLE t (id {column} PRIMARY KEY, n INT);\nINSERT INTO t VALUES ('abc', 1), ('y', 2)"));
    capture(&db, "'id'", APPLY, &format!("y,2;abc,1;\"{other}\",1"), &format!("\"{other}\",1"));
    assert_eq!(db.rows("SELECT n FROM t"), ["1"]);
    if db.kind == Kind::Mysql {
        capture(&db, "'id'", APPLY, "abc,1;äbc,1", "äbc,1");
        capture(&db, "'id'", APPLY, "abc,1;äbc,1", "abc,1");
        assert_eq!(db.rows("SELECT n FROM t"), ["1"]);
    }
}

fn a_row_that_shares_a_narrower_key_is_not_deleted(db: Database) {
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT);\nINSERT INTO t VALUES (1, 1), (2, 1), (3, 1)");
    let job = job(&db, "'id', 'n'", "", APPLY).replace("{ name = 'changes'", &format!("{SOUND} {{ name = 'changes'"));
    // The first key has an unchanged row, and the second a rejected one.
    db.sandbox.write("job.toml", job).write("old.csv", "id,n\n1,1\n1,2\n2,0\n2,1\n3,1\n");
    db.sandbox.write("in.csv", "id,n\n1,1\n2,0\n").expect(0, "run job.toml");
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}

fn an_old_night_rolls_back_no_table_behind_a_history(db: Database) {
    let history = format!("{{ name = 'versions', type = 'load', {}, table = 'h', key = 'id', {HISTORY} }},", db.keys());
    db.sandbox.write("job.toml", job(&db, "'id'", &history, APPLY));
    let snapshots = ["", "a,1\nb,1\nc,1\n", "a,2\nb,2\n", "a,3\nc,3\n"];
    for day in [1, 2, 3, 2, 1] {
        db.sandbox.write("old.csv", format!("id,n\n{}", snapshots[day - 1]));
        db.sandbox.write("in.csv", format!("id,n\n{}", snapshots[day]));
        db.sandbox.expect(0, &format!("run job.toml --now 2024-01-0{day}"));
    }
    assert_eq!(db.rows("SELECT id, n FROM t ORDER BY id"), ["a|3", "c|3"]);
    assert_eq!(db.rows("SELECT id, n FROM h WHERE valid_to IS NULL ORDER BY id"), ["a|3", "c|3"]);
}

fn a_snapshot_supersedes_only_the_rejects_of_its_own_branch(db: Database) {
    db.run("CREATE TABLE t (branch VARCHAR(9), id INT, n INT, PRIMARY KEY (branch, id))");
    let job = format!(
        "params = {{ branch = '' }}
        stage = [
          {{ name = 'old', type = 'query', {0}, sql = 'select id, n from t where branch = ${{branch}}', columns = ['id: int', 'n: int'] }},
          {{ name = 'input', type = 'read', path = 'in.csv', columns = ['id: int', 'n: int'] }},
          {{ name = 'changes', type = 'change_capture', before = 'old', key = 'id' }},
          {{ name = 'named', type = 'transform', select = ['*', '${{branch}} AS branch'] }},
          {{ name = 'table', type = 'load', {0}, table = 't', key = ['branch', 'id'], {APPLY} }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = '${{branch}}/bad' }},
        ]",
        db.keys()
    );
    db.sandbox.write("job.toml", job);
    for (branch, records) in [("east", "1,1\n2,7?\n"), ("west", "1,1\n2,8?\n3,1\n"), ("west", "1,1\n")] {
        db.sandbox.write("in.csv", format!("id,n\n{records}")).expect(0, &format!("run job.toml -p branch={branch}"));
    }
    db.sandbox.shell(0, "sed -i 's/?//' east/bad; stagerun replay job.toml -p branch=east");
    let replay = "sed -i 's/?//' west/archive/*Z; stagerun replay job.toml -p branch=west --rejects west/archive/*Z";
    assert!(db.sandbox.shell(0, replay).contains("superseded"));
    assert_eq!(db.rows("SELECT branch, id, n FROM t ORDER BY branch, id"), ["east|1|1", "east|2|7", "west|1|1"]);
}

#[test]
fn a_key_that_is_computed_after_the_capture_is_an_error() {
    let db = Database::fresh(Kind::Sqlite);
    let between = "{ name = 'plain', type = 'transform', select = ['*', 'lower(id) AS id'] },";
    db.sandbox.write("job.toml", job(&db, "'id'", between, APPLY)).write("old.csv", "id,n\n").write("in.csv", "id,n\n");
    assert!(db.sandbox.expect(2, "check job.toml").contains("`id` is computed after `changes`"));
}

#[test]
fn a_funnel_keeps_the_snapshot_and_lets_other_deletes_apply() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT);\nINSERT INTO t VALUES (1, 1), (2, 1), (3, 1)");
    let between = "{ name = 'closed', type = 'read', path = 'closed.csv' },
                   { name = 'all', type = 'funnel', from = ['closed', 'changes'] },";
    db.sandbox
        .write("job.toml", job(&db, "'id', 'n'", between, APPLY))
        .write("closed.csv", "id,n,change\n2,1,delete\n");
    db.sandbox.write("old.csv", "id,n\n1,1\n1,2\n2,1\n3,1\n").write("in.csv", "id,n\n1,1\n2,1\n");
    db.sandbox.expect(0, "run job.toml");
    assert_eq!(db.rows("SELECT id FROM t"), ["1"]);
}

#[test]
fn a_key_that_one_snapshot_loses_and_another_has_is_not_deleted() {
    for (order, old_east) in [("'changes', 'east'", ""), ("'east', 'changes'", ""), ("'changes', 'east'", "2,5\n")] {
        let db = Database::fresh(Kind::Sqlite);
        db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT);\nINSERT INTO t VALUES (1, 1), (2, 5), (3, 1)");
        let between = format!(
            "{{ name = 'old_east', type = 'read', path = 'old_east.csv' }},
             {{ name = 'new_east', type = 'read', path = 'new_east.csv' }},
             {{ name = 'east', type = 'change_capture', before = 'old_east', key = 'id' }},
             {{ name = 'all', type = 'funnel', from = [{order}] }},"
        );
        db.sandbox.write("job.toml", job(&db, "'id'", &between, APPLY));
        db.sandbox.write("old.csv", "id,n\n1,1\n2,5\n3,1\n").write("in.csv", "id,n\n1,1\n");
        db.sandbox.write("old_east.csv", format!("id,n\n{old_east}")).write("new_east.csv", "id,n\n2,5\n");
        db.sandbox.expect(0, "run job.toml");
        assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["1", "2"], "{order}");
    }
}

#[test]
fn a_key_that_only_the_index_matches_is_not_deleted() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id TEXT, n INT, UNIQUE (id COLLATE NOCASE));\nINSERT INTO t VALUES ('abc', 1)");
    capture(&db, "'id'", APPLY, "abc,1", "ABC,7");
    assert_eq!(db.rows("SELECT n FROM t"), ["7"]);
}

#[test]
fn a_table_that_tells_spellings_apart_deletes_the_old_one() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id TEXT PRIMARY KEY, n TEXT COLLATE NOCASE);\nINSERT INTO t VALUES ('abc', 1)");
    capture(&db, "'id'", APPLY, "abc,1", "ABC,7");
    assert_eq!(db.rows("SELECT * FROM t"), ["ABC|7"]);
}

#[test]
fn deletes_without_their_change_column_are_reported() {
    let db = Database::fresh(Kind::Sqlite);
    db.sandbox.write("old.csv", "id,n\n").write("in.csv", "id,n\n");
    let is_reported = |exit: i32, filter: &str, load: &str| {
        let between = format!("{{ name = 'plain', type = 'transform', select = ['id', 'n'] {filter} }},");
        let said = db.sandbox.write("job.toml", job(&db, "'id'", &between, load)).expect(exit, "check job.toml");
        said.contains("a deleted row would be stored")
    };
    assert!(is_reported(2, "", HISTORY));
    assert!(is_reported(0, "", "mode = 'upsert'"));
    assert!(!is_reported(0, "", &format!("{HISTORY}, changes = false")));
    assert!(!is_reported(0, ", where = \"change <> 'delete'\"", HISTORY));
}
