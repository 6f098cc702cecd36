//! Folders written for csv2table.

use crate::database::{Database, Kind, setting};
use crate::notify::mail_to;
use crate::sandbox::{PROJECT, Sandbox};

fn folder(shared: &str) -> Database {
    let db = Database::new(Kind::Sqlite, Sandbox::new());
    db.sandbox.write("csv2table.toml", format!("URL = 'sqlite:test.db'\n{shared}"));
    db
}

#[test]
fn the_sample_folder_loads_twice_alike_and_its_rejects_replay() {
    let db = folder("drop = true\nautoPk = true");
    db.sandbox.shell(0, &format!("cp '{PROJECT}'/sample_data/csv2table/readings.* ."));
    for _ in 0..2 {
        db.sandbox.expect(0, "csv2table --now 2025-05-05");
        assert_eq!(
            db.rows("SELECT * FROM readings"),
            [
                "1|101|1204.5|2025-03-15|first|Keller",
                "2|102|88.25|2025-07-01|second|Dach",
                "3|103|0|2025-07-01|NULL|Garage",
                "4|105|0|2026-07-01|fourth|NULL"
            ]
        );
    }
    assert!(db.sandbox.read("rejects/readings.csv").ends_with("Zählerort\n104;12,0;31.06.2025;third;Hof\n"));
    db.sandbox.shell(
        0,
        "sed s/31.06/30.06/ rejects/readings.csv > x; mv x rejects/readings.csv; stagerun csv2table --replay",
    );
    assert_eq!(db.rows("SELECT next_check FROM readings WHERE idauto = 5"), ["2025-06-30"]);
}

#[test]
fn a_file_that_fails_stops_no_other_and_one_without_settings_is_named() {
    let db = folder("[mapping.n]\ntype = 'INT'");
    let sandbox = db.sandbox.write("a.csv", "n\n1\n").write("a.toml", "[mapping.n]\nexpression = 'valeu + 1'");
    sandbox.write("b.csv", "n\n2\n").write("C d.CSV", "\u{feff}N\n3\n").write("C d.toml", "");
    let said = sandbox.expect(1, "csv2table");
    assert!(said.contains("a.toml:2") && said.contains("b.csv is passed over"), "{said}");
    assert_eq!((db.tables(), db.rows("SELECT n + 1 FROM c_d")), (vec!["c_d".to_owned()], vec!["4".to_owned()]));
}

#[test]
fn formats_are_strict_and_expressions_see_the_row() {
    let db = folder("");
    let settings = "[mapping]
        n = { type = 'DECIMAL(9,2)', format = '1,2', expression = 'value * 2' }
        at = { type = 'TIME', format = '3:04PM' }
        day = { type = 'DATE', format = '02.01.2006', valueIf = ['01.01.2000', '?'] }
        total = { type = 'INT', expression = 'n + length(\"value column\")' }";
    db.sandbox
        .write("a.csv", "n;at;day;value\n1,5;1:05PM;?;${x}\n1.5;1:05PM;?;b\n")
        .write("a.toml", settings)
        .expect(0, "csv2table");
    assert_eq!(db.rows("SELECT * FROM a"), ["3|13:05:00|2000-01-01|${x}|7"]);
    assert_eq!(db.sandbox.read("rejects/a.csv"), "n;at;day;value\n1.5;1:05PM;?;b\n");
}

#[test]
fn the_printed_job_runs_by_itself_and_has_no_password() {
    let db = folder("");
    db.sandbox
        .write("a.csv", "x,y\n1,2\n")
        .write("a.toml", "")
        .shell(0, "stagerun csv2table --print-job > job.txt; stagerun run job.txt");
    assert_eq!(db.rows("SELECT y FROM a"), ["2"]);
    for shared in ["db = 'd'\npassword = 'hunter2'", "url = 'mysql://u:hunter2@localhost/d'"] {
        let job = db.sandbox.write("csv2table.toml", shared).expect(0, "csv2table --print-job");
        assert!(job.contains("${password}") && !job.contains("hunter2"), "{job}");
    }
}

mod with_servers {
    use super::*;

    #[test]
    #[ignore = "needs tests/servers/run"]
    fn a_folder_loads_into_mariadb_twice_and_mails_how_it_went() {
        let db = Database::new(Kind::Mysql, Sandbox::new());
        let shared = |mode: &str| {
            format!(
                "host = '127.0.0.1'\nport = {}\nusername = 'tester'\npassword = '{}'\ndb = '{}'\n{mode} = true\nautopk = true
                [email]\nsendOnSuccess = true\nsendOnError = true\nfrom = 'job@example.org'\nto = ['folder@example.org']\nbcc = ['b@example.org']
                smtpServer = '127.0.0.1:{}'\nerrorBody = '{{{{.ErrorCount}}}}{{{{range .Files}}}} {{{{.FileName}}}}={{{{.RowCount}}}}{{{{end}}}}'",
                setting("MYSQL_PORT"), setting("PASSWORD"), db.name, setting("SMTP_PORT")
            )
        };
        db.sandbox.shell(0, &format!("cp '{PROJECT}'/sample_data/csv2table/readings.* ."));
        for mode in ["drop", "drop", "truncate"] {
            db.sandbox.write("csv2table.toml", shared(mode)).expect(0, "csv2table");
            assert_eq!(
                db.rows("SELECT idauto, verbrauch_kwh FROM readings ORDER BY 1"),
                ["1|1204.50", "2|88.25", "3|0.00", "4|0.00"]
            );
            assert_eq!(mail_to("folder").unwrap()["headers"]["Subject"], "csv2table: imported 1 file(s)");
        }
        db.sandbox.write("empty.csv", "").write("empty.toml", "").expect(1, "csv2table");
        let mail = mail_to("folder").unwrap();
        assert_eq!(
            (mail["body"].as_str().unwrap().trim(), &mail["recipients"][1]),
            ("1 empty.csv=0 readings.csv=4", &"b@example.org".into())
        );
        assert_eq!(db.tables(), ["readings"]);
    }
}

#[test]
fn the_name_of_a_file_is_no_pattern() {
    let sandbox = Sandbox::new();
    for (name, row) in [("q{x}", "1"), ("r*", "2"), ("rz", "3"), ("qz", "4")] {
        sandbox
            .write(&format!("{{in}}/{name}.csv"), format!("n\n{row}\n"))
            .write(&format!("{{in}}/{name}.toml"), format!("table = 't{row}'"));
    }
    let said = sandbox.write("{in}/csv2table.toml", "url = 'sqlite:test.db'").expect(0, "csv2table {in}");
    assert_eq!(said.matches(": 1 row into").count(), 4, "{said}");
}
