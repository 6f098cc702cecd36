//! A lookup or a join takes no rejected row for an absent one.

use crate::sandbox::{Sandbox, TUNINGS};
use crate::shards::compare;

const INVOICES: &str = "no,due\n1,10\n2,20\n3,30\n";
const KEEP: &str = "type = 'lookup', from = 'input', reference = 'paid', on = 'no', missing = 'keep'";

fn join(how: &str) -> String {
    format!("type = 'join', from = ['input', 'paid'], on = 'no', how = '{how}'")
}

fn job(stage: &str) -> String {
    format!(
        "stage = [
          {{ name = 'payments', type = 'read', path = 'paid.csv', columns = ['no: int?', 'got: int'] }},
          {{ name = 'paid', type = 'validate', rules = [{{ check = 'got > 0' }}] }},
          {{ name = 'input', type = 'read', path = 'in.csv', multiline = false, columns = ['no: int', 'due: int'] }},
          {{ name = 'matched', {stage} }},
          {{ name = 'output', type = 'write', path = 'out/clean.csv', header = false }},
          {{ name = 'bad', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' }},
          {{ name = 'bad_paid', type = 'rebuild', rejects_of = 'payments', path = 'out/paid.csv' }},
        ]"
    )
}

fn write(sandbox: &Sandbox, job: &str, payments: &str) {
    let payments = format!("no,got\n{}\n", payments.replace(' ', "\n"));
    sandbox.write("job.toml", job).write("in.csv", INVOICES).write("paid.csv", payments);
}

/// Returns the lines of a file from the one at `first` on, separated by spaces.
fn lines(sandbox: &Sandbox, name: &str, first: usize) -> String {
    Vec::from_iter(sandbox.read(name).lines().skip(first)).join(" ")
}

/// Checks the output and the rejected invoices at every tuning.
fn check(job: &str, payments: &str, expected: [&str; 2]) {
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        write(&sandbox, job, payments);
        sandbox.expect(0, "run job.toml");
        assert_eq!([lines(&sandbox, "out/clean.csv", 0), lines(&sandbox, "out/bad.csv", 1)], expected, "{job}");
    }
}

fn failure(job: &str, payments: &str) -> String {
    let sandbox = Sandbox::new();
    write(&sandbox, job, payments);
    sandbox.expect(1, "run job.toml")
}

#[test]
fn a_row_whose_only_match_was_rejected_is_neither_matched_nor_unmatched() {
    for (stage, output) in [
        (join("left"), "2,20,5 3,30,"),
        (join("inner"), "2,20,5"),
        (join("anti"), "3,30"),
        (join("semi"), "2,20"),
        (KEEP.to_owned(), "2,20,5 3,30,"),
        (KEEP.replace("keep", "drop"), "2,20,5"),
        (format!("{KEEP}, take = []"), "2,20 3,30"),
    ] {
        check(&job(&stage), "1,oops 2,5", [output, "1,10"]);
        check(&job(&stage), "1,-1 2,5", [output, "1,10"]);
    }
}

#[test]
fn a_row_with_other_matches_is_rejected_only_if_they_do_not_settle_it() {
    check(&job(&join("left")), "1,4 1,oops", ["2,20, 3,30,", "1,10"]);
    check(&job(&format!("{KEEP}, duplicates = 'last'")), "1,4 1,oops", ["2,20, 3,30,", "1,10"]);
    check(&job(&join("anti")), "1,4 1,oops", ["2,20 3,30", ""]);
    check(&job(KEEP), "1,4 1,oops", ["1,10,4 2,20, 3,30,", ""]);
}

#[test]
fn an_older_range_does_not_stand_in_for_a_rejected_one() {
    let latest =
        "type = 'lookup', reference = 'paid', on = 'no', take = 'got', range = { value = 'due', from = 'got' }";
    check(&job(latest), "1,1 1,9x 2,1 3,1", ["2,20,1 3,30,1", "1,10"]);
    assert!(failure(&job(latest), "1,1 1x,9 2,1 3,1").contains("paid.csv line 3 was rejected"));
}

#[test]
fn a_total_that_lacks_a_rejected_row_is_not_looked_up() {
    let totals = "{ name = 'sums', type = 'aggregate', by = 'no', select = 'sum(got) AS got' }, { name = 'input'";
    let job = job("type = 'lookup', reference = 'sums', on = 'no'").replace("{ name = 'input'", totals);
    check(&job, "1,4 1,oops 2,5 2,6 3,7", ["2,20,11 3,30,7", "1,10"]);
}

#[test]
fn a_rejected_row_whose_key_is_unreadable_may_be_the_match_of_any_row() {
    check(&job(&join("left")), "1x,4 2,5", ["2,20,5", "1,10 3,30"]);
    check(&job(KEEP), "1,4,4 2,5", ["2,20,5", "1,10 3,30"]);
    // A sound record without a key would have matched nothing.
    check(&job(&join("anti")), ",-4 2,5", ["1,10 3,30", ""]);
}

#[test]
fn a_key_is_rejected_in_any_case_if_the_lookup_ignores_that() {
    let sandbox = Sandbox::new();
    let job = job(&format!("{KEEP}, ignore_case = true")).replace("no: int?", "no").replace("no: int", "no");
    write(&sandbox, &job, "a,oops c,1");
    sandbox.write("in.csv", "no,due\nA,1\nB,2\n").expect(0, "run job.toml");
    assert_eq!([lines(&sandbox, "out/clean.csv", 0), lines(&sandbox, "out/bad.csv", 1)], ["B,2,", "A,1"]);
}

#[test]
fn a_row_that_the_job_drops_is_absent() {
    let job = job(&join("anti")).replace("'got > 0' }]", "'got > 0' }], on_reject = 'drop'");
    check(&job, "1,-1 2,5", ["1,10 3,30", ""]);
}

#[test]
fn the_run_stops_if_nothing_keeps_such_a_row() {
    let job = job(KEEP).replace("{ name = 'bad',", "# ");
    assert!(failure(&job, "1,oops 2,5").contains("a record that matches no \"1\" was rejected"));
}

#[test]
fn a_payment_whose_invoice_was_rejected_is_not_taken_for_a_stray_one() {
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        write(&sandbox, &job(&join("full")), "1,4 2,5 9,6");
        sandbox.write("in.csv", INVOICES.replace("1,10", "1,oops")).expect(0, "run job.toml");
        assert_eq!(lines(&sandbox, "out/clean.csv", 0), "2,20,5 3,30, 9,,6");
        assert_eq!(lines(&sandbox, "out/paid.csv", 1), "1,4");
    }
}

#[test]
fn a_rejected_record_of_another_type_is_no_match() {
    let types = "record = [
        { name = 'payment', tag = 'P', fields = ['no: int', 'got: int'] },
        { name = 'note', tag = 'N', parent = 'payment', fields = ['code: int'] },
        { name = 'rate', tag = 'R', fields = ['rate: int'] },
    ], discard = ['note', 'rate'], skip_lines = 1";
    for stage in [join("left"), KEEP.to_owned(), format!("{KEEP}, duplicates = 'last'")] {
        let job = job(&stage)
            .replace("columns = ['no: int?', 'got: int']", types)
            .replace("type = 'validate',", "type = 'validate', from = 'payments.payment',");
        check(&job, "P,1,4 N,oops P,2,5 R,oops", ["1,10,4 2,20,5 3,30,", ""]);
        check(&job, "P,1,oops N,7 P,2,5", ["2,20,5 3,30,", "1,10"]);
    }
}

#[test]
fn a_key_exists_whichever_of_its_rows_a_dedupe_keeps() {
    let deduped = |stage: &str, filter: &str| {
        let stages = format!("type = 'dedupe', by = 'no' }}, {{ name = 'paid', type = 'transform', {filter}");
        job(stage).replace(
            "name = 'paid', type = 'validate', rules = [{ check = 'got > 0' }]",
            &format!("name = 'once', {stages}"),
        )
    };
    check(&deduped(&join("semi"), "select = 'no'"), "1,oops 1,4 2,5", ["1,10 2,20", ""]);
    check(&deduped(&join("semi"), "where = 'got > 0'"), "1,oops 1,4 2,5", ["2,20", "1,10"]);
    check(&deduped(KEEP, "select = '*'"), "1,oops 1,4 2,5", ["2,20,5 3,30,", "1,10"]);
}

#[test]
fn deduped_rows_that_look_each_other_up_miss_no_rejected_one() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.csv', columns = ['id: int', 'boss: int?', 'pay: int'] },
      { name = 'once', type = 'dedupe', by = 'id' },
      { name = 'bosses', type = 'transform', select = ['id AS boss', 'pay AS boss_pay'] },
      { name = 'found', type = 'lookup', from = 'once', reference = 'bosses', on = 'boss', missing = 'keep' },
      { name = 'output', type = 'write', path = 'out/clean.csv', header = false },
      { name = 'bad', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", "id,boss,pay\n1,,oops\n2,1,5\n3,2,6\n").expect(0, "run job.toml");
    assert_eq!([lines(&sandbox, "out/clean.csv", 0), lines(&sandbox, "out/bad.csv", 1)], ["3,2,6,5", "1,,oops 2,1,5"]);
}

#[test]
fn a_lookup_beside_another_output_hinders_a_replay_only_if_it_has_rejected_a_row() {
    let job = job(KEEP)
        .replace("{ name = 'matched',", "{ name = 'all', type = 'write', path = 'out/all.csv' }, { name = 'matched',");
    for (payments, exit_code) in [("1,4", 0), ("1,oops", 2)] {
        let sandbox = Sandbox::new();
        write(&sandbox, &job, payments);
        sandbox.write("in.csv", INVOICES.replace("2,20", "2,oops")).expect(0, "run job.toml");
        sandbox.write("out/bad.csv", sandbox.read("out/bad.csv").replace("oops", "20"));
        sandbox.expect(exit_code, "replay job.toml --rejects out/bad.csv");
    }
}

#[test]
fn the_row_is_replayed_once_its_match_is_mended() {
    for stage in [join("left"), KEEP.to_owned()] {
        let sandbox = Sandbox::new();
        write(&sandbox, &job(&stage), "1,oops 2,5");
        sandbox.expect(0, "run job.toml");
        sandbox.expect(0, "replay job.toml --rejects out/bad.csv");
        assert_eq!(lines(&sandbox, "out/bad.csv", 1), "1,10");
        sandbox.write("paid.csv", "no,got\n1,4\n2,5\n").expect(0, "replay job.toml --rejects out/bad.csv");
        assert_eq!(lines(&sandbox, "out/clean.replay-1.csv", 0), "1,10,4");
    }
}

#[test]
fn shards_reject_the_same_rows() {
    for stage in [join("full"), KEEP.to_owned()] {
        let sandbox = Sandbox::new();
        write(&sandbox, &job(&stage), "1,oops 2,5 70,-1 40,1");
        let invoices = String::from_iter((0..90).map(|no| format!("{no},1\n"))).replace("40,1", "40,x");
        sandbox.write("in.csv", format!("no,due\n{invoices}"));
        assert!(compare(&sandbox, "job.toml", 3).unwrap() > 1);
    }
}

#[test]
fn a_lookup_that_keeps_its_rows_stops_at_an_empty_file() {
    let sandbox = Sandbox::new();
    write(&sandbox, &job(KEEP), "");
    assert!(sandbox.write("paid.csv", "").expect(1, "run job.toml").contains("paid.csv is empty"));
    sandbox.write("paid.csv", "no,got\n").expect(0, "run job.toml");
}

#[test]
fn a_reference_gives_no_row_of_a_rejected_unit() {
    for (reference, stage) in
        ["positive", "batches.item"].iter().flat_map(|link| [(link, KEEP.to_owned()), (link, join("left"))])
    {
        let job = format!(
            "stage = [
              {{ name = 'batches', type = 'read', path = 'paid.txt', record = [
                {{ name = 'batch', tag = 'H', whole = true, fields = 'batch: int' }},
                {{ name = 'item', tag = 'L', parent = 'batch', fields = ['no: int', 'got: int'] }},
              ] }},
              {{ name = 'positive', type = 'validate', rules = [{{ check = 'got > 0' }}] }},
              {}
              {{ name = 'input', type = 'read', path = 'in.csv', columns = ['no: int', 'due: int'] }},
              {{ name = 'matched', {}, take = 'got' }},
              {{ name = 'output', type = 'write', path = 'out/clean.csv', header = false }},
              {{ name = 'bad', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' }},
              {{ name = 'bad_paid', type = 'rebuild', rejects_of = 'batches', path = 'out/paid.txt' }},
            ]",
            if *reference == "positive" { "" } else { "{ name = 'copy', type = 'write', path = 'out/copy.csv' }," },
            stage.replace("'paid'", &format!("'{reference}'"))
        );
        for tuning in TUNINGS {
            let sandbox = Sandbox::tuned(tuning);
            sandbox.write("job.toml", &job).write("paid.txt", "H,1\nL,1,4\nL,2,-5\nH,2\nL,3,6\n");
            sandbox.write("in.csv", format!("{INVOICES}4,40\n")).expect(0, "run job.toml");
            let results = [lines(&sandbox, "out/clean.csv", 0), lines(&sandbox, "out/bad.csv", 1)];
            assert_eq!(results, ["3,30,6 4,40,", "1,10 2,20"], "{job}");
        }
    }
}
