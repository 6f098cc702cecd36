//! Writing records by a copybook.

use super::{BATCH, BATCH_TYPES, ORDER, ORDER_ROWS, ORDERS, framed, unhex};
use crate::sandbox::{PROJECT, Sandbox, TUNINGS};

impl Sandbox {
    /// Writes a job that turns the CSV text of `in.bin` into `out.bin`, and sends what does not fit to `bad.bin`.
    pub(super) fn writing(&self, copybook: &str, keys: &str) -> &Sandbox {
        let encoding = if keys.contains("encoding") { "" } else { "encoding = \"ibm037\"" };
        let job = format!(
            "[[stage]]\nname = \"input\"\ntype = \"read\"\npath = \"in.bin\"\n\
             [[stage]]\nname = \"output\"\ntype = \"write\"\npath = \"out.bin\"\ncopybook = \"out.cpy\"\n{encoding}\n{keys}\n\
             [[stage]]\nname = \"rejects\"\ntype = \"rebuild\"\nrejects_of = \"input\"\npath = \"bad.bin\"\n"
        );
        self.write("out.cpy", copybook).write("job.toml", job)
    }
}

#[test]
fn consecutive_rows_fill_the_table_of_a_record_in_any_framing() {
    let records = [ORDERS[0], "c3f3 00100c 0001 f0c7"];
    for (framing, tuning) in ["fixed", "rdw", "bdw", "rdw_exclusive", "rdw_little_endian", "lines"]
        .into_iter()
        .zip(TUNINGS.into_iter().cycle())
    {
        let sandbox = Sandbox::tuned(tuning);
        assert!(sandbox.writing(ORDER, &format!("framing = \"{framing}\"")).reasons_for(ORDER_ROWS).is_empty());
        assert_eq!(
            sandbox.bytes("out.bin"),
            records.map(|record| framed(framing, 25, &[record])).concat(),
            "{framing}"
        );
    }
}

#[test]
fn a_row_with_no_values_for_a_variable_table_is_a_record_without_occurrences() {
    let plain = "cust_no,amount,qty\nA1,1,\nA1,1,4\nA1,1,5\nA1,1,\nB2,2,x\n";
    let numbered = "cust_no,amount,item_index,qty\nA1,1,,\nA1,1,1,4\nA1,1,2,5\nA1,1,,\nB2,2,1,\n";
    for (rows, tuning) in [plain, numbered].into_iter().zip(TUNINGS) {
        let sandbox = Sandbox::tuned(tuning);
        let reasons = sandbox.writing(ORDER, "framing = \"rdw\"").reasons_for(rows);
        assert!(reasons.len() == 1 && reasons[0].starts_with("6 "), "{reasons:?}");
        let records = ["c1f1 00100c 0000", "c1f1 00100c 0002 f0c4 f0c5", "c1f1 00100c 0000"];
        assert_eq!(sandbox.bytes("out.bin"), framed("rdw", 0, &records));
    }
}

#[test]
fn an_index_gives_an_occurrence_its_place_and_starts_a_record_again() {
    let copybook = "01 R. 05 ID PIC X. 05 YEAR OCCURS 2. 10 N PIC 9. 10 FEE PIC X OCCURS 3 DEPENDING ON N. 05 FILLER PIC X VALUE '.'.";
    let sandbox = Sandbox::new();
    sandbox.writing(copybook, "encoding = \"ascii\"\nframing = \"lines\"");
    let reasons = sandbox.reasons_for("id,year_index,fee\nA,2,a\nA,2,b\nA,1,c\nA,1,d\nA,1,e\nA,1,f\nA,3,g\n");
    assert_eq!(
        reasons,
        [
            "7 wrong_count: fee has room for only 3 occurrences",
            "8 bad_value: the number of an occurrence of year must be from 1 to 2"
        ]
    );
    assert_eq!(sandbox.read("out.bin"), "A02ab.\nA3cde0.\n");
}

#[test]
fn the_value_of_a_group_fills_the_items_that_no_column_does() {
    let copybook =
        "01 R. 05 G VALUE 'AB-12xy'. 10 FILLER PIC XX. 10 ID PIC X. 10 FILLER PIC 99. 10 FILLER PIC X OCCURS 2.";
    let sandbox = Sandbox::new();
    assert!(sandbox.writing(copybook, "encoding = \"ascii\"").reasons_for("id\n7\n").is_empty());
    assert_eq!(sandbox.read("out.bin"), "AB712xy");
}

#[test]
fn justified_moves_the_text_of_a_column_but_not_a_value() {
    let copybook = "01 R. 05 ID PIC XX JUST. 05 FILLER PIC XX JUST VALUE 'A'.";
    let sandbox = Sandbox::new();
    assert!(sandbox.writing(copybook, "encoding = \"ascii\"").reasons_for("id\n7\n").is_empty());
    assert_eq!(sandbox.read("out.bin"), " 7A ");
}

#[test]
fn trailers_are_computed_in_packed_and_binary() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .writing(BATCH, BATCH_TYPES)
            .reasons_for("branch,amount,days\nN1,1.5,1\nN1,-0.25,2\nS2,10,3\n")
            .is_empty()
    );
    let records =
        ["c8 d5f1", "c4 00150c 1f", "c4 00025d 2f", "e3 0002 0000125c", "c8 e2f2", "c4 01000c 3f", "e3 0001 0001000c"];
    assert_eq!(sandbox.bytes("out.bin"), framed("fixed", 8, &records));
}

#[test]
fn a_large_file_is_appended_to_only_in_the_layout_that_it_has() {
    let sandbox = Sandbox::new();
    let append = |copybook: &str, keys: &str, name: &str, exit: i32| {
        sandbox
            .writing(copybook, &format!("mode = \"append\"\n{keys}"))
            .write("in.bin", format!("name\n{}", format!("{name}\n").repeat(100)));
        sandbox.expect(exit, "run job.toml");
        sandbox.bytes("out.bin").len()
    };
    assert_eq!(append("01 R. 05 NAME PIC X(700).", "", "A", 0), 70_000);
    assert_eq!(append("01 R. 05 NAME PIC X(700).", "", "B", 0), 140_000);
    assert_eq!(append("01 R. 05 NAME PIC X(701).", "", "C", 1), 140_000);
    assert_eq!(append("01 R. 05 NAME PIC X(700).", "framing = \"rdw\"", "C", 1), 140_000);
}

#[test]
fn a_row_that_does_not_fit_is_rejected_and_the_others_are_appended() {
    let copybook = "01 R. 05 NAME PIC XX JUSTIFIED. 05 SUM PIC S9V9 COMP-3. 05 RATE COMP-1. 05 KIND PIC X VALUE 'K'.";
    let sandbox = Sandbox::new();
    let older = "c1c1 000c 00000000 d2";
    sandbox.writing(copybook, "mode = \"append\"").write("out.bin", unhex(older));
    let expected = [
        "3 bad_value: name \"ABC\" is longer than its 2 bytes",
        "4 bad_value: sum \"1.25\" does not fit PIC S9V9 COMP-3: it would be rounded",
        "5 bad_value: sum \"10\" does not fit PIC S9V9 COMP-3: it has too many digits",
        "6 missing_value: sum is empty, and needs a value; to leave it blank, set null_as = \"spaces\"",
    ];
    assert_eq!(sandbox.reasons_for("name,sum,rate\nA,-1.2,1\nABC,1,1\nA,1.25,1\nA,10,1\nA,,1\n"), expected);
    assert_eq!(sandbox.bytes("out.bin"), unhex(&format!("{older} 40c1 012d 41100000 d2")));
    sandbox.write("out.bin", unhex("c1c1 00")).write("in.bin", "name,sum,rate\nB,1,1\n");
    assert!(sandbox.expect(1, "run job.toml").contains("no multiple"));
}

#[test]
fn a_field_needs_a_column_unless_the_job_lists_those_to_fill() {
    let copybook = "01 R. 05 A PIC X. 05 B PIC S9 COMP-3. 05 C PIC 99. 05 D PIC X.";
    let sandbox = Sandbox::new();
    sandbox.writing(copybook, "").write("in.bin", "x,c\nA,\n");
    assert!(sandbox.expect(2, "check job.toml").contains("the input has no column `a`"));
    assert!(
        sandbox
            .writing(copybook, "columns = [\"x AS a\", \"c\"]\nnull_as = \"low_values\"")
            .reasons_for("x,c\nA,\n")
            .is_empty()
    );
    assert_eq!(sandbox.bytes("out.bin"), unhex("c1 0c 0000 40"));
}

#[test]
fn the_sample_is_written_back_with_its_header_tables_and_trailer() {
    let sandbox = Sandbox::new().with_project();
    let manual = std::fs::read_to_string(format!("{PROJECT}/docs/mainframe.md")).unwrap();
    let stage = manual
        .split("```toml\n")
        .find(|block| block.contains("name = \"extract\""))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let stage = stage.replace("cards.cpy", "${copybook}") + "from = \"input.payment\"\n";
    sandbox.write("job.toml", sandbox.read("stages/mainframe.toml") + &stage).expect(0, "run job.toml");
    let payments = sandbox.read("out/payments.csv");
    sandbox.expect(0, "run stages/mainframe.toml -p input=out/cards.bin -p output_dir=again");
    assert_eq!(sandbox.read("again/payments.csv"), payments);
    assert_eq!(sandbox.bytes("out/cards.bin")[..22], sandbox.bytes("sample_data/mainframe/cards.bin")[..22]);
}
