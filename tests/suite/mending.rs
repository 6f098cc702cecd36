//! Reject files that are mended in an editor, against a model that knows which record is which.

mod refusals;
mod spreadsheets;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::sandbox::{Sandbox, TUNINGS, seeded};

const JOB: &str = "stage = [
  { name = 'input', type = 'read', path = 'in.txt', discard = 'note', record = [
    { name = 'batch', tag = 'B', fields = 'batch: int' },
    { name = 'payment', tag = 'P', parent = 'batch', whole = true, fields = ['payee', 'amount: int'] },
    { name = 'note', tag = 'N', parent = 'payment', fields = 'text' },
    { name = 'end', tag = 'T', closes = 'batch', fields = 'total: int', controls = { total = 'sum(payment.amount)' } },
  ] },
  { name = 'batches', type = 'write', from = 'input.batch', path = 'out/batches.csv', header = false },
  { name = 'small', type = 'validate', from = 'input.payment', rules = [{ check = 'amount < 100' }] },
  { name = 'payments', type = 'write', path = 'out/payments.csv', header = false },
  { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad' },
]";

/// A payment is drawn from few payees, amounts and notes, so that many lines are equal.
#[derive(Debug, Clone)]
struct Payment {
    payee: u8,
    amount: u32,
    notes: Vec<u8>,
}

#[derive(Debug, Clone)]
enum Edit {
    Mend(Index, u32),
    ChangeNotes(Index),
    Remove(Index),
    Swap(Index, Index),
}

fn batches() -> impl Strategy<Value = Vec<Vec<Payment>>> {
    let amounts = prop::sample::select(vec![1, 2, 500, 600, 700, 800]);
    let payment = (0..6_u8, amounts, prop::collection::vec(0..3_u8, 0..3)).prop_map(|(payee, amount, notes)| Payment {
        payee,
        amount,
        notes,
    });
    prop::collection::vec(prop::collection::vec(payment, 1..7), 1..4)
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let edit = prop_oneof![
        4 => (any::<Index>(), 1..4_u32).prop_map(|(at, amount)| Edit::Mend(at, amount)),
        1 => any::<Index>().prop_map(Edit::ChangeNotes),
        2 => any::<Index>().prop_map(Edit::Remove),
        2 => any::<(Index, Index)>().prop_map(|(a, b)| Edit::Swap(a, b)),
    ];
    prop::collection::vec(edit, 1..8)
}

/// A batch as it stands in a file. An editor leaves its trailer as it was.
struct Batch {
    number: usize,
    payments: Vec<Payment>,
    total: u32,
}

impl Batch {
    fn new(number: usize, payments: Vec<Payment>) -> Batch {
        Batch { number, total: payments.iter().map(|payment| payment.amount).sum(), payments }
    }
}

fn text(batches: &[Batch]) -> String {
    let mut text = String::new();
    for Batch { number, payments, total } in batches {
        text += &format!("B,{number}\n");
        for Payment { payee, amount, notes } in payments {
            text += &format!("P,{payee},{amount}\n");
            text.extend(notes.iter().map(|note| format!("N,{note}\n")));
        }
        text += &format!("T,{total}\n");
    }
    text
}

fn rejected(batches: &[Batch]) -> Vec<Batch> {
    let large = |batch: &Batch| batch.payments.iter().filter(|payment| payment.amount >= 100).cloned().collect();
    let batches = batches.iter().map(|batch| Batch::new(batch.number, large(batch)));
    batches.filter(|batch| !batch.payments.is_empty()).collect()
}

fn apply(edit: &Edit, batches: &mut [Batch]) {
    let places: Vec<(usize, usize)> =
        (0..batches.len()).flat_map(|batch| (0..batches[batch].payments.len()).map(move |at| (batch, at))).collect();
    if places.is_empty() {
        return;
    }
    let (Edit::Mend(at, _) | Edit::ChangeNotes(at) | Edit::Remove(at) | Edit::Swap(at, _)) = edit;
    let &(batch, at) = at.get(&places);
    match edit {
        Edit::Mend(_, amount) => batches[batch].payments[at].amount = *amount,
        Edit::ChangeNotes(_) => {
            for note in &mut batches[batch].payments[at].notes {
                *note += 10;
            }
        }
        Edit::Remove(_) => {
            batches[batch].payments.remove(at);
        }
        Edit::Swap(_, other) => {
            let &(other_batch, other_at) = other.get(&places);
            let moved = batches[batch].payments[at].clone();
            batches[batch].payments[at] = std::mem::replace(&mut batches[other_batch].payments[other_at], moved);
        }
    }
}

#[test]
fn no_mended_payment_is_lost_and_few_replays_are_refused() {
    let mut runner = TestRunner::new(seeded(0));
    let mut refusals = Vec::new();
    for tuning in TUNINGS.into_iter().cycle().take(300) {
        let (source, edits) = (batches(), edits()).new_tree(&mut runner).unwrap().current();
        let source: Vec<Batch> =
            source.into_iter().enumerate().map(|(at, payments)| Batch::new(at, payments)).collect();
        let sandbox = Sandbox::tuned(tuning);
        sandbox.write("job.toml", JOB).write("in.txt", text(&source)).expect(0, "run job.toml");
        let mut pending = rejected(&source);
        let written = text(&pending);
        assert_eq!(sandbox.read("out/bad"), written);

        for edit in &edits {
            apply(edit, &mut pending);
        }
        let context = format!("{written}became\n{}", text(&pending));
        let replay = sandbox.write("out/bad", text(&pending)).command("replay job.toml").output().unwrap();
        if !replay.status.success() {
            refusals.push(format!("{} {}", context.replace('\n', " "), String::from_utf8_lossy(&replay.stderr)));
            sandbox.expect(0, "replay job.toml --force");
        }
        let mut mended = String::new();
        for batch in &pending {
            let payments = batch.payments.iter().filter(|payment| payment.amount < 100);
            mended.extend(payments.map(|payment| format!("{},{},{}\n", batch.number, payment.payee, payment.amount)));
        }
        let delivered = std::fs::read_to_string(sandbox.path("out/payments.replay-1.csv")).unwrap_or_default();
        assert_eq!(delivered, mended, "{context}");
        assert_eq!(sandbox.read("out/bad"), text(&rejected(&pending)), "{context}");
        assert!(!sandbox.path("out/batches.replay-1.csv").exists(), "{context}");
    }
    assert!(refusals.len() <= 3, "{} refused:\n{}", refusals.len(), refusals.join("\n"));
}

fn after_a_run(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", JOB).write("in.txt", source).expect(0, "run job.toml");
    sandbox
}

#[test]
fn a_delivered_header_that_was_edited_is_neither_lost_nor_delivered_again_without_a_word() {
    let sandbox = after_a_run("B,1\nP,a,500\nT,500\n");
    assert!(sandbox.write("out/bad", "B,9\nP,a,5\nT,500\n").expect(2, "replay job.toml").contains("line 1 may be"));
    sandbox.expect(0, "replay job.toml --force");
    assert_eq!(sandbox.read("out/batches.replay-1.csv"), "9\n");
}

#[test]
fn a_header_that_is_copied_to_start_another_group_gives_no_row() {
    let sandbox = after_a_run("B,1\nP,a,500\nP,b,500\nT,1000\n");
    sandbox.write("out/bad", "B,1\nP,a,5\nT,5\nB,1\nP,b,6\nT,6\n").expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/payments.replay-1.csv"), "1,a,5\n1,b,6\n");
    assert!(!sandbox.path("out/batches.replay-1.csv").exists());
}

#[test]
fn an_older_copy_does_not_deliver_a_payment_again() {
    let sandbox = after_a_run("B,1\nP,a,500\nN,x\nP,b,600\nT,1100\n");
    sandbox.write("out/bad", "B,1\nP,a,5\nN,x\nP,b,600\nT,1100\n").expect(0, "replay job.toml");
    let messages = sandbox.write("out/bad", "B,1\nP,a,5\nN,x\nP,b,6\nT,600\n").expect(2, "replay job.toml");
    assert!(messages.contains("line 2 is like a record that an earlier replay took"), "{messages}");
}

#[test]
fn thousands_of_records_that_are_mended_in_place_keep_their_source_lines() {
    let payments = (0..20_000).map(|payee| format!("P,{},{}\n", payee % 7_000, 500 + payee % 2));
    let sandbox = after_a_run(&format!("B,1\n{}T,10010000\n", payments.collect::<String>()));
    sandbox.write("out/bad", sandbox.read("out/bad").replace(",500\n", ",5\n")).expect(0, "replay job.toml");
    assert_eq!(sandbox.read("out/payments.replay-1.csv").lines().count(), 10_000);
    assert!(sandbox.read("out/bad.reasons.csv").lines().last().unwrap().starts_with("10001,in.txt,20001,"));
}

#[test]
fn a_replay_gives_out_no_row_number_again() {
    let numbered =
        "{ name = 'numbered', type = 'transform', select = ['row_number() AS id', '*'] }, { name = 'payments'";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", JOB.replace("{ name = 'payments'", numbered));
    sandbox.write("in.txt", "B,1\nP,a,5\nP,b,500\nT,505\n").expect(0, "run job.toml");
    assert!(sandbox.expect(2, "replay job.toml").contains("`numbered` works on rows together"));
}

#[test]
fn lines_whose_header_was_removed_do_not_join_the_mended_header_above() {
    let sandbox = after_a_run("B,1\nP,a,500\nN,x\nP,b,600\nN,y\nT,1100\n");
    let messages = sandbox.write("out/bad", "B,1\nP,a,5\nN,x\nN,y\nT,1100\n").expect(2, "replay job.toml");
    assert!(messages.contains("line 4 would go to another header"), "{messages}");
}
