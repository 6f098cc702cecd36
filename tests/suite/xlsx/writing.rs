//! Writing rows as a workbook.

use super::{part, written_cells};
use crate::sandbox::{Sandbox, TUNINGS};

pub const COLUMNS: &str = r#"columns = ["text", "int: int?", "price: decimal(2)?", "ratio: float?", "flag: bool?", "day: date?", "at: timestamp?"]"#;
pub const TYPED: &str = "text,int,price,ratio,flag,day,at
=1+1,4,12.50,0.30000000000000004,true,2024-02-29,2024-02-29T08:30:00.250
0042,1234567890123456789,,,false,1850-01-01,2024-02-29T08:30:00.000001
\"<a> & \"\"b\"\"\nc\",-7,0.10,2.5,,,
";

pub fn copying(from: &str, columns: &str, to: &str, keys: &str) -> String {
    format!(
        "[[stage]]\nname = 'input'\ntype = 'read'\npath = '{from}'\n{columns}\n\
         [[stage]]\nname = 'output'\ntype = 'write'\npath = '{to}'\n{keys}\n\
         [[stage]]\nname = 'rejects'\ntype = 'rebuild'\nrejects_of = 'input'\npath = 'bad/{{@name}}'\n"
    )
}

#[test]
fn values_become_cells_of_their_types_and_come_back_whatever_the_tuning() {
    let rows = format!("{TYPED}{}", "a\u{1}_x0041_ b,1,,,,,\n".repeat(3000));
    let mut files = Vec::new();
    for tuning in [TUNINGS[0], TUNINGS[2]] {
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("in.csv", &rows).write("job.toml", copying("in.csv", COLUMNS, "out.xlsx", "sheet = 'R&D'"));
        sandbox.write("back.toml", copying("out.xlsx", &format!("{COLUMNS}\nsheet = 'R&D'"), "back.csv", ""));
        sandbox.shell(0, "stagerun run job.toml; stagerun run back.toml");
        assert_eq!(sandbox.read("back.csv"), rows);
        let cells = written_cells(&sandbox, "out.xlsx");
        assert!(cells.contains("A2='=1+1 B2=4 C2=12.50 D2=0.30000000000000004 E2=1 F2=45351 G2=45351.35416"));
        assert!(cells.contains("A3='0042 B3='1234567890123456789 E3=0 F3='1850-01-01 G3='2024-02-29T08:30:00.000001"));
        assert!(!part(&sandbox, "out.xlsx", "xl/worksheets/sheet1.xml").contains("<f>"));
        files.push(sandbox.bytes("out.xlsx"));
    }
    assert!(files[0] == files[1]);
}

#[test]
fn a_text_that_no_cell_holds_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("note\n{}\n{}\n", "é".repeat(32_767), "x".repeat(32_768)));
    sandbox.write("job.toml", copying("in.csv", "", "out.xlsx", "header = false")).expect(0, "run job.toml");
    assert_eq!(written_cells(&sandbox, "out.xlsx"), format!("A1='{}", "é".repeat(32_767)));
    assert!(sandbox.read("bad/in.csv.reasons.csv").contains("longer than the 32,767 characters that a cell holds"));
}

#[test]
fn one_row_more_than_a_sheet_holds_fails_the_run_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("n\n{}", "1\n".repeat(1 << 20)));
    let messages = sandbox.write("job.toml", copying("in.csv", "", "out.xlsx", "")).expect(1, "run job.toml");
    assert!(messages.contains("cannot write out.xlsx: a sheet holds at most 1,048,576 rows"), "{messages}");
    assert!(!sandbox.path("out.xlsx").exists());
}

#[test]
fn what_excel_would_not_open_is_refused_before_the_run() {
    for (path, keys, cause) in [
        ("out.xlsx", "sheet = 'a/b'", "the name of a sheet"),
        ("out.xlsx", "mode = 'append'", "cannot be appended to"),
        ("out.xls", "", "end the path in `.xlsx`"),
        ("out.ods", "", "end the path in `.xlsx`"),
    ] {
        let sandbox = Sandbox::new();
        let messages = sandbox.write("job.toml", copying("in.csv", COLUMNS, path, keys)).expect(2, "run job.toml");
        assert!(messages.contains(cause), "{messages}");
    }
}
