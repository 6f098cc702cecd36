//! `mode = "apply"` inserts, updates and deletes as each row says.

use super::codes;
use crate::database::{Database, Kind};

on_each_database!(
    changes_apply_in_order_and_twice_does_no_harm,
    an_unknown_change_or_a_null_key_is_rejected,
    a_delete_needs_only_its_key,
    a_delete_that_a_foreign_key_refuses_is_rejected,
    a_row_is_deleted_only_after_those_that_refer_to_it,
    a_table_with_no_unique_key_is_named,
    a_late_replay_does_not_bring_back_a_key_in_another_spelling,
);

const APPLY: &str = "mode = 'apply', key = 'id'";

/// Applies records that are separated by spaces, and returns the table.
fn apply(db: &Database, records: &str) -> String {
    db.load(0, APPLY, &format!("id,v,change\n{}\n", records.replace(' ', "\n")));
    content(db)
}

fn content(db: &Database) -> String {
    db.rows("SELECT * FROM t ORDER BY id").join(" ")
}

fn changes_apply_in_order_and_twice_does_no_harm(db: Database) {
    assert_eq!(apply(&db, "a,1,insert b,1,insert c,1,insert"), "a|1 b|1 c|1");
    for _ in 0..2 {
        let changes = "a,2,update a,2,delete a,3,insert d,1,insert d,1,delete e,1,update b,1,delete z,1,delete";
        assert_eq!(apply(&db, changes), "a|3 c|1 e|1");
        assert_eq!(db.rejected(), [""; 0]);
    }
}

fn an_unknown_change_or_a_null_key_is_rejected(db: Database) {
    assert_eq!(apply(&db, "a,1,insert a,2,Delete a,3, ,4,insert ,5,delete"), "a|1");
    assert_eq!(codes(&db.sandbox), ["3 bad_value", "4 bad_value", "5 missing_value", "6 missing_value"]);
}

fn a_delete_needs_only_its_key(db: Database) {
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL);\nINSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    assert_eq!(apply(&db, "1,x,delete 02,,delete 3.5,3,delete"), "3|3");
    assert_eq!(db.rejected(), ["3.5,3,delete"]);
}

fn a_delete_that_a_foreign_key_refuses_is_rejected(db: Database) {
    let deferred = if db.kind == Kind::Mysql { "" } else { "DEFERRABLE INITIALLY DEFERRED" };
    db.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT);\nINSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5);
         CREATE TABLE child (a INT, b INT, FOREIGN KEY (a) REFERENCES t (id));
         CREATE TABLE late (a INT, FOREIGN KEY (a) REFERENCES t (id) {deferred});
         INSERT INTO child (a) VALUES (2);\nINSERT INTO late VALUES (4)"
    ));
    assert_eq!(apply(&db, "1,1,delete 2,2,delete 3,3,delete 4,4,delete 5,5,delete"), "2|2 4|4");
    assert_eq!(codes(&db.sandbox), ["3 database_refused", "5 database_refused"]);
    db.run("DELETE FROM child");
    db.sandbox.expect(0, "replay job.toml");
    assert_eq!(content(&db), "4|4");
}

fn a_row_is_deleted_only_after_those_that_refer_to_it(db: Database) {
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v INT, FOREIGN KEY (v) REFERENCES t (id))");
    apply(&db, "2,,insert 1,2,insert 3,,insert 4,3,insert");
    assert_eq!(apply(&db, "2,,delete 1,2,delete 4,3,delete 3,,delete"), "2|NULL");
}

fn a_table_with_no_unique_key_is_named(db: Database) {
    db.run("CREATE TABLE t (id INT, v INT)");
    assert!(db.load(1, APPLY, "id,v,change\n1,1,delete\n").contains("unique index on `id`"));
}

fn a_late_replay_does_not_bring_back_a_key_in_another_spelling(db: Database) {
    db.run(match db.kind {
        Kind::Sqlite => "CREATE TABLE t (id TEXT COLLATE NOCASE PRIMARY KEY, v INT)",
        Kind::Mysql => "CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT)",
        Kind::Postgres => "CREATE EXTENSION citext;\nCREATE TABLE t (id CITEXT PRIMARY KEY, v INT)",
    });
    apply(&db, "abc,1,insert Abc,2?,update b,2?,insert c,2?,insert");
    apply(&db, "aBC,1,delete b,2,delete");
    db.sandbox.shell(0, "sed -i 's/?//' out/archive/*Z; stagerun replay job.toml --rejects out/archive/*Z");
    assert_eq!(content(&db), "c|2");
}

#[test]
fn a_replay_whose_night_is_forgotten_brings_back_no_key() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id TEXT PRIMARY KEY, v INT)");
    apply(&db, "a,1,insert a,2?,update");
    // The reject file is out of sight while the key is deleted, so the table keeps no list of keys.
    db.sandbox.shell(0, "cp -R out kept; : >out/bad");
    apply(&db, "a,1,delete");
    db.sandbox.shell(0, "rm -r out; mv kept out; sed -i 's/?//' out/bad; stagerun replay job.toml");
    assert_eq!((content(&db).as_str(), codes(&db.sandbox)), ("", vec!["3 superseded".to_owned()]));
}

#[test]
fn a_delete_that_a_trigger_skips_is_rejected() {
    let db = Database::fresh(Kind::Sqlite);
    apply(&db, "a,1,insert b,1,insert");
    db.run("CREATE TRIGGER kept BEFORE DELETE ON t WHEN old.id = 'a' BEGIN SELECT RAISE(IGNORE); END");
    assert_eq!((apply(&db, "a,1,delete b,1,delete").as_str(), db.rejected()), ("a|1", vec!["a,1,delete".to_owned()]));
}

#[test]
fn the_change_is_stored_only_under_another_name() {
    let db = Database::fresh(Kind::Sqlite);
    db.load(0, &format!("{APPLY}, columns = ['*', 'change AS last_change']"), "id,change\na,update\n");
    assert_eq!(db.rows("SELECT name FROM pragma_table_info('t')"), ["id", "last_change"]);
}
