//! Reject files whose values a spreadsheet has changed, each beside a like edit that is safe.

use crate::sandbox::{Sandbox, TUNINGS};

const JOB: &str = "stage = [
  { name = 'input', type = 'read', path = 'in.csv', header = false, columns = ['account', 'amount: decimal', 'n: int'] },
  { name = 'output', type = 'write', path = 'out/good.csv', header = false },
  { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' },
]";

/// Puts each word on a line.
fn lines(words: &str) -> String {
    words.replace(' ', "\r\n") + "\r\n"
}

fn saved_as(sandbox: Sandbox, job: &str, source: &str, saved: &str) -> Sandbox {
    sandbox.write("job.toml", job).write("in.csv", lines(source)).expect(0, "run job.toml");
    sandbox.write("out/bad.csv", lines(saved));
    sandbox
}

#[test]
fn a_value_that_a_spreadsheet_has_changed_is_not_delivered() {
    for (source, saved, cause) in [
        ("00123,5,x", "123,5,1", "`account` on line 1 has lost its leading zeros, as when a spreadsheet"),
        ("a,5,x \"007\",6,x 008,7,x", "a,5,1 7,6,x 8,7,x", "line 2 has lost its leading zeros"),
        ("1234567890123456,5,x", "1.23E+15,5,1", "`account` on line 1 has lost its last digits"),
        ("a,123456789.25,x", "a,123456789.3,1", "`amount` on line 1 has lost its last digits"),
        ("20-01-05,5,x", "20/01/2005,5,1", "has been rewritten as a date"),
        ("01,5,x 02,6,x 03,7,x", "3,7,1 1,5,1 2,6,1", "(2 other values changed too)"),
        ("0123,5,x 123,6,x", "123,6,1 123,5,1", "has lost its leading zeros"),
        ("stray,00123,5,1", "123,5,1", "`account` on line 1 has lost its leading zeros"),
    ] {
        for tuning in [TUNINGS[0], TUNINGS[1]] {
            let sandbox = saved_as(Sandbox::tuned(tuning), JOB, source, saved);
            let said = sandbox.expect(2, "replay job.toml");
            assert!(said.contains(cause) && said.contains("out/bad.csv.state.json"), "{saved}: {said}");
            assert!(!sandbox.path("out/good.replay-1.csv").exists());
            sandbox.expect(0, "replay job.toml --force");
        }
    }
}

#[test]
fn a_spelling_that_changes_no_value_and_a_mend_by_hand_are_replayed() {
    for (source, saved, delivered) in [
        ("a,0012.50,x b,x,007", "a,12.5,1 b,2,7", "a,12.5,1\nb,2,7\n"),
        ("00123,5,x", "00124,5,1", "00124,5,1\n"),
        ("123,5,x", "00123,5,1", "00123,5,1\n"),
        ("a,5,1.50E2x", "a,5,150", "a,5,150\n"),
        ("0123,5,x 123,6,x", "123,6,1 0123,5,1", "123,6,1\n0123,5,1\n"),
        ("0123,5,x 123,6,x", "123,6,1", "123,6,1\n"),
    ] {
        let sandbox = saved_as(Sandbox::new(), JOB, source, saved);
        sandbox.expect(0, "replay job.toml");
        assert_eq!(sandbox.read("out/good.replay-1.csv"), delivered);
    }
}

#[test]
fn the_mend_that_a_reason_asks_for_is_replayed() {
    let dated = "{ name = 'dated', type = 'transform', select = ['cast(account AS date) AS day', 'amount'] },";
    let job = JOB.replace("decimal", "decimal(2)").replace("{ name = 'output'", &format!("{dated} {{ name = 'output'"));
    let source = "25/03/2024,1,1 2024-01-01,19.989999999999998,1 2024-01-02,1234567.8912,1";
    let sandbox = saved_as(Sandbox::new(), &job, source, "2024-03-25,1,1 2024-01-01,19.99,1 2024-01-02,1234567.89,1");
    sandbox.expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/good.replay-1.csv"), "2024-03-25,1.00\n2024-01-01,19.99\n2024-01-02,1234567.89\n");

    let sandbox = saved_as(Sandbox::new(), &job, "2024-01-01,123456789.251,1", "2024-01-01,123456789.3,1");
    assert!(sandbox.expect(2, "replay job.toml").contains("has lost its last digits"));
}

#[test]
fn a_header_that_has_lost_its_zeros_gives_its_lines_no_other_key() {
    let sandbox = Sandbox::new().with_project();
    sandbox.expect(0, "run --params params/prod.toml");
    let saved = sandbox.read("out/orders.rej").replace("H,000", "H,").replace("B221", "B254");
    let said = sandbox.write("out/orders.rej", saved).expect(2, "replay --params params/prod.toml");
    assert!(said.contains("on line 1 has lost its leading zeros"), "{said}");
}
