//! Loads in a dry run.

use crate::database::{Database, Kind};

on_each_database!(a_dry_run_counts_refusals_and_changes_no_table, a_dry_run_creates_no_table, a_dry_run_heeds_receipts);

const DRY_RUN: &str = "run job.toml --dry-run --report report.json";
const COLUMNS: &str = "'id: int'";

fn a_dry_run_counts_refusals_and_changes_no_table(db: Database) {
    db.run("CREATE TABLE t (id INTEGER CHECK (id > 0));\nINSERT INTO t VALUES (9)");
    for (keys, refused) in [("mode = 'append'", 1), ("mode = 'replace'", 1), ("mode = 'replace', recreate = true", 0)] {
        db.job(COLUMNS, keys).write("in.csv", "id\n1\n-1\n").expect(0, DRY_RUN);
        assert_eq!(db.sandbox.json("report.json")["stages"]["table"]["rejected"], refused);
        assert_eq!((db.rows("SELECT id FROM t"), db.tables()), (vec!["9".into()], vec!["t".into()]));
    }
}

fn a_dry_run_creates_no_table(db: Database) {
    db.job(COLUMNS, "mode = 'append'").write("in.csv", "id\n1\n").expect(0, DRY_RUN);
    assert_eq!(db.sandbox.list("."), ["in.csv", "job.toml", "report.json"]);
    let tables = match db.kind {
        Kind::Sqlite => "SELECT name FROM sqlite_schema",
        Kind::Mysql => "SHOW TABLES",
        Kind::Postgres => "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    };
    assert!(db.rows(tables).is_empty());
}

fn a_dry_run_heeds_receipts(db: Database) {
    db.job(COLUMNS, "mode = 'append', key = ['id']").write("in.csv", "id\n1\n").expect(0, "run job.toml");
    let receipts = db.rows("SELECT * FROM stagerun_receipts");
    assert!(db.sandbox.expect(0, DRY_RUN).contains("passed over"));
    assert!(db.sandbox.expect(0, &format!("{DRY_RUN} --again")).contains("database_refused"));
    assert_eq!(db.rows("SELECT * FROM stagerun_receipts"), receipts);
}

mod mysql {
    mod with_servers {
        use super::super::{COLUMNS, DRY_RUN};
        use crate::database::{Database, Kind};

        #[test]
        #[ignore = "needs tests/servers/run"]
        fn a_dry_run_refuses_a_trigger_whose_changes_would_stay() {
            let db = Database::fresh(Kind::Mysql);
            db.run(
                "CREATE TABLE t (id INTEGER);
CREATE TABLE diary (id INTEGER) ENGINE=MyISAM;
CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW INSERT INTO diary VALUES (NEW.id)",
            );
            let sandbox = db.job(COLUMNS, "mode = 'append'").write("in.csv", "id\n1\n");
            assert!(sandbox.expect(1, DRY_RUN).contains("a trigger may write to `diary`"));
            db.run("ALTER TABLE diary ENGINE=InnoDB");
            sandbox.expect(0, DRY_RUN);
            assert!(db.rows("SELECT id FROM diary").is_empty());
        }
    }
}
