//! Joins, change captures and windows in replays, retries and shards.

use crate::sandbox::{Sandbox, TUNINGS};
use crate::shards::compare;

const REJECTS: &str = "{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.csv' }";

fn changes(mode: &str) -> String {
    format!(
        "params = {{ old = 'old.csv', new = 'new.csv' }}
        stage = [
          {{ name = 'old', type = 'read', path = '${{old}}', columns = ['id', 'v: int'] }},
          {{ name = 'input', type = 'read', path = '${{new}}', columns = ['id', 'v: int'] }},
          {{ name = 'changes', type = 'change_capture', before = 'old', key = 'id' }},
          {{ name = 'output', type = 'write', path = 'out/changes.csv', mode = '{mode}' }},
          {REJECTS},
        ]"
    )
}

fn joined(how: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("orders.csv", "id,due\n1,10\n2,20\n").write("paid.csv", "id,got\n1,4\n2,5\n1,11\n").write(
        "job.toml",
        format!(
            "stage = [
              {{ name = 'input', type = 'read', path = 'orders.csv', columns = ['id', 'due: int'] }},
              {{ name = 'paid', type = 'read', path = 'paid.csv', columns = ['id', 'got: int'] }},
              {{ name = 'both', type = 'join', from = ['input', 'paid'], on = 'id', how = '{how}' }},
              {{ name = 'sound', type = 'validate', rules = [{{ check = 'got <= due' }}] }},
              {{ name = 'output', type = 'write', path = 'out/clean.csv' }},
              {REJECTS},
            ]"
        ),
    );
    sandbox.expect(0, "run job.toml");
    sandbox.write("out/bad.csv", sandbox.read("out/bad.csv").replace("1,10", "1,15"));
    sandbox
}

fn balanced(whole: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "H,5\nL,2\nL,3\nH,9\nL,7\nL,1\n").write(
        "job.toml",
        format!(
            "stage = [
              {{ name = 'input', type = 'read', path = 'in.txt', multiline = false, record = [
                {{ name = 'order', tag = 'H', whole = {whole}, fields = 'total: int' }},
                {{ name = 'item', tag = 'L', parent = 'order', fields = 'qty: int' }},
              ] }},
              {{ name = 'sound', type = 'validate', rules = [{{ check = 'total = sum(qty) OVER order' }}] }},
              {{ name = 'output', type = 'write', path = 'out/clean.csv' }},
              {REJECTS},
            ]"
        ),
    );
    sandbox
}

#[test]
fn a_replay_of_changes_deletes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", changes("replace")).write("old.csv", "id,v\na,1\nb,2\nc,3\n");
    sandbox.write("new.csv", "id,v\na,1\nb,oops\n").expect(0, "run job.toml");
    sandbox.write("out/bad.csv", "id,v\nb,7\n").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/changes.csv"), "id,v,change\nc,3,delete\n");
    assert_eq!(sandbox.read("out/changes.replay-1.csv"), "id,v,change\nb,7,update\n");
}

#[test]
fn changes_are_appended_once_though_each_snapshot_is_read_on_two_nights() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", changes("append"));
    sandbox.write("1.csv", "id,v\na,1\nb,2\n").write("2.csv", "id,v\na,5\nc,3\n").write("3.csv", "id,v\nc,3\n");
    for night in [2, 2, 3, 3] {
        sandbox.expect(0, &format!("run job.toml -p old={}.csv -p new={night}.csv", night - 1));
    }
    assert_eq!(sandbox.read("out/changes.csv"), "id,v,change\na,5,update\nc,3,insert\nb,2,delete\na,5,delete\n");
}

#[test]
fn changes_are_appended_from_a_snapshot_that_has_only_grown() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", changes("append")).write("old.csv", "id,v\na,1\nb,2\n");
    sandbox.write("new.csv", "id,v\na,1\nb,3\n").expect(0, "run job.toml");
    sandbox.write("old.csv", sandbox.read("new.csv")).write("new.csv", "id,v\na,1\nb,3\nc,4\n");
    for _ in 0..2 {
        sandbox.expect(0, "run job.toml");
        assert_eq!(sandbox.read("out/changes.csv"), "id,v,change\nb,3,update\nc,4,insert\n");
    }
}

#[test]
fn a_reject_of_the_earlier_snapshot_does_not_block_a_replay() {
    let sandbox = Sandbox::new();
    let of_old = "{ name = 'old_rejects', type = 'rebuild', rejects_of = 'old', path = 'out/old.csv' }";
    sandbox.write("job.toml", changes("replace").replace(REJECTS, &format!("{REJECTS}, {of_old}")));
    sandbox.write("old.csv", "id,v\na,oops\nb,2\n").write("new.csv", "id,v\na,1\nb,x\n").expect(0, "run job.toml");
    let said = sandbox.write("out/bad.csv", "id,v\nb,3\n").expect(0, "replay job.toml");
    assert!(said.contains("rejects of the earlier snapshot `old`"), "{said}");
    assert_eq!(sandbox.read("out/changes.replay-1.csv"), "id,v,change\nb,3,update\n");
    assert_eq!(sandbox.read("out/old.csv"), "id,v\na,oops\n");
}

#[test]
fn shards_delete_nothing_for_a_short_record_or_a_file_without_records() {
    let sandbox = Sandbox::new();
    let job = changes("replace").replace("type = 'read',", "type = 'read', multiline = false,");
    let rows = String::from_iter((0..90).map(|key| format!("k{key},1\n")));
    sandbox
        .write("job.toml", job.replace("'new.csv'", "'new*.csv'").replace("out/bad.csv", "out/bad_{@name}"))
        .write("old.csv", format!("id,v\n{rows}gone,1\n"));
    sandbox.write("new1.csv", format!("id,v\n{}", rows.replace("k40,1", "k40")));
    assert!(compare(&sandbox, "job.toml", 3).unwrap() > 1);
    sandbox.expect(0, "run job.toml");
    assert_eq!(sandbox.read("out/changes.csv"), "id,v,change\n");
    sandbox.write("new2.csv", "id,v\n");
    for shard in 1..=2 {
        sandbox.expect(0, &format!("run job.toml --shard {shard}/2 --work-dir again"));
    }
    assert!(sandbox.expect(1, "merge job.toml --work-dir again").contains("new2.csv has no records"));
}

#[test]
fn a_record_is_rejected_with_all_its_joined_rows_and_so_replays() {
    let sandbox = joined("inner");
    sandbox.expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/clean.csv"), "id,due,got\n2,20,5\n");
    assert_eq!(sandbox.read("out/clean.replay-1.csv"), "id,due,got\n1,15,4\n1,15,11\n");
}

#[test]
fn a_replay_refuses_a_right_or_full_join() {
    for how in ["right", "full"] {
        assert!(joined(how).expect(2, "replay job.toml").contains("`both` works on rows together"));
    }
}

#[test]
fn a_replay_takes_a_window_only_over_a_unit() {
    for whole in [false, true] {
        let sandbox = balanced(whole);
        sandbox.expect(0, "run job.toml");
        sandbox.write("out/bad.csv", sandbox.read("out/bad.csv").replace("L,1", "L,2"));
        if whole {
            sandbox.expect(0, "replay job.toml");
            assert_eq!(sandbox.read("out/clean.replay-1.csv"), "total,qty\n9,7\n9,2\n");
        } else {
            assert!(sandbox.expect(2, "replay job.toml").contains("`sound` works on rows together"));
        }
    }
}

#[test]
fn shards_give_the_same_windows_and_changes() {
    let sandbox = balanced(false);
    sandbox.write("in.txt", sandbox.read("in.txt").repeat(40));
    assert!(compare(&sandbox, "job.toml", 7).unwrap() > 1);
    let snapshot = |keys: std::ops::Range<u32>| String::from_iter(keys.map(|key| format!("k{key},{}\n", key % 7)));
    for tuning in TUNINGS {
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", changes("replace").replace("type = 'read',", "type = 'read', multiline = false,"));
        sandbox.write("old.csv", format!("id,v\n{}", snapshot(0..90)));
        sandbox.write("new.csv", format!("id,v\n{}", snapshot(20..120).replace(",3", ",x").replace(",4", ",9")));
        assert!(compare(&sandbox, "job.toml", 5).unwrap() > 1);
    }
}

#[test]
fn a_later_snapshot_supersedes_a_reject_though_it_changed_nothing() {
    let sandbox = Sandbox::new().with_project();
    let night = |day: u32| format!("stages/star/dimensions.toml -p day=2024-01-0{day}");
    sandbox.shell(0, "cp sample_data/star/2024-01-01/customers.csv sample_data/star/2024-01-03");
    for day in 1..=3 {
        sandbox.expect(0, &format!("run {} --now 2024-01-0{day}", night(day)));
    }
    sandbox.shell(0, "sed -i s/8OO/800/ out/rejects/2024-01-02/customers.csv");
    sandbox.expect(0, &format!("replay {}", night(2)));
    assert!(
        sandbox.read("out/rejects/2024-01-02/customers.csv.reasons.csv").contains("applied a snapshot that may hold")
    );
    assert!(
        !sandbox
            .expect(0, "peek stages/star/dimensions.toml -p day=2024-01-03 --link stored_customers")
            .contains("Pisa")
    );
}

#[test]
fn a_join_stops_if_its_second_link_is_all_rejected() {
    let job = "stage = [
      { name = 'due', type = 'read', path = 'due.csv', columns = ['id: int'] },
      { name = 'paid', type = 'read', path = 'paid.csv', columns = ['id: int'] },
      { name = 'unpaid', type = 'join', from = ['due', 'paid'], on = ['id'], how = 'anti' },
      { name = 'output', type = 'write', path = 'out/unpaid.csv' },
      { name = 'bad_due', type = 'rebuild', rejects_of = 'due', path = 'out/due.csv' },
      { name = 'bad_paid', type = 'rebuild', rejects_of = 'paid', path = 'out/paid.csv' }]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("due.csv", "id\n1\n2\n").write("paid.csv", "id\n1x\n2x\n");
    assert!(sandbox.expect(1, "run job.toml").contains("all records of `paid` were rejected"));
    assert!(!sandbox.path("out/unpaid.csv").exists());
    sandbox.write("paid.csv", "id\n").expect(0, "run job.toml");
    assert_eq!(sandbox.read("out/unpaid.csv"), "id\n1\n2\n");
}

#[test]
fn an_unchanged_row_is_not_reported_as_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", changes("replace")).write("old.csv", "id,v\nsame,1\nb,2\n");
    let said = sandbox.write("new.csv", "id,v\nsame,1\nb,oops\n").expect(0, "run job.toml");
    assert!(!said.contains("NO ROW WAS DELIVERED"), "{said}");
    assert!(sandbox.expect(0, "trace same").contains("Found unchanged by `changes`."));
}
