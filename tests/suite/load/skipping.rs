//! Where the server skips refused rows, the rows and the reasons are those of inserting them one by one.

use crate::database::{Database, Kind};
use crate::sandbox::Sandbox;

mod with_servers {
    on_server!(mysql Mysql:
        every_kind_of_refusal_is_as_it_is_one_row_at_a_time,
        refused_rows_cost_mariadb_no_statements_of_their_own,
    );
}

const TABLES: &str = "CREATE TABLE parts (id INT PRIMARY KEY);
INSERT INTO parts VALUES (1);
CREATE TABLE t (
    id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, qty INT NOT NULL CHECK (qty > 0), part INT, boss INT,
    FOREIGN KEY (part) REFERENCES parts (id), FOREIGN KEY (boss) REFERENCES t (id))";
const COLUMNS: &str = "'id: int', 'code', 'qty: int?', 'part: int', 'boss: int?'";

/// Makes rows of which one in twenty has one of the first `kinds` faults.
fn input(rows: usize, kinds: usize) -> String {
    let mut random = fastrand::Rng::with_seed(kinds as u64);
    let row = |id: usize| match random.usize(..20 * kinds) {
        fault if fault >= kinds => format!("{id},c{id},1,1,\n"),
        0 => format!("{id},c{id},0,1,\n"),
        1 => format!("{},c{id},1,1,\n", id - 1),
        2 => format!("{id},C{},1,1,\n", id - 1),
        3 => format!("{id},c{id},1,9,\n"),
        4 => format!("{},c{id},0,9,\n", id - 1),
        // This row is refused only because its parent comes later.
        5 => format!("{id},c{id},1,1,{}\n", id + 1),
        _ => format!("{id},c{id},,1,\n"),
    };
    "id,code,qty,part,boss\n".to_owned() + &(1..=rows).map(row).collect::<String>()
}

/// Returns the table's rows, the reject file and its reasons.
fn outcome(kind: Kind, input: &str, batch_rows: usize) -> (Vec<String>, String, String) {
    let db = Database::new(kind, Sandbox::new());
    db.run(TABLES);
    db.job(COLUMNS, &format!("mode = 'append', batch_rows = {batch_rows}"))
        .write("in.csv", input)
        .expect(0, "job.toml");
    let reasons = db.sandbox.read("out/bad.reasons.csv").replace(&db.name, "");
    (db.rows("SELECT * FROM t ORDER BY id"), db.sandbox.read("out/bad"), reasons)
}

fn every_kind_of_refusal_is_as_it_is_one_row_at_a_time(db: Database) {
    for kinds in [5, 6, 7] {
        let input = input(2400, kinds);
        let expected = outcome(db.kind, &input, 1);
        // The larger pieces are loaded in bulk.
        for batch_rows in [40, 600] {
            assert_eq!(outcome(db.kind, &input, batch_rows), expected, "{kinds} kinds, {batch_rows} rows");
        }
    }
}

/// Isolating a refused row takes at least one statement, in which it fails alone.
fn refused_rows_cost_mariadb_no_statements_of_their_own(db: Database) {
    if !db.is_mariadb() {
        return;
    }
    db.run(TABLES);
    // A user's own statistics are not disturbed by other tests.
    let user = format!("{}@'127.0.0.1'", db.name);
    db.run(&format!("SET GLOBAL userstat = 1;\nCREATE USER {user};\nGRANT ALL ON {}.* TO {user}", db.name));
    db.job(COLUMNS, "mode = 'append', batch_rows = 600").write("in.csv", input(12_000, 2));
    let job = db.sandbox.read("job.toml").replace("tester@", &format!("{}@", db.name));
    db.sandbox.write("job.toml", job.replace("password = '${env:TEST_PASSWORD}',", "")).expect(0, "job.toml");
    let query = format!("SELECT update_commands FROM information_schema.user_statistics WHERE user = '{}'", db.name);
    let statements: usize = db.rows(&query)[0].parse().unwrap();
    assert!((1..db.rejected().len() / 2).contains(&statements), "{statements}");
}
