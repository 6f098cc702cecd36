//! The rows of a long group are sent on before its trailer has been read. That must change no result.

use crate::sandbox::Sandbox;

/// With this tuning, a group is long after a few chunks.
const SPECULATING: [&str; 4] = ["256", "2", "64KiB", "3"];
const AGAIN: &str = "The job runs again";

const READ: &str = "{ name = 'input', type = 'read', path = 'in.txt', record = [
  { name = 'batch', tag = 'B', fields = ['batch'] },
  { name = 'line', tag = 'L', parent = 'batch', fields = ['n: int'] },
  { name = 'batch_end', tag = 'E', closes = 'batch', fields = ['total: int'], controls = { total = 'sum(line.n)' } },
  { name = 'file_end', tag = 'T', fields = ['lines: int'], controls = { lines = 'count(line)' } },
] }";

/// Makes a file of batches with so many lines each.
fn batches(sizes: &[u64]) -> String {
    let batch = |(number, &size): (usize, &u64)| {
        let lines = String::from_iter((1..=size).map(|n| format!("L,{n}\n")));
        format!("B,{number}\n{lines}E,{}\n", size * (size + 1) / 2)
    };
    format!("{}T,{}\n", String::from_iter(sizes.iter().enumerate().map(batch)), sizes.iter().sum::<u64>())
}

/// Runs a job with and without speculation, checks that both give the same, and returns the messages of the first.
fn run_both_ways(exit: i32, job: &str, input: &str) -> String {
    let sandbox = Sandbox::tuned(SPECULATING);
    sandbox.write("job.toml", job).write("in.txt", input).write("out/lines.csv", "batch,n\nold,1\n");
    sandbox.shell(0, "cp -R out before");
    let run = "run job.toml --now 2024-01-01";
    let messages = sandbox.expect(exit, run);
    let speculated = sandbox.tree("out");
    let waited = sandbox.shell(exit, &format!("rm -r out; mv before out; stagerun {run} --memory 256MiB"));
    assert!(!waited.contains(AGAIN));
    let published = |(path, _): &(String, String)| !path.ends_with(".receipts");
    assert!(speculated.into_iter().filter(published).eq(sandbox.tree("out").into_iter().filter(published)));
    messages
}

#[test]
fn a_job_runs_again_only_if_a_long_group_is_rejected() {
    let sound = batches(&[3, 900, 5, 7]);
    for mode in ["replace", "append"] {
        let job = format!(
            "stage = [{READ},
              {{ name = 'checked', type = 'validate', from = 'input.line', rules = [{{ check = 'n <> 2' }}] }},
              {{ name = 'lines', type = 'write', path = 'out/lines.csv', mode = '{mode}' }},
              {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.txt' }}]"
        );
        for (input, runs_again) in [
            (sound.clone(), false),
            (sound.replace("E,15\n", "E,16\n"), false),
            (sound.replace("L,800\n", "L,801\n"), true),
            (sound.replace("T,915", "T,914"), true),
            (sound.replace("T,915\n", ""), true),
        ] {
            assert_eq!(run_both_ways(0, &job, &input).contains(AGAIN), runs_again);
        }
    }
}

#[test]
fn a_row_of_a_rejected_file_cannot_end_the_run() {
    let job = format!(
        "stage = [{READ},
          {{ name = 'rejects', type = 'rebuild', from = 'input.reject', path = 'out/bad.txt' }},
          {{ name = 'checked', type = 'validate', from = 'input.line', rules = [{{ check = 'n <> 2' }}] }},
          {{ name = 'lines', type = 'write', path = 'out/lines.csv' }}]"
    );
    let sound = batches(&[3, 900]);
    assert!(run_both_ways(1, &job, &sound).contains("Nothing reads `checked.reject`"));
    run_both_ways(0, &job, &sound.replace("T,903", "T,904"));
}

#[test]
fn the_log_says_why_a_job_runs_again() {
    let job = format!(
        "stage = [{READ},
          {{ name = 'lines', type = 'write', from = 'input.line', path = 'out/lines.csv' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.txt' }}]"
    );
    let said = run_both_ways(0, &job, &batches(&[900]).replace("T,900", "T,901"));
    assert!(said.contains("The cause: a group was rejected"), "{said}");
}

#[test]
fn standard_output_gets_no_row_before_the_trailer_has_been_checked() {
    let sandbox = Sandbox::tuned(SPECULATING);
    let job = format!(
        "stage = [{READ},
          {{ name = 'lines', type = 'write', from = 'input.line', path = '-', header = false }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad.txt' }}]"
    );
    sandbox.write("job.toml", job).write("in.txt", batches(&[900]).replace("T,900", "T,901"));
    assert_eq!(sandbox.shell(0, "stagerun run job.toml 2>/dev/null"), "");
}
