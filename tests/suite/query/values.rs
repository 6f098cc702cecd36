//! The types of a result's columns, and the values that do not fit them.

use super::{OUTPUTS, RUN, job, job_with, select};
use crate::database::Database;

mod sqlite {
    on_database!(Sqlite: what_a_load_has_written_reads_back, sqlite_types_come_from_declarations_casts_and_values);
}

mod with_servers {
    on_server!(mysql Mysql: what_a_load_has_written_reads_back, mysql_values_are_exact_or_rejected);
    on_server!(postgres Postgres: what_a_load_has_written_reads_back, postgres_values_are_exact_or_rejected);
}

/// Returns the columns of the last job's query, as `check` lists them.
fn types(db: &Database) -> String {
    let messages = db.sandbox.expect(0, "check job.toml -v");
    messages.lines().find_map(|line| Some(line.split_once("by row")?.1.trim().to_owned())).unwrap()
}

fn what_a_load_has_written_reads_back(db: Database) {
    let rows = "n,exact,free,ratio,flag,day,moment,note\n\
                -9223372036854775808,-1234567890123.40,12345678901.5,0.1,true,0001-01-01,9999-12-31T23:59:59.999999,\"é,\"\"\n\"\n\
                7,0.05,-0.00001,1e300,false,2024-02-29,1969-12-31T00:00:00,x\n\
                8,,,,,,,\n";
    let columns = "'n: int', 'exact: decimal(2)?', 'free: decimal?', 'ratio: float?', 'flag: bool?', 'day: date?', \
                   'moment: timestamp?', 'note: text?'";
    db.job(columns, "mode = 'append'").write("in.csv", rows).expect(0, RUN);
    assert_eq!(select(&db, "SELECT * FROM t ORDER BY n"), rows);
    assert_eq!(types(&db), columns.replace(['\'', '?'], ""));
}

fn sqlite_types_come_from_declarations_casts_and_values(db: Database) {
    db.run(
        "CREATE TABLE t (qty INTEGER, price DECIMAL(9, 2), at DATETIME, note TEXT, anything, picture BLOB);
INSERT INTO t VALUES (1, 10, '2024-01-01 09:00:00+09:00', 'a', 1, x'00ff'), (2, 0.5, NULL, NULL, 2.5, NULL),
  ('many', 1, NULL, NULL, 1, NULL), (1.5, 1, NULL, NULL, 1, NULL), ('', 1, NULL, NULL, 1, NULL),
  (3, 0.125, NULL, NULL, 1, NULL), (4, 1, 'soon', NULL, 1, NULL), (5, 1, NULL, x'ff', 1, NULL)",
    );
    let rows = select(&db, "SELECT qty, price, at, note, anything FROM t");
    assert_eq!(rows, "qty,price,at,note,anything\n1,10.00,2024-01-01T00:00:00,a,1\n2,0.50,,,2.5\n");
    let reasons = db.sandbox.read("out/bad.reasons.csv");
    let codes = ["bad_value", "missing_value", "bad_encoding"].map(|code| reasons.matches(code).count());
    assert_eq!(codes, [4, 1, 1], "{reasons}");

    job(&db, "SELECT count(*) AS n, avg(price) AS mean, max(NULL) AS nothing_, CAST(NULL AS INTEGER) AS cast_ FROM t");
    assert_eq!(types(&db), "n: int, mean: float, nothing_: text, cast_: int");
    let late_text = "WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 1001) \
                     SELECT iif(i > 1000, '007', i) AS v FROM c";
    assert!(select(&db, late_text).ends_with("\n1000\n"));
    assert_eq!(db.rejected(), ["'007'"]);
    assert!(job(&db, "SELECT picture FROM t").expect(1, RUN).contains("select hex(picture)"));
}

fn mysql_values_are_exact_or_rejected(db: Database) {
    db.run(
        "CREATE TABLE t (big BIGINT UNSIGNED, flag TINYINT(1), day DATE, at TIMESTAMP(3) NULL, single FLOAT, span TIME(1),
  yr YEAR, size ENUM('s', 'm'), wide DECIMAL(50, 0));
INSERT INTO t VALUES (18446744073709551615, 1, '2024-01-31', '2024-01-01 00:00:00.25', 0.1, '-100:02:03.5', 2024, 'm', 1);
INSERT INTO t (big, flag) VALUES (1, 2);
INSERT INTO t (big, day) VALUES (2, '0000-00-00');
INSERT INTO t (big, wide) VALUES (3, 1e45)",
    );
    assert_eq!(
        select(&db, "SELECT * FROM t").lines().skip(1).collect::<Vec<_>>(),
        ["18446744073709551615,true,2024-01-31,2024-01-01T00:00:00.250,0.1,-100:02:03.500000,2024,m,1"]
    );
    assert_eq!(db.rejected(), ["1,2,,,,,,,", "2,,0000-00-00,,,,,,", &format!("3,,,,,,,,1{}", "0".repeat(45))]);

    let columns = "columns = ['flag: int?', { name = 'day', type = 'date?', null_if = ['0000-00-00'] }]";
    job_with(&db, "SELECT * FROM t", columns, OUTPUTS).expect(0, RUN);
    assert_eq!(db.sandbox.read("out/rows.csv"), "flag,day\n1,2024-01-31\n2,\n,\n,\n");
    job(&db, "SELECT 1.50 * ${value} AS n").expect(0, &format!("{RUN} -p value=1.15"));
    assert_eq!(db.sandbox.read("out/rows.csv"), "n\n1.7250\n");
    job(&db, "SELECT ${value} + 9007199254740993 AS n").expect(0, &format!("{RUN} -p value=0"));
    assert_eq!(db.sandbox.read("out/rows.csv"), "n\n9007199254740993\n");
    assert!(job(&db, "SELECT repeat('ab', 1073741824) AS long_").expect(1, RUN).contains("cut the result short"));
    let messages = job(&db, "SELECT unhex('ff') AS raw").expect(1, RUN);
    assert!(messages.contains("`raw` has the type BINARY or BLOB") && messages.contains("HEX(`raw`)"), "{messages}");
}

fn postgres_values_are_exact_or_rejected(db: Database) {
    let numbers = ["0", "0.000", "-0.00000012", "10000", "100000000.0001", "12345.678900", &"9".repeat(38)];
    let sql = format!("SELECT unnest('{{{}}}'::numeric[]) AS n", numbers.join(","));
    assert_eq!(select(&db, &sql), format!("n\n{}\n", numbers.join("\n")));

    db.run(
        "CREATE TYPE size AS ENUM ('s', 'm');
CREATE DOMAIN amount AS numeric(9, 2);
CREATE TABLE t (n numeric, f real, day date, at timestamptz, id uuid, doc jsonb, size size, clock time, due amount);
INSERT INTO t VALUES (1.50, 0.1, '2024-01-31', '2024-01-01 09:00+09', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '[1]', 'm',
  '10:30', 5);
INSERT INTO t (n) VALUES ('NaN'), ('-Infinity'), (1e40);
INSERT INTO t (f) VALUES ('NaN');
INSERT INTO t (day) VALUES ('infinity'), ('0044-03-15 BC');
INSERT INTO t (at) VALUES ('-infinity'), ('12024-02-29 01:02:03+00')",
    );
    assert_eq!(
        select(&db, "SELECT * FROM t").lines().skip(1).collect::<Vec<_>>(),
        ["1.50,0.1,2024-01-31,2024-01-01T00:00:00,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,[1],m,10:30:00,5.00"]
    );
    let huge = format!("1{}", "0".repeat(40));
    assert_eq!(
        db.rejected().iter().map(|record| record.trim_matches(',')).collect::<Vec<_>>(),
        ["NaN", "-Infinity", &huge, "NaN", "infinity", "0044-03-15 BC", "-infinity", "12024-02-29 01:02:03"]
    );
    assert_eq!(select(&db, "SELECT ' a'::char(5) AS code, $q$it's$q$ AS note"), "code,note\n\" a\",it's\n");
    let messages = job(&db, "SELECT ARRAY[1] AS list").expect(1, RUN);
    assert!(messages.contains("`list` has the type int4[]") && messages.contains("\"list\"::text"), "{messages}");
}
