//! The `query` stage, in all three databases.

use std::process::Command;

use crate::database::{Database, Kind, setting};
use crate::sandbox::{Sandbox, TUNINGS, checked, wait_until};

mod values;

on_each_database!(
    the_parts_master_is_a_query,
    a_parameter_is_a_value_and_never_sql,
    a_query_cannot_write,
    every_column_needs_a_name_of_its_own,
    declared_columns_choose_and_convert_and_need_no_database_to_check,
    a_rejected_row_is_mended_and_replayed_with_null_and_empty_text_apart,
    a_job_reads_the_table_that_it_replaces_as_it_was,
    the_first_night_has_no_rows_if_the_job_itself_makes_the_table,
    a_query_that_fails_midway_publishes_nothing,
    a_signal_stops_a_long_query,
    the_password_is_never_shown_or_stored,
);

const RUN: &str = "run job.toml";
const OUTPUTS: &str = "{ name = 'output', type = 'write', path = 'out/rows.csv' },
                       { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }";

/// Writes `job.toml`, whose first stage is a query named `input`.
fn job_with<'a>(db: &'a Database, sql: &str, keys: &str, stages: &str) -> &'a Sandbox {
    let query = format!("{{ name = 'input', type = 'query', {}, sql = '''{sql} ''', {keys} }}", db.keys());
    db.sandbox.write("job.toml", format!("params = {{ value = '' }}\nstage = [{query}, {stages}]"))
}

fn job<'a>(db: &'a Database, sql: &str) -> &'a Sandbox {
    job_with(db, sql, "", OUTPUTS)
}

/// Runs a query, and returns the CSV that is written of it.
fn select(db: &Database, sql: &str) -> String {
    job(db, sql).expect(0, RUN);
    db.sandbox.read("out/rows.csv")
}

/// Makes the table `numbers`, with the ids from 0 to 9,999.
fn make_numbers(db: &Database) {
    db.run(
        "CREATE TABLE digits (d INTEGER);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE numbers (id INTEGER);
INSERT INTO numbers SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d FROM digits a, digits b, digits c, digits e",
    );
}

/// Lists the server's sessions that are running a query with `endless` in its text.
fn endless_sessions(db: &Database) -> Vec<String> {
    db.rows(&match db.kind {
        Kind::Mysql => format!(
            "SELECT id FROM information_schema.processlist
             WHERE db = '{}' AND command = 'Execute' AND info LIKE '%endless%'",
            db.name
        ),
        _ => "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
              AND state = 'active' AND query LIKE '%endless%'"
            .to_owned(),
    })
}

/// Waits until a run has begun to write its output.
fn wait_for_bytes(sandbox: &Sandbox, more_than: u64) {
    let staged = sandbox.path("out/.rows.csv.stagerun-new");
    wait_until(|| staged.metadata().is_ok_and(|file| file.len() >= more_than));
}

fn the_parts_master_is_a_query(db: Database) {
    db.run(
        "CREATE TABLE parts (part TEXT, name TEXT, state TEXT);
INSERT INTO parts VALUES ('P1', 'bolt', 'it''s on'), ('P2', 'nut', 'off')",
    );
    let job = format!(
        r#"params = {{ state = "it's on" }}
        stage = [
          {{ name = "master", type = "query", {}, sql = "select part, name from parts where state = ${{state}}" }},
          {{ name = "input", type = "read", path = "in.csv" }},
          {{ name = "known", type = "lookup", reference = "master", on = ["part"] }},
          {{ name = "output", type = "write", path = "clean.csv" }},
          {{ name = "rejects", type = "rebuild", rejects_of = "input", path = "bad.csv" }},
        ]"#,
        db.keys()
    );
    let sandbox = db.sandbox.write("job.toml", job).write("in.csv", "part\nP1\nP2\n");
    sandbox.expect(0, RUN);
    assert_eq!([sandbox.read("clean.csv"), sandbox.read("bad.csv")], ["part,name\nP1,bolt\n", "part\nP2\n"]);

    db.run("UPDATE parts SET state = 'it''s on'");
    sandbox.expect(0, "replay job.toml");
    assert_eq!(sandbox.read("clean.replay-1.csv"), "part,name\nP2,nut\n");
}

fn a_parameter_is_a_value_and_never_sql(db: Database) {
    make_numbers(&db);
    let with = |sql: &str, value: &str| {
        checked(0, &job(&db, sql).command(RUN).args(["-p", &format!("value={value}")]).output().unwrap());
        db.sandbox.read("out/rows.csv")
    };
    let hostile = r"x' OR '1' = '1'; -- \ ? $1";
    assert_eq!(with("SELECT ${value} AS v -- it's ${ignored}\n", hostile), format!("v\n{hostile}\n"));
    assert_eq!(with("SELECT d FROM digits WHERE d > ${value} AND d <> ${value} ORDER BY d", "7"), "d\n8\n9\n");
    assert_eq!(with("SELECT d FROM digits WHERE d * 2 > ${value}", "16"), "d\n9\n");
    assert_eq!(with("SELECT count(*) AS n FROM digits HAVING count(*) > ${value}", "9"), "n\n10\n");
    assert_eq!(with("SELECT d FROM digits WHERE d = 1 AND substr('2024-01', 1, 4) = ${value}", "2024"), "d\n1\n");
    assert_eq!(with("SELECT d FROM digits ORDER BY d LIMIT ${value}", "2"), "d\n0\n1\n");
    assert_eq!(with("SELECT '$${value}' AS v", ""), "v\n${value}\n");
    assert!(job(&db, "SELECT '${value}' AS v").expect(2, RUN).contains("cannot stand in quotes"));
}

fn a_query_cannot_write(db: Database) {
    db.run("CREATE TABLE t (id INTEGER);\nINSERT INTO t VALUES (1)");
    let statements = [
        "DELETE FROM t",
        "DELETE FROM t RETURNING id",
        "DROP TABLE t",
        "SELECT id FROM t; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT id FROM gone",
    ];
    for sql in statements {
        job(&db, sql).expect(1, RUN);
        job_with(&db, sql, "columns = ['id']", OUTPUTS).expect(1, RUN);
        assert_eq!(db.rows("SELECT id FROM t"), ["1"], "{sql}");
    }
}

fn every_column_needs_a_name_of_its_own(db: Database) {
    make_numbers(&db);
    let messages = job(&db, "SELECT a.d, b.d FROM digits a, digits b").expect(1, RUN);
    assert!(messages.contains("two columns of the result are named `d`"), "{messages}");
    let nameless = if db.kind == Kind::Postgres { "SELECT 1 AS a, 1 + 1" } else { "SELECT 1 AS a, 2 AS ''" };
    assert!(job(&db, nameless).expect(1, RUN).contains("column 2 of the result needs a name"));
}

fn declared_columns_choose_and_convert_and_need_no_database_to_check(db: Database) {
    let columns = "columns = ['qty: int', { name = 'day', from = 'stamp', type = 'date?', format = 'dd.MM.yyyy' }]";
    let sandbox = job_with(&db, "SELECT * FROM t ORDER BY id", columns, OUTPUTS);
    sandbox.expect(0, "check job.toml");
    assert!(sandbox.expect(0, "graph job.toml").contains("query"));
    db.run(
        "CREATE TABLE t (id INTEGER, stamp TEXT, qty TEXT);
INSERT INTO t VALUES (1, '31.12.2024', '4'), (2, NULL, '5'), (3, NULL, NULL), (4, '', '6')",
    );
    sandbox.expect(0, RUN);
    assert_eq!(sandbox.read("out/rows.csv"), "qty,day\n4,2024-12-31\n5,\n");
    assert_eq!(sandbox.read("out/bad"), "id,stamp,qty\n3,,\n4,\"\",6\n");
    assert!(db.run_changed(1, "'qty: int'", "'amount: int'").contains("has no column for `amount`"));
}

fn a_rejected_row_is_mended_and_replayed_with_null_and_empty_text_apart(db: Database) {
    db.run(
        "CREATE TABLE t (id INTEGER, qty INTEGER, note TEXT);
INSERT INTO t VALUES (1, 1, 'fine'), (2, -2, NULL), (3, -3, ' a,\"b\"\r\nid,qty,note\n'), (4, -4, '')",
    );
    let stages = format!(
        "{{ name = 'valid', type = 'validate', rules = [{{ check = 'qty > 0', code = 'negative' }}] }}, {}",
        OUTPUTS.replace("rows.csv", "rows.jsonl")
    );
    let sandbox = job_with(&db, "SELECT * FROM t ORDER BY id", "", &stages);
    sandbox.expect(0, "run job.toml --report report.json");
    let balance = &sandbox.json("report.json")["sources"]["input"]["balance"];
    assert_eq!((&balance["delivered"], &balance["rejected"]), (&1.into(), &3.into()));
    let rejected = "id,qty,note\n2,-2,\n3,-3,\" a,\"\"b\"\"\r\nid,qty,note\n\"\n4,-4,\"\"\n";
    assert_eq!(sandbox.read("out/bad"), rejected);
    assert!(sandbox.expect(0, "review job.toml").contains("negative"));
    assert!(sandbox.expect(0, "trace 4,-4").contains("negative"));

    db.run("DROP TABLE t");
    sandbox.write("out/bad", rejected.replace("-2", "2").replace("-3", "3")).expect(0, "replay job.toml");
    assert_eq!(
        sandbox.read("out/rows.replay-1.jsonl"),
        "{\"id\":2,\"qty\":2,\"note\":null}\n{\"id\":3,\"qty\":3,\"note\":\" a,\\\"b\\\"\\r\\nid,qty,note\\n\"}\n"
    );
    assert_eq!(sandbox.read("out/bad"), "id,qty,note\n4,-4,\"\"\n");
    sandbox.write("out/bad", "\u{feff}id,qty,note\r\n\r\n4,4,\"\"").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/rows.replay-2.jsonl"), "{\"id\":4,\"qty\":4,\"note\":\"\"}\n");
}

/// The rows fill SQLite's cache, at which a writer must lock all readers out.
fn a_job_reads_the_table_that_it_replaces_as_it_was(db: Database) {
    make_numbers(&db);
    db.run(&format!("CREATE TABLE t AS SELECT id, '{}' AS filler FROM numbers", "x".repeat(400)));
    for (round, keys) in (1..).zip(["mode = 'replace'", "mode = 'replace', recreate = true"]) {
        let stages = format!(
            "{{ name = 'next', type = 'transform', select = ['id + 1 AS id', 'filler'] }},
             {{ name = 'table', type = 'load', {}, table = 't', {keys} }}",
            db.keys()
        );
        job_with(&db, "SELECT * FROM t", "", &stages).expect(0, RUN);
        assert_eq!(db.rows("SELECT count(*), min(id) FROM t"), [format!("10000|{round}")]);
    }
}

fn the_first_night_has_no_rows_if_the_job_itself_makes_the_table(db: Database) {
    let stages = format!(
        "{{ name = 'new', type = 'read', path = 'in.csv', columns = ['id: int'] }},
         {{ name = 'all', type = 'funnel', from = ['input', 'new'] }},
         {{ name = 'table', type = 'load', {}, table = 'dim', mode = 'replace' }}",
        db.keys()
    );
    let columns = "columns = ['id: int']";
    db.sandbox.write("in.csv", "id\n1\n");
    assert!(
        job_with(&db, "SELECT id FROM dim", "", &stages).expect(1, RUN).contains("declare the `columns` of `input`")
    );
    job_with(&db, "SELECT id FROM dimm", columns, &stages).expect(1, RUN);
    let total = job_with(&db, "SELECT count(*) AS id FROM dim", columns, &stages).expect(1, RUN);
    assert!(total.contains("create the table before the first run"));
    assert!(!db.sandbox.path("test.db").exists());

    assert!(job_with(&db, "SELECT id FROM dim", columns, &stages).expect(0, RUN).contains("until this job loads it"));
    assert!(!db.sandbox.write("in.csv", "id\n2\n").expect(0, RUN).contains("until this job loads it"));
    assert_eq!(db.rows("SELECT id FROM dim ORDER BY id"), ["1", "2"]);
}

fn a_query_that_fails_midway_publishes_nothing(db: Database) {
    make_numbers(&db);
    db.sandbox.write("out/rows.csv", "older\n");
    let messages = if db.kind == Kind::Sqlite {
        job(&db, "SELECT abs(-9223372036854775807 - (id = 9999)) AS n FROM numbers").expect(1, RUN)
    } else {
        let sandbox = job(&db, "SELECT a.id AS endless FROM numbers a, numbers b, numbers c");
        let child = sandbox.command(RUN).spawn().unwrap();
        wait_for_bytes(sandbox, 1);
        let session = &endless_sessions(&db)[0];
        db.run(&match db.kind {
            Kind::Mysql => format!("KILL {session}"),
            _ => format!("SELECT pg_terminate_backend({session})"),
        });
        checked(1, &child.wait_with_output().unwrap())
    };
    assert!(messages.contains("the query broke off after"), "{messages}");
    assert_eq!((db.sandbox.list("out"), db.sandbox.read("out/rows.csv")), (vec!["rows.csv".into()], "older\n".into()));
}

fn a_signal_stops_a_long_query(db: Database) {
    make_numbers(&db);
    let sql = "SELECT max(a.id + b.id + c.id) AS endless FROM numbers a, numbers b, numbers c";
    let child = job_with(&db, sql, "columns = ['endless']", OUTPUTS).command(RUN).spawn().unwrap();
    wait_for_bytes(&db.sandbox, 0);
    wait_until(|| db.kind == Kind::Sqlite || !endless_sessions(&db).is_empty());
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert!(checked(1, &child.wait_with_output().unwrap()).contains("stopped by a signal"));
    wait_until(|| db.kind == Kind::Sqlite || endless_sessions(&db).is_empty());
    assert!(db.sandbox.list("out").is_empty());
}

fn the_password_is_never_shown_or_stored(db: Database) {
    db.run("CREATE TABLE t (id TEXT);\nINSERT INTO t VALUES ('x')");
    let sandbox = job_with(&db, "SELECT id FROM t WHERE id <> ${env:SALT}", "columns = ['id: int']", OUTPUTS);
    let mut secrets = vec!["pepper and salt".to_owned()];
    if db.kind != Kind::Sqlite {
        let secured = format!("{}?sslrootcert={}/root.pem", db.name, setting("SERVERS"));
        sandbox.write("job.toml", sandbox.read("job.toml").replace(&db.name, &secured));
        secrets.push(setting("PASSWORD"));
    }
    let script = "SALT='pepper and salt' stagerun run job.toml -v --report out/report.json; stagerun history --json";
    let seen = sandbox.shell(0, script) + &format!("{:?}{:?}", sandbox.tree("out"), sandbox.tree(".stagerun"));
    assert_eq!(sandbox.read("out/bad"), "id\nx\n");
    assert!(seen.contains("#input") && secrets.iter().all(|secret| !seen.contains(secret)));
}

#[test]
fn a_missing_sqlite_file_is_not_created_and_an_existing_one_is_not_written_over() {
    let db = Database::fresh(Kind::Sqlite);
    assert!(job(&db, "SELECT 1 AS n").expect(1, RUN).contains("sqlite:test.db#input: the file does not exist"));
    assert_eq!(db.sandbox.list("."), [".stagerun", "job.toml"]);
    make_numbers(&db);
    assert!(db.run_changed(2, "out/rows.csv", "test.db").contains("over its own input"));
}

#[test]
fn the_rows_and_the_rejects_are_the_same_at_any_tuning() {
    let outputs = TUNINGS.map(|tuning| {
        let db = Database::new(Kind::Sqlite, Sandbox::tuned(tuning));
        make_numbers(&db);
        let sql =
            "SELECT iif(id % 7, id, 'x') AS id, substr('\"a,' || char(13, 10) || 'b\"', 1, nullif(id % 9, 8)) AS note
                   FROM numbers WHERE id < 300";
        job_with(&db, sql, "columns = ['id: int', 'note']", OUTPUTS).expect(0, RUN);
        let outputs = ["out/rows.csv", "out/bad", "out/bad.reasons.csv"].map(|name| db.sandbox.read(name));
        db.sandbox.expect(0, "replay job.toml");
        assert_eq!(db.sandbox.read("out/bad"), outputs[1]);
        outputs
    });
    assert_eq!(outputs[0][1].matches("\nx,").count(), 43);
    assert!(outputs.iter().all(|output| *output == outputs[0]));
}

#[test]
fn a_null_in_a_result_of_one_column_is_a_row() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id INTEGER);\nINSERT INTO t VALUES (NULL), (1), (NULL)");
    job(&db, "SELECT id FROM t").expect(0, "run job.toml --report report.json");
    assert_eq!(db.sandbox.json("report.json")["sources"]["input"]["balance"]["delivered"], 3);
    job_with(&db, "SELECT id FROM t", "columns = ['id: int']", OUTPUTS).expect(0, RUN);
    assert_eq!(db.sandbox.read("out/bad"), "id\n\n\n");
    db.sandbox.write("out/bad", "id\n7\n\n").expect(0, "replay job.toml");
    assert_eq!([db.sandbox.read("out/rows.replay-1.csv"), db.sandbox.read("out/bad")], ["id\n7\n", "id\n\n"]);
}

#[test]
fn each_run_appends_the_rows_of_its_query() {
    let db = Database::fresh(Kind::Sqlite);
    make_numbers(&db);
    let append = "{ name = 'output', type = 'write', path = 'all.csv', mode = 'append' }";
    let sandbox = job_with(&db, "SELECT d FROM digits WHERE d = 1", "", append);
    sandbox.shell(0, "stagerun run job.toml; stagerun run job.toml");
    assert_eq!(sandbox.read("all.csv"), "d\n1\n1\n");
}

#[test]
fn a_query_can_be_peeked_at_but_not_sharded_or_watched() {
    let db = Database::fresh(Kind::Sqlite);
    make_numbers(&db);
    let sandbox = job(&db, "SELECT a.id + 4242 AS id FROM numbers a, numbers b, numbers c");
    assert!(sandbox.expect(0, "peek job.toml").contains("4242"));
    assert!(sandbox.expect(0, "peek job.toml --link input").contains("4242"));
    assert!(!sandbox.expect(0, "check job.toml").contains("--shard"));
    assert!(sandbox.expect(1, "run job.toml --shard 1/2 --work-dir work").contains("is a query"));
    assert!(sandbox.expect(2, "watch job.toml").contains("a query cannot be watched"));
}

#[test]
fn an_empty_result_is_an_empty_output_unless_rows_are_required() {
    let db = Database::fresh(Kind::Sqlite);
    make_numbers(&db);
    db.sandbox.write("out/rows.csv", "d\n1\n");
    let none = "SELECT d FROM digits WHERE d < 0";
    assert!(job_with(&db, none, "min_records = 1", OUTPUTS).expect(1, RUN).contains("min_records is 1"));
    assert_eq!(select(&db, none), "d\n");
}

#[test]
fn a_reject_file_with_an_open_quote_is_refused_and_kept() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE t (id INTEGER, note TEXT);\nINSERT INTO t VALUES ('x', 'a'), ('y', 'b')");
    let damaged = "id,note\n1,\"a\n2,b\n";
    job(&db, "SELECT * FROM t").expect(0, RUN);
    assert!(db.sandbox.write("out/bad", damaged).expect(1, "replay job.toml").contains("line 2 has a quote"));
    assert_eq!(db.sandbox.read("out/bad"), damaged);
}

#[test]
fn a_second_pass_has_the_same_result_and_a_killed_writer_does_not_block_the_first() {
    let db = Database::fresh(Kind::Sqlite);
    db.run("CREATE TABLE parts (part TEXT);\nINSERT INTO parts VALUES ('a')");
    // Copying the files in the middle of a transaction leaves them as a kill would.
    let writer = rusqlite::Connection::open(db.sandbox.path("test.db")).unwrap();
    writer
        .execute_batch("PRAGMA cache_size = 1; BEGIN; INSERT INTO parts VALUES ('z'), (hex(zeroblob(500000)))")
        .unwrap();
    db.sandbox.shell(0, "cp test.db killed.db; cp test.db-journal killed.db-journal");
    let job = "stage = [
      { name = 'master', type = 'query', url = 'sqlite:killed.db', sql = 'select part from parts' },
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'order', tag = 'H', whole = true, fields = ['id'] },
        { name = 'item', tag = 'L', parent = 'order', fields = ['part'] },
      ] },
      { name = 'known', type = 'lookup', reference = 'master', on = ['part'] },
      { name = 'table', type = 'load', url = 'sqlite:killed.db', table = 'parts', mode = 'append', columns = ['part'] },
      { name = 'output', type = 'write', path = 'clean.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad' },
    ]";
    let sandbox = db.sandbox.write("job.toml", job).write("in.txt", "H,1\nL,a\nL,z\nH,2\nL,a\n");
    assert!(sandbox.expect(0, "run job.toml --dry-run").contains("runs again"));
    assert_eq!(sandbox.list("."), ["in.txt", "job.toml", "killed.db", "test.db", "test.db-journal"]);
    assert!(sandbox.expect(0, RUN).contains("runs again"));
    assert_eq!([sandbox.read("clean.csv"), sandbox.read("bad")], ["id,part\n2,a\n", "H,1\nL,a\nL,z\n"]);
}
