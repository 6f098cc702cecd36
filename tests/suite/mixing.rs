//! Windows, pivots and joins, in which the rows of one record or unit affect others.

use crate::sandbox::{Sandbox, TUNINGS};

const ORDERS: &str = "{ name = 'input', type = 'read', path = 'in.txt', record = [
  { name = 'order', tag = 'H', whole = true, fields = 'no: int' },
  { name = 'item', tag = 'L', parent = 'order', fields = ['name', 'period', 'q: int'] },
] }";
const SALES: &str = "{ name = 'input', type = 'read', path = 'in.txt', columns = ['name', 'period', 'q: int'] }";
const MASTER: &str = "{ name = 'master', type = 'read', path = 'master.csv' }";
const POSITIVE: &str = "{ name = 'positive', type = 'validate', rules = [{ check = 'q > 0', code = 'negative' }] }";
const FIRST: &str = "{ name = 'first', type = 'transform', where = 'row_number() OVER (PARTITION BY name) = 1' }";
const PIVOT: &str =
    "{ name = 'wide', type = 'pivot', by = 'name', names_from = 'period', values_from = 'q', names = ['q1', 'q2'] }";
const OUTPUT: &str = "{ name = 'output', type = 'write', path = 'out.csv', header = false }";
const REJECTS: &str = "{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad.txt' }";

fn job(stages: &[&str]) -> String {
    format!("stage = [\n{}\n]", stages.join(",\n"))
}

/// Runs some stages on orders at every tuning, and checks the output, the reject file and the faults in its reasons.
fn check_orders(stages: &[&str], input: &str, [output, rejects]: [&str; 2], faults: &[&str]) {
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", job(&[&[ORDERS], stages, &[OUTPUT, REJECTS]].concat())).write("in.txt", input);
        sandbox.write("master.csv", "name\na\nc\n").expect(0, "run job.toml");
        assert_eq!([sandbox.read("out.csv"), sandbox.read("bad.txt")], [output, rejects], "{stages:?}");
        let reasons = sandbox.read("bad.txt.reasons.csv");
        let found: Vec<&str> = reasons.lines().skip(1).filter(|line| !line.contains("group_rejected")).collect();
        assert_eq!(found.len(), faults.len(), "{reasons}");
        assert!(found.iter().zip(faults).all(|(line, fault)| line.contains(fault)), "{reasons}");
    }
}

const BROKEN_ORDER: &str = "H,1\nL,a,q1,1\nL,b,q1,-2\n";

#[test]
fn a_window_counts_no_row_of_a_unit_that_is_rejected_before_or_after_it() {
    let input = format!("{BROKEN_ORDER}H,2\nL,a,q1,3\nL,c,q1,4\n");
    let total = "{ name = 'total', type = 'transform', select = ['q', 'sum(q) OVER () AS total'] }";
    let top = "{ name = 'top', type = 'transform', where = 'row_number() = 1' }";
    check_orders(&[POSITIVE, top], &input, ["2,a,q1,3\n", BROKEN_ORDER], &["negative"]);
    for stages in [[POSITIVE, FIRST], [FIRST, POSITIVE]] {
        check_orders(&stages, &input, ["2,a,q1,3\n2,c,q1,4\n", BROKEN_ORDER], &["negative"]);
    }
    for stages in [[POSITIVE, total], [total, POSITIVE]] {
        check_orders(&stages, &input, ["3,7\n4,7\n", BROKEN_ORDER], &["negative"]);
    }
}

#[test]
fn a_window_counts_the_units_that_it_rejects_so_that_one_gap_rejects_one_unit() {
    let gapless = "{ name = 'gapless', type = 'validate', rules = [{ check = 'q = lag(q, 1, 0) OVER () + 1' }] }";
    let input = "H,1\nL,a,q1,1\nH,2\nL,a,q1,3\nL,a,q1,4\nH,3\nL,a,q1,5\n";
    for stage in [gapless, &gapless.replace("OVER ()", "OVER (ORDER BY q)")] {
        check_orders(&[stage], input, ["1,a,q1,1\n3,a,q1,5\n", "H,2\nL,a,q1,3\nL,a,q1,4\n"], &["broken_rule"]);
    }
}

#[test]
fn a_window_within_units_shows_a_dedupe_no_row_of_a_rejected_one() {
    let small = "{ name = 'small', type = 'validate', rules = [{ check = 'count(*) OVER order < 9' }] }";
    let unique = "{ name = 'unique', type = 'dedupe', by = 'name' }";
    let input = format!("{BROKEN_ORDER}H,2\nL,a,q1,3\n");
    check_orders(&[small, unique, POSITIVE], &input, ["2,a,q1,3\n", BROKEN_ORDER], &["negative"]);
}

#[test]
fn a_pivoted_row_has_no_cell_of_a_rejected_unit() {
    let sound = "{ name = 'sound', type = 'validate', rules = [{ check = 'q1 > 0', code = 'negative' }] }";
    let broken = "H,2\nL,Acme,q2,2\nL,Zed,q1,-5\n";
    check_orders(&[PIVOT, sound], &format!("H,1\nL,Acme,q1,1\n{broken}"), ["Acme,1,\n", broken], &["negative"]);
}

#[test]
fn a_second_link_gives_no_row_of_a_rejected_unit() {
    let join = "{ name = 'both', type = 'join', from = ['master', 'positive'], on = 'name', on_reject = 'drop' }";
    let input = format!("{BROKEN_ORDER}H,2\nL,c,q1,3\n");
    check_orders(&[POSITIVE, MASTER, join], &input, ["c,2,q1,3\n", BROKEN_ORDER], &["negative"]);
}

#[test]
fn a_pivoted_row_of_a_second_link_takes_all_its_records_to_the_reject_file() {
    let join = "{ name = 'both', type = 'join', from = ['master', 'wide'], on = 'name', how = 'full' }";
    let sound = "{ name = 'sound', type = 'validate', rules = [{ check = 'q2 > 0' }] }";
    let unknown = "{ name = 'unknown', type = 'rebuild', rejects_of = 'master', path = 'master.rej' }";
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", job(&[SALES, PIVOT, MASTER, join, sound, OUTPUT, REJECTS, unknown]));
        sandbox.write("in.txt", "name,period,q\na,q1,1\na,q2,-1\nz,q1,5\nz,q2,-6\n").write("master.csv", "name\na\n");
        sandbox.expect(0, "run job.toml");
        assert_eq!(sandbox.read("bad.txt"), "name,period,q\nz,q1,5\nz,q2,-6\n");
        assert_eq!(sandbox.read("master.rej"), "name\na\n");
        assert!(!sandbox.expect(0, "check job.toml --verbose").contains("@merged"));
    }
}

#[test]
fn accepted_pivoted_rows_are_written_back_as_all_their_records() {
    let input = "name,period,q\na,q1,1\na,q2,2\nb,q1,3\nb,q2,4\n";
    let rebuild = "{ name = 'again', type = 'rebuild', path = 'out.csv' }";
    let original = "{ name = 'again', type = 'write_original', path = 'out.csv' }";
    let restore = "{ name = 'records', type = 'restore' }";
    for stages in [&[rebuild][..], &[original], &[restore, original]] {
        let sandbox = Sandbox::new();
        sandbox.write("job.toml", job(&[&[SALES, PIVOT], stages].concat())).write("in.txt", input);
        sandbox.expect(0, "run job.toml");
        assert_eq!(sandbox.read("out.csv"), input);
    }
}

fn appending_join(how: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let join = format!("{{ name = 'both', type = 'join', from = ['master', 'input'], on = 'name', how = '{how}' }}");
    let output = OUTPUT.replace("header", "mode = 'append', header");
    sandbox.write("job.toml", job(&[MASTER, SALES, &join, &output]));
    sandbox.write("master.csv", "name\na\n").write("in.txt", "name,period,q\na,q1,1\n").expect(0, "run job.toml");
    assert!(sandbox.expect(0, "run job.toml").contains("already delivered"));
    sandbox
}

#[test]
fn a_join_is_appended_only_if_both_links_are_new() {
    let changes = [("in.txt", "name,period,q\na,q2,2\n"), ("master.csv", "name\n\"a\"\n")];
    for how in ["inner", "left", "right", "full"] {
        for (changed, other) in [(changes[0], changes[1]), (changes[1], changes[0])] {
            let sandbox = appending_join(how);
            let messages = sandbox.write(changed.0, changed.1).expect(1, "run job.toml");
            assert!(messages.contains(&format!("{} is new", changed.0)) && messages.contains("lookup"), "{messages}");
            assert_eq!(sandbox.read("out.csv"), "a,q1,1\n");
            sandbox.write(other.0, other.1).expect(0, "run job.toml");
            assert_eq!(sandbox.read("out.csv"), "a,q1,1\na,q2,2\n");
        }
    }
}

#[test]
fn the_second_link_of_a_semi_join_is_a_standing_reference() {
    let sandbox = appending_join("semi");
    sandbox.write("master.csv", "name\nb\na\n").expect(0, "run job.toml");
    assert_eq!(sandbox.read("out.csv"), "a\na\n");
}

#[test]
fn a_replay_takes_no_total_of_the_second_link_for_unmatched() {
    let totals = "{ name = 'totals', type = 'aggregate', by = 'name', select = 'count(*) AS n' }";
    let join = "{ name = 'both', type = 'join', from = ['input', 'totals'], on = 'name', on_reject = 'drop' }";
    let others = "{ name = 'others', type = 'write', from = 'both.unmatched', path = 'others.csv', header = false }";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job(&[SALES, MASTER, totals, join, OUTPUT, others, REJECTS]));
    sandbox.write("master.csv", "name\na\nb\n").write("in.txt", "name,period,q\na,q1,1\nb,q1,x\nc,q1,x\n");
    sandbox.expect(0, "run job.toml");
    sandbox.write("bad.txt", sandbox.read("bad.txt").replace('x', "2")).expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out.replay-1.csv"), "b,q1,2,1\n");
    assert_eq!(sandbox.read("others.replay-1.csv"), "c,q1,2,\n");
}

#[test]
fn a_batch_with_long_window_results_leaves_in_parts_with_its_rejects() {
    let running = "{ name = 'running', type = 'transform', select = [
      'length(string_agg(name) OVER (ROWS UNBOUNDED PRECEDING)) AS n', 'sum(100 / q) OVER () * 0 AS zero'] }";
    let rows = String::from_iter((1..=1000).map(|row| format!("{row:019},q1,{}\n", row % 100)));
    let sandbox = Sandbox::new();
    sandbox
        .write("job.toml", job(&[SALES, running, OUTPUT, REJECTS]))
        .write("in.txt", format!("name,period,q\n{rows}"));
    sandbox.expect(0, "run job.toml");
    let lengths = sandbox.read("out.csv");
    let lengths = lengths.lines().filter_map(|line| line.split(',').next()?.parse::<usize>().ok());
    assert!(lengths.eq((1..=990).map(|row| 20 * row - 1)));
    assert_eq!(sandbox.read("bad.txt").lines().count(), 11);
}
