//! One suite for all three databases.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::database::{Database, Kind, setting};
use crate::sandbox::{Sandbox, TUNINGS, checked, wait_until};

/// Runs each function, which takes a fresh database, as a test on each kind of database.
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            on_database!(Sqlite: $($test),*);
        }
        mod with_servers {
            on_server!(mysql Mysql: $($test),*);
            on_server!(postgres Postgres: $($test),*);
        }
    };
}

macro_rules! on_database {
    ($kind:ident: $($test:ident),* $(,)?) => {
        $(#[test] fn $test() { super::$test(crate::database::Database::fresh(crate::database::Kind::$kind)) })*
    };
}

/// This macro must be used inside a module named `with_servers`.
macro_rules! on_server {
    ($name:ident $kind:ident: $($test:ident),* $(,)?) => {
        mod $name {
            use crate::database::{Database, Kind};
            $(#[test] #[ignore = "needs tests/servers/run"] fn $test() { super::super::$test(Database::fresh(Kind::$kind)) })*
        }
    };
}

mod apply;
mod captured;
mod cascades;
mod change_model;
mod connecting;
mod dry_runs;
mod encrypted;
mod history;
mod late_replays;
mod receipts;
mod skipping;
mod tables;
mod triggers;
mod two_databases;
mod units;
mod values;

on_each_database!(
    a_missing_table_is_made_and_every_type_reads_back,
    each_mode_leaves_the_rows_that_it_should,
    a_scope_limits_what_is_replaced,
    refused_rows_return_as_source_bytes_and_the_rest_load,
    many_refusals_give_the_same_result_at_any_batch_size,
    no_value_is_rounded_or_cut,
    an_upsert_never_updates_a_row_with_another_key,
    names_and_values_stay_text,
    parents_load_before_children_in_one_transaction,
    a_failed_run_leaves_the_table_as_it_was,
    a_kill_in_mid_load_leaves_the_table_as_it_was,
    a_replay_adds_each_row_once_however_often_it_is_killed,
    a_lost_connection_fails_the_run_and_rejects_nothing,
    tls_is_verified_and_the_password_is_never_shown,
);

const RUN: &str = "run job.toml";
const PAIR: &str = "'id: int', 'v'";

fn codes(sandbox: &Sandbox) -> Vec<String> {
    let mut reader = csv::Reader::from_path(sandbox.path("out/bad.reasons.csv")).unwrap();
    reader.records().map(Result::unwrap).map(|row| format!("{} {}", &row[2], &row[4])).collect()
}

fn a_missing_table_is_made_and_every_type_reads_back(db: Database) {
    let columns = "'t: text?', 'i: int', 'd: decimal(2)', 'f: float', 'b: bool', 'day: date', 'at: timestamp?'";
    let input = "t,i,d,f,b,day,at\n0002,-9223372036854775808,1.25,0.1,yes,0001-01-01,2024-02-29T23:59:59.123456\n,1,-0.01,2.5,no,9999-12-31,\n";
    db.job(columns, "mode = 'append', id = 'n', key = 'i', indexes = ['t', ['day', 't']]").write("in.csv", input);
    db.sandbox.expect(0, "run job.toml --report report.json");
    assert_eq!(
        db.rows("SELECT n, t, i, d, f, CASE WHEN b THEN 'y' END, day, at FROM t ORDER BY n"),
        [
            "1|0002|-9223372036854775808|1.25|0.1|y|0001-01-01|2024-02-29 23:59:59.123456",
            "2|NULL|1|-0.01|2.5|NULL|9999-12-31|NULL"
        ]
    );
    assert_eq!(db.sandbox.json("report.json")["tables"][0]["rows"], 2);
    assert_eq!(db.tables(), ["t"]);
    let indexes = db.rows(match db.kind {
        Kind::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'index' AND tbl_name = 't'",
        Kind::Mysql => "SELECT DISTINCT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name <> 'PRIMARY'",
        Kind::Postgres => "SELECT indexname FROM pg_indexes WHERE tablename = 't' AND indexname <> 't_pkey'",
    });
    assert_eq!(indexes.len(), 3);
}

fn each_mode_leaves_the_rows_that_it_should(db: Database) {
    let load = |keys: &str, rows: &str, exit| {
        db.job(PAIR, keys).write("in.csv", format!("id,v\n{rows}")).expect(exit, RUN);
        db.rows("SELECT id, v FROM t ORDER BY id").join(" ")
    };
    assert_eq!(load("mode = 'replace', key = 'id'", "1,a\n2,b\n", 0), "1|a 2|b");
    assert_eq!(load("mode = 'append'", "3,c\n", 0), "1|a 2|b 3|c");
    assert_eq!(load("mode = 'upsert', key = 'id'", "2,x\n4,d\n2,y\n", 0), "1|a 2|y 3|c 4|d");
    assert_eq!(load("mode = 'replace'", "5,e\n", 0), "5|e");
    assert_eq!(load("mode = 'replace'", "", 1), "5|e");
    assert_eq!(load("mode = 'replace', recreate = true", "6,f\n6,f\n", 0), "6|f 6|f");
    assert_eq!(load("mode = 'upsert', key = 'id'", "6,g\n", 1), "6|f 6|f");
    assert_eq!(load("mode = 'replace', allow_empty = true", "", 0), "");
    assert_eq!(db.tables(), ["t"]);
}

fn a_scope_limits_what_is_replaced(db: Database) {
    db.job(PAIR, "mode = 'append'").write("in.csv", "id,v\n1,a\n2,b\n3,it's\n4,c\n").expect(0, RUN);
    db.job(PAIR, "mode = 'replace', scope = 'v = ${part}'")
        .write("in.csv", "id,v\n5,it's\n")
        .expect(0, "run job.toml -p part=it's");
    db.job(PAIR, "mode = 'replace', scope = ['v']").write("in.csv", "id,v\n6,a\n7,c\n8,a\n").expect(0, RUN);
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), ["2", "5", "6", "7", "8"]);
}

const STRICT: &str = "CREATE TABLE parts (id INT PRIMARY KEY);\nINSERT INTO parts VALUES (1);
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3) NOT NULL CHECK (length(v) < 4), part INT, n INT CHECK (n > 0), FOREIGN KEY (part) REFERENCES parts (id))";
const STRICT_COLUMNS: &str = "'id: int', 'v: text?', 'part: int', 'n: int'";

fn refused_rows_return_as_source_bytes_and_the_rest_load(db: Database) {
    db.run(STRICT);
    let bad = "2, \"long\" ,1,1\r\n01,b,1,1\r\n3,c,9,1\r\n4,d,1,0\r\n5,,1,1\r\n";
    db.job(STRICT_COLUMNS, "mode = 'append'")
        .write("in.csv", format!("id,v,part,n\r\n1,a,1,1\r\n{bad}3,z,1,1\r\n"))
        .expect(0, RUN);
    assert_eq!(db.rows("SELECT id, v FROM t ORDER BY id"), ["1|a", "3|z"]);
    assert_eq!(db.sandbox.read("out/bad"), format!("id,v,part,n\r\n{bad}"));
    assert_eq!(codes(&db.sandbox), [3, 4, 5, 6, 7].map(|line| format!("{line} database_refused")));
    assert!(db.sandbox.read("out/bad.reasons.csv").to_lowercase().contains("foreign key"));
}

fn many_refusals_give_the_same_result_at_any_batch_size(db: Database) {
    let row = |id: u32| match (id * 7919 % 211, id) {
        (0, _) | (_, 2000..2020) => format!("{id},long,1,1\n"),
        (1, _) => "1,a,1,1\n".to_owned(),
        (2, _) => format!("{id},a,9,1\n"),
        _ => format!("{id},a,1,1\n"),
    };
    let (good, bad): (Vec<u32>, Vec<u32>) = (1..4000).partition(|&id| row(id) == format!("{id},a,1,1\n"));
    let mut reasons = Vec::new();
    for tuning in [TUNINGS[0], TUNINGS[3]] {
        let db = Database::new(db.kind, Sandbox::tuned(tuning));
        db.run(STRICT);
        db.job(STRICT_COLUMNS, "mode = 'append'")
            .write("in.csv", "id,v,part,n\n".to_owned() + &(1..4000).map(row).collect::<String>())
            .expect(0, RUN);
        assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), good.iter().map(u32::to_string).collect::<Vec<_>>());
        assert_eq!(
            db.sandbox.read("out/bad"),
            "id,v,part,n\n".to_owned() + &bad.iter().map(|&id| row(id)).collect::<String>()
        );
        reasons.push(db.sandbox.read("out/bad.reasons.csv").replace(&db.name, ""));
    }
    assert_eq!(reasons[0], reasons[1]);
}

fn no_value_is_rounded_or_cut(db: Database) {
    db.run("CREATE TABLE t (i INT, d DECIMAL(30, 2), day DATE, f DOUBLE PRECISION)");
    let lost_digits = if db.kind == Kind::Sqlite { "1234567890123456.78" } else { "1.005" };
    let input = format!(
        "i,d,day,f\n04,1.25,2024-01-02,0.5\n1.5,1,2024-01-02,1\n1,{lost_digits},2024-01-02,1\n1,1,2024-01-02 10:00,1\n1,1,01/02/2024,1\n1,1,2024-01-02,9007199254740993\nx,1,2024-01-02,1\n"
    );
    db.job("'i', 'd', 'day', 'f'", "mode = 'append'").write("in.csv", input).expect(0, RUN);
    assert_eq!(db.rows("SELECT * FROM t"), ["4|1.25|2024-01-02|0.5"]);
    assert_eq!(codes(&db.sandbox).len(), 6);
}

fn an_upsert_never_updates_a_row_with_another_key(db: Database) {
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9) UNIQUE, n INT);\nINSERT INTO t VALUES (1, 'a', 0)");
    db.job("'id: int', 'v', 'n: int'", "mode = 'upsert', key = 'id'")
        .write("in.csv", "id,v,n\n3,c,1\n2,a,2\n3,d,3\n")
        .expect(0, RUN);
    assert_eq!(db.rows("SELECT * FROM t ORDER BY id"), ["1|a|0", "3|d|3"]);
    assert_eq!(codes(&db.sandbox), ["3 database_refused"]);
}

fn names_and_values_stay_text(db: Database) {
    let values = ["');--", "a\\", "\\N", "\\.", "tab\tline\nend\r", "\"`?$1%", "NULL", "ü😀", ""];
    let rows: String =
        (0..900).map(|id| format!("{id},\"{}\"\n", values[id % values.len()].replace('"', "\"\""))).collect();
    for mode in ["replace", "upsert"] {
        let keys = format!(
            "mode = '{mode}', key = 'order', table = \"se`l\\\"ect'\", columns = ['id AS order', \"v AS a`b\\\"c'?\"]"
        );
        db.job(PAIR, &keys).write("in.csv", format!("id,v\n{rows}")).expect(0, RUN);
        let found = db.rows("SELECT \"a`b\"\"c'?\" FROM \"se`l\"\"ect'\" ORDER BY \"order\"");
        assert_eq!(found, values.iter().cycle().take(900).copied().collect::<Vec<_>>());
    }
}

fn parents_load_before_children_in_one_transaction(db: Database) {
    db.run("CREATE TABLE orders (id INT PRIMARY KEY CHECK (id <> 7));\nCREATE TABLE items (id INT, n INT, FOREIGN KEY (id) REFERENCES orders (id))");
    let sandbox = &db.sandbox;
    let keys = db.keys();
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.txt', record = [
            {{ name = 'order', tag = 'H', fields = 'id: int' }}, {{ name = 'item', tag = 'L', parent = 'order', fields = 'n: int' }},
          ] }},
          {{ name = 'orders', type = 'load', from = 'input.order', {keys}, table = 'orders', mode = 'replace' }},
          {{ name = 'items', type = 'load', from = 'input.item', {keys}, table = 'items', mode = 'replace' }},
          {{ name = 'copy', type = 'write', path = 'out/items.csv' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' }},
        ]"
    );
    sandbox
        .write("job.toml", job)
        .write("in.txt", (0..300).map(|id| format!("H,{id}\nL,1\nL,2\n")).collect::<String>());
    sandbox.shell(0, "stagerun job.toml && stagerun job.toml --batch-bytes 50 --channel-capacity 0");
    assert_eq!(db.rows("SELECT count(*) FROM items"), ["598"]);
    assert_eq!(
        (sandbox.read("out/bad").as_str(), sandbox.read("out/items.csv").lines().count()),
        ("H,7\nL,1\nL,2\n", 599)
    );
}

const UNDOABLE: [&str; 4] =
    ["mode = 'replace'", "mode = 'replace', recreate = true", "mode = 'append'", "mode = 'append', table = 'new'"];

fn with_older_row(db: &Database) {
    db.job(PAIR, "mode = 'append'").write("in.csv", "id,v\n1,older\n").expect(0, RUN);
}

fn a_failed_run_leaves_the_table_as_it_was(db: Database) {
    with_older_row(&db);
    for keys in UNDOABLE {
        db.job(PAIR, keys).write("in.csv", "id,v\n2,b\nx,c\n").expect(3, "run job.toml --max-rejects 0");
        db.sandbox.shell(
            1,
            "(cat in.csv; seq 99999 | sed 's/$/,a/') | gzip | head -c 150000 > in.gz; stagerun job.toml -p input=in.gz",
        );
        assert_eq!((db.rows("SELECT * FROM t"), db.tables()), (vec!["1|older".to_owned()], vec!["t".to_owned()]));
    }
}

/// Starts a run and feeds it more than its channels hold, so that it has loaded some rows and waits for more.
fn in_mid_load(db: &Database) -> Child {
    let mut child =
        db.sandbox.command("run job.toml -p input=- --batch-bytes 2000").stdin(Stdio::piped()).spawn().unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(("id,v\n".to_owned() + &"2,a value of some length\n".repeat(8000)).as_bytes())
        .unwrap();
    child
}

fn a_kill_in_mid_load_leaves_the_table_as_it_was(db: Database) {
    with_older_row(&db);
    for keys in UNDOABLE {
        db.job(PAIR, keys);
        let mut child = in_mid_load(&db);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(db.rows("SELECT * FROM t"), ["1|older"]);
        assert!(!db.tables().contains(&"new".to_owned()));
    }
    for keys in UNDOABLE {
        db.job(PAIR, keys).expect(0, RUN);
    }
    assert_eq!(
        (db.tables(), db.sandbox.list("out")),
        (vec!["new".into(), "t".into()], vec!["bad".into(), "bad.reasons.csv".into()])
    );
}

fn a_replay_adds_each_row_once_however_often_it_is_killed(db: Database) {
    db.run("CREATE TABLE parts (id INT PRIMARY KEY);\nINSERT INTO parts VALUES (0);\nCREATE TABLE t (id INT, v TEXT, FOREIGN KEY (id) REFERENCES parts (id))");
    let sandbox = db.job(PAIR, "mode = 'replace'");
    sandbox
        .write("in.csv", "id,v\n".to_owned() + &(0..25).map(|id| format!("{id},a\n")).collect::<String>())
        .expect(0, RUN);
    let journal = || std::fs::read_to_string(sandbox.path("out/.bad.stagerun-claim")).unwrap_or_default();
    for id in 1..25 {
        db.run(&format!("INSERT INTO parts VALUES ({id})"));
        sandbox.expect(0, "replay job.toml --dry-run");
        let mut child = sandbox.command("replay job.toml").spawn().unwrap();
        while !journal().contains("prepare") && child.try_wait().unwrap().is_none() {}
        std::thread::sleep(Duration::from_micros(id * id * 30));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    sandbox.expect(0, "replay job.toml");
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id"), (0..25).map(|id| id.to_string()).collect::<Vec<_>>());
    assert_eq!(db.tables(), ["parts", "t"]);
}

/// SQLite has no connection to lose, so its disk fills up.
fn a_lost_connection_fails_the_run_and_rejects_nothing(db: Database) {
    with_older_row(&db);
    let sessions = match db.kind {
        Kind::Sqlite => {
            let messages = db
                .sandbox
                .shell(1, "(echo id,v; seq 99999 | sed 's/$/,value/') > in.csv; ulimit -f 100; stagerun job.toml");
            return assert!(
                messages.contains("sqlite:test.db") && db.rows("SELECT * FROM t") == ["1|older"],
                "{messages}"
            );
        }
        Kind::Mysql => {
            "SELECT concat('KILL ', id) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        }
        Kind::Postgres => {
            "SELECT 'SELECT pg_terminate_backend(' || pid || ')' FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stagerun'"
        }
    };
    let child = in_mid_load(&db);
    // The test's own earlier connections may linger for a moment.
    let mut kills = Vec::new();
    wait_until(|| {
        kills = db.rows(sessions);
        kills.len() == 1
    });
    db.run(&kills[0]);
    checked(1, &child.wait_with_output().unwrap());
    assert_eq!((db.rows("SELECT * FROM t"), db.sandbox.read("out/bad")), (vec!["1|older".to_owned()], String::new()));
}

fn tls_is_verified_and_the_password_is_never_shown(db: Database) {
    let job = db.job(PAIR, "mode = 'append'").write("in.csv", "id,v\n1,a\nx,b\n").read("job.toml");
    let run = |from: &str, to: &str, exit| {
        db.sandbox.write("job.toml", job.replace(from, to)).expect(exit, "run job.toml -v --report out/report.json")
    };
    if db.kind == Kind::Sqlite {
        return assert!(run("test.db", "in.csv", 1).contains("not a database"));
    }
    assert!(run(&db.name, &format!("{}?sslmode=require", db.name), 1).contains("?sslrootcert="));
    assert!(!run("${env:TEST_PASSWORD}", "mistaken", 1).contains("mistaken"));
    let messages = run(&db.name, &format!("{}?sslrootcert={}/root.pem", db.name, setting("SERVERS")), 0);
    assert_eq!(db.rows("SELECT * FROM t"), ["1|a"]);
    assert!(!(messages + &db.sandbox.shell(0, "cat out/*")).contains(&setting("PASSWORD")));
}

#[test]
fn a_scope_may_not_reach_the_rows_of_an_earlier_load() {
    let db = Database::new(Kind::Sqlite, Sandbox::new());
    let second = "mode = 'append' }, { name = 'more', type = 'load', url = 'sqlite:test.db', table = 't', mode = 'replace', scope = 'id'";
    let job = db.job(PAIR, "mode = 'append'").read("job.toml").replace("mode = 'append'", second);
    assert!(db.sandbox.write("job.toml", job).expect(2, "check job.toml").contains("has just loaded"));
}
