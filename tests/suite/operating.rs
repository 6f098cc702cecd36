//! What an operator meets: signals, full disks, overlapping runs, exit codes and logs.

mod changes;
mod permissions;
mod secrets;

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Stdio};

use crate::sandbox::{Sandbox, TUNINGS, checked, wait_until};

const JOB: &str = r#"
params = { input = "in.csv", output = "out/clean.csv" }
stage = [
  { name = "input", type = "read", path = "${input}", columns = ["n: int"] },
  { name = "output", type = "write", path = "${output}" },
  { name = "rejects", type = "rebuild", rejects_of = "input", path = "out/bad.csv" },
]"#;

const PUBLISHED: [&str; 4] = ["bad.csv", "bad.csv.reasons.csv", "bad.csv.state.json", "clean.csv"];

fn with_older_output() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", JOB).write("in.csv", "n\n1\nx\n").write("out/clean.csv", "older\n");
    sandbox
}

/// Starts a run that has claimed its outputs and waits for more input.
fn waiting_run(sandbox: &Sandbox) -> Child {
    let mut child = sandbox.command("run job.toml -p input=-").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"n\n7\n").unwrap();
    wait_until(|| sandbox.path("out/.bad.csv.reasons.csv.stagerun-new").exists());
    child
}

fn assert_untouched(sandbox: &Sandbox) {
    assert_eq!(sandbox.list("out"), ["clean.csv"]);
    assert_eq!(sandbox.read("out/clean.csv"), "older\n");
}

#[test]
fn a_signal_leaves_the_older_outputs_and_no_litter() {
    for signal in ["INT", "TERM"] {
        let sandbox = with_older_output();
        let mut child = waiting_run(&sandbox);
        let _still_open = child.stdin.take();
        sandbox.shell(0, &format!("kill -{signal} {}", child.id()));
        assert!(checked(1, &child.wait_with_output().unwrap()).contains("signal"));
        assert_untouched(&sandbox);
    }
}

#[test]
fn the_run_after_a_killed_one_clears_up() {
    let sandbox = with_older_output();
    let mut child = waiting_run(&sandbox);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(sandbox.read("out/clean.csv"), "older\n");
    assert!(sandbox.expect(0, "run job.toml").contains("undoing a run that was killed"));
    assert_eq!(sandbox.list("out"), PUBLISHED);
}

#[test]
fn a_second_run_that_shares_an_output_fails_and_does_the_first_no_harm() {
    let sandbox = with_older_output();
    let first = waiting_run(&sandbox);
    assert!(sandbox.expect(1, "run job.toml -p output=out/other.csv").contains("another run is writing out/bad.csv"));
    checked(0, &first.wait_with_output().unwrap());
    assert_eq!(sandbox.read("out/clean.csv"), "n\n7\n");
    assert_eq!(sandbox.list("out"), ["bad.csv", "bad.csv.reasons.csv", "clean.csv"]);
}

#[test]
fn a_file_that_cannot_grow_is_named_and_nothing_is_published() {
    let sandbox = with_older_output();
    sandbox.write("in.csv", format!("n\n{}", "123456\n".repeat(100_000)));
    assert!(sandbox.shell(1, "ulimit -f 100; stagerun run job.toml").contains("cannot write out/clean.csv"));
    assert_untouched(&sandbox);
}

#[test]
fn a_spill_that_fails_names_its_folder() {
    let sandbox = Sandbox::tuned(TUNINGS[2]);
    sandbox.write("job.toml", JOB).write("in.csv", format!("n\n{}", "x\n".repeat(100)));
    assert!(sandbox.expect(1, "run job.toml --temp-dir nowhere").contains("cannot spill to nowhere"));
    assert_eq!(sandbox.list("."), [".stagerun", "in.csv", "job.toml"]);
}

#[test]
fn a_closed_pipe_fails_the_run() {
    let sandbox = with_older_output();
    let messages = sandbox
        .shell(0, "(echo n; yes 1) | { stagerun run job.toml -p input=- -p output=- || echo exit $? >&2; } | true");
    assert!(messages.contains("cannot write standard output") && messages.contains("exit 1"), "{messages}");
    assert_untouched(&sandbox);
}

#[test]
fn a_full_disk_while_spilling_is_named() {
    let sandbox = with_older_output();
    sandbox.write(
        "job.toml",
        JOB.replace("{ name = \"output\"", "{ name = 'sorted', type = 'sort', by = 'n' }, { name = 'output'"),
    );
    sandbox.write("in.csv", format!("n\n{}", "2\n1\n".repeat(100_000)));
    let messages = sandbox.shell(1, "ulimit -f 100; stagerun run job.toml --memory 64KiB --temp-dir .");
    assert!(messages.contains("cannot spill to .") && messages.contains("--temp-dir"), "{messages}");
    assert_untouched(&sandbox);
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let sandbox = with_older_output();
    // Not even root can write in these.
    for output in ["in.csv/clean.csv", "/dev/null/deeper/clean.csv"] {
        let messages = sandbox.expect(1, &format!("run job.toml -p output={output}"));
        assert!(messages.contains(output) && messages.contains("Not a directory"), "{messages}");
        assert_untouched(&sandbox);
    }
}

#[test]
fn a_packed_file_that_is_cut_short_is_named() {
    let sandbox = with_older_output();
    sandbox.shell(0, "(echo n; seq 50000) > in.csv; for packing in gz zst; do stagerun run job.toml -p output=whole.$packing; done; rm out/bad*");
    for (packing, kept) in [("gz", 30), ("gz", 9000), ("gz", -3), ("zst", 30), ("zst", -3)] {
        let whole = sandbox.bytes(&format!("whole.{packing}"));
        let name = format!("cut.{packing}");
        let messages = sandbox
            .write(&name, &whole[..i32::rem_euclid(kept, whole.len() as i32) as usize])
            .expect(1, &format!("run job.toml -p input={name}"));
        assert!(messages.contains(&format!("{name}: it is cut short")), "{messages}");
        assert_untouched(&sandbox);
    }
}

#[test]
fn an_input_that_changes_while_it_is_read_fails_the_run() {
    for change in ["echo 5 >> in.csv", ": > in.csv", "echo n > new; mv new in.csv"] {
        let sandbox = with_older_output();
        sandbox.write("in.csv", format!("n\n{}", "123456\n".repeat(1_000_000)));
        // The reader cannot get to the end until the output is taken.
        let script = format!(
            "{{ stagerun run job.toml -p output=- || echo exit $? >&2; }} | {{ head -c 1; {change}; cat; }} > /dev/null"
        );
        let messages = sandbox.shell(0, &script);
        assert!(
            messages.contains("in.csv changed while the job was running") && messages.contains("exit 1"),
            "{messages}"
        );
        assert_untouched(&sandbox);
    }
}

#[test]
fn a_named_pipe_is_written_and_read_as_it_is() {
    let sandbox = with_older_output();
    let script = "mkfifo from to; cat in.csv > from & stagerun -q job.toml -p input=from -p output=to & cat to; wait; test -p to";
    assert_eq!(sandbox.shell(0, script), "n\n1\n");
    assert_eq!(sandbox.read("out/bad.csv"), "n\nx\n");
}

#[test]
fn parameters_from_a_pipe_are_read_once() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "stage = [{ name = 'input', type = 'raed' }]").write("given.toml", "job = 'job.toml'");
    sandbox.shell(2, "mkfifo piped; cat given.toml > piped & stagerun run --params piped --report report.json");
    assert!(sandbox.read("report.json").contains("job.toml"));
}

#[test]
fn the_report_says_how_long_each_stage_worked_and_waited() {
    let sandbox = with_older_output();
    sandbox.expect(0, "run job.toml --report report.json");
    for stage in sandbox.json("report.json")["stages"].as_object().unwrap().values() {
        assert!(stage["busy_seconds"].is_f64() && stage["waiting_seconds"].is_f64());
    }
}

#[test]
fn an_output_keeps_its_permissions_and_a_link_stays_a_link() {
    let sandbox = with_older_output();
    fs::set_permissions(sandbox.path("out/clean.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("out/clean.csv", sandbox.path("link.csv")).unwrap();
    sandbox.expect(0, "run job.toml -p output=link.csv");
    assert!(sandbox.path("link.csv").is_symlink());
    assert_eq!(sandbox.read("out/clean.csv"), "n\n1\n");
    assert_eq!(fs::metadata(sandbox.path("out/clean.csv")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_link_to_the_input_is_no_output() {
    let sandbox = with_older_output();
    symlink(".", sandbox.path("here")).unwrap();
    assert!(sandbox.expect(2, "run job.toml -p output=here/in.csv").contains("its own input"));
}

#[test]
fn rejects_are_archived_with_their_reasons_only_when_they_would_be_lost() {
    let sandbox = with_older_output();
    sandbox.shell(0, "stagerun run job.toml; stagerun run job.toml");
    assert_eq!(sandbox.list("out"), PUBLISHED);
    sandbox.shell(0, "for value in y z; do printf 'n\\n%s\\n' $value > in.csv; stagerun run job.toml; done");
    let archived = sandbox.list("out/archive");
    let mut contents: Vec<String> =
        archived.iter().step_by(3).map(|name| sandbox.read(&format!("out/archive/{name}"))).collect();
    contents.sort();
    assert_eq!(contents, ["n\nx\n", "n\ny\n"]);
    assert!(
        archived
            .chunks(3)
            .all(|files| files[1..] == [".reasons.csv", ".state.json"].map(|suffix| files[0].clone() + suffix)),
        "{archived:?}"
    );
}

#[test]
fn the_flag_for_a_reject_limit_wins_over_the_parameter_file() {
    let sandbox = with_older_output();
    sandbox.write("params/night.toml", "job = '../job.toml'\nmax_rejects = 0");
    assert!(sandbox.expect(3, "--params night.toml --report report.json").contains("the limit is 0"));
    assert_eq!(sandbox.json("report.json")["status"], "too_many_rejects");
    assert_eq!(sandbox.read("out/clean.csv"), "older\n");
    sandbox.expect(9, "--params night.toml --max-rejects 1% --reject-exit-code 9");
}

#[test]
fn the_summary_can_be_silenced_or_be_json() {
    let sandbox = with_older_output();
    let summary = sandbox.expect(0, "run job.toml");
    assert!(
        summary.contains("in.csv line 3: n \"x\" is not a whole number") && summary.contains("out/clean.csv"),
        "{summary}"
    );
    assert_eq!(sandbox.expect(0, "-q run job.toml"), "");
    for (exit, arguments) in [(0, "-v"), (1, "-p input=none"), (2, "-p inptu=x")] {
        let log = sandbox.expect(exit, &format!("run job.toml --log-format json {arguments}"));
        let events: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(events.last().unwrap()["level"], if exit == 0 { "INFO" } else { "ERROR" });
    }
}

#[test]
fn a_secret_from_the_environment_is_in_no_message_reason_or_report() {
    let sandbox = with_older_output();
    let stage = r#"{ name = "salted", type = "transform", variables = ["${env:S} AS k"], select = ["CAST(k || n AS int) AS n"] },"#;
    sandbox.write("job.toml", JOB.replace("{ name = \"output\"", &format!("{stage} {{ name = \"output\"")));
    let messages = sandbox.shell(0, "S=hunter2 stagerun run job.toml --report report.json; cat report.json out/*");
    assert!(messages.contains("${env:S}") && !messages.contains("hunter2"), "{messages}");
}

#[test]
fn a_secret_is_in_no_excerpt_of_a_job_and_in_no_rule_s_message() {
    let sandbox = with_older_output();
    let load = "{ name = 'table', type = 'load', url = 'postgress://u:hunter2@localhost/d', password = \"hunter3\", table = 't', mode = 'append' },";
    let messages = sandbox
        .write("job.toml", JOB.replace("{ name = \"output\"", &format!("{load}\n{{ name = \"output\"")))
        .expect(2, "check job.toml");
    assert!(messages.contains("u:*******@") && !messages.contains("hunter"), "{messages}");
    let rule = "{ name = 'rule', type = 'validate', rules = [{ check = 'n > 1', message = 'not ${env:TOKEN}' }] },";
    sandbox.write("job.toml", JOB.replace("{ name = \"output\"", &format!("{rule} {{ name = \"output\"")));
    assert!(!sandbox.shell(0, "TOKEN=hunter2 stagerun run job.toml; cat out/*").contains("hunter"));
}
