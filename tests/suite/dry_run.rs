//! `run --dry-run`. Its loads are tested with the other loads.

use crate::sandbox::Sandbox;

const JOB: &str = r#"
stage = [
  { name = "input", type = "read", path = "in.csv", columns = ["v: int"] },
  { name = "output", type = "write", path = "out/clean.csv" },
  { name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.csv" },
]
"#;

fn with_job(job: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", "v\n1\nx\n");
    sandbox
}

/// Runs a command, checks that it has changed no file, and returns its messages.
fn without_trace(sandbox: &Sandbox, exit: i32, arguments: &str) -> String {
    let before = (sandbox.list("."), sandbox.tree("."));
    let messages = sandbox.expect(exit, arguments);
    assert_eq!((sandbox.list("."), sandbox.tree(".")), before, "{arguments}");
    messages
}

#[test]
fn a_dry_run_writes_nothing() {
    let sandbox = with_job(JOB);
    assert!(sandbox.expect(0, "run job.toml --dry-run --report report.json").contains("This was a dry run"));
    let report = sandbox.json("report.json");
    assert_eq!((&report["dry_run"], &report["sources"]["input"]["rejected"]), (&true.into(), &1.into()));
    assert_eq!(sandbox.list("."), ["in.csv", "job.toml", "report.json"]);
}

#[test]
fn a_dry_run_leaves_the_last_run_as_it_was_and_has_the_exit_code_of_a_run() {
    let sandbox = with_job(JOB);
    sandbox.expect(0, "run job.toml");
    sandbox.write("in.csv", "v\n2\ny\n");
    without_trace(&sandbox, 0, "run job.toml --dry-run");
    without_trace(&sandbox, 4, "run job.toml --dry-run --reject-exit-code 4");
    assert!(!without_trace(&sandbox, 3, "run job.toml --dry-run --max-rejects 0").contains("were published"));
    without_trace(&sandbox, 2, "run job.toml --dry-run --shard 1/2 --work-dir work");
}

#[test]
fn a_dry_run_notifies_nobody_and_is_not_in_the_history_even_if_it_fails() {
    let sandbox = with_job(JOB);
    sandbox.write("params.toml", "notify = { command = ['touch', 'notified'], on = ['finished', 'failed'] }");
    let run = "run job.toml --params params.toml";
    for (job, exit) in [(JOB.to_owned(), 0), (JOB.replace("in.csv", "gone.csv"), 1), (JOB.replace("int", "it"), 2)] {
        without_trace(sandbox.write("job.toml", job), exit, &format!("{run} --dry-run"));
    }
    sandbox.expect(2, run);
    assert!(sandbox.path("notified").exists());
}

#[test]
fn a_dry_run_heeds_the_receipts_of_an_appended_file_and_leaves_none() {
    let sandbox = with_job(&JOB.replace(r#"clean.csv""#, r#"clean.csv", mode = "append""#));
    without_trace(&sandbox, 0, "run job.toml --dry-run");
    sandbox.expect(0, "run job.toml");
    assert!(without_trace(&sandbox, 0, "run job.toml --dry-run").contains("passed over"));
    assert!(!without_trace(&sandbox, 0, "run job.toml --dry-run --again").contains("passed over"));
}

#[test]
fn a_dry_run_takes_no_control_numbers() {
    let sandbox = Sandbox::new().with_project();
    for job in ["stages/x12_850.toml", "stages/x12_850_out.toml"] {
        assert!(sandbox.read(job).contains("control_numbers"));
        without_trace(&sandbox, 0, &format!("run {job} --dry-run"));
    }
}
