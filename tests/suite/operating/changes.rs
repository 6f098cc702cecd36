//! Files that change during a run, and older reject files.

use super::{JOB, waiting_run, with_older_output};
use crate::sandbox::{Sandbox, checked, wait_until};

fn appending() -> Sandbox {
    let sandbox = with_older_output();
    sandbox.write("job.toml", JOB.replace("\"${output}\"", "\"${output}\", mode = \"append\""));
    sandbox
}

#[test]
fn an_append_fails_and_leaves_its_target_if_that_changes_meanwhile() {
    let changes = [
        (":", "echo 2 >>out/clean.csv"),
        (":", ": >out/clean.csv"),
        (":", "printf 'n\\n3\\n' >other; mv other out/clean.csv"),
        (":", "rm out/clean.csv"),
        ("rm out/clean.csv", "printf 'n\\n4\\n' >out/clean.csv"),
    ];
    // The larger file would be appended to in place.
    for ((before, meanwhile), rows) in changes.into_iter().flat_map(|change| [(change, 1), (change, 40_000)]) {
        let sandbox = appending();
        sandbox.write("out/clean.csv", format!("n\n{}", "1\n".repeat(rows))).shell(0, before);
        let child = waiting_run(&sandbox);
        sandbox.shell(0, meanwhile);
        let mut expected = sandbox.tree("out");
        expected.retain(|name, _| !name.contains(".stagerun-"));
        assert!(checked(1, &child.wait_with_output().unwrap()).contains("changed out/clean.csv"), "{meanwhile}");
        assert_eq!(sandbox.tree("out"), expected, "{meanwhile}");
    }
}

#[test]
fn a_backup_that_links_to_a_large_file_during_the_run_stays_as_it_was() {
    let sandbox = appending();
    let older = format!("n\n{}", "1\n".repeat(40_000));
    sandbox.write("out/clean.csv", &older);
    let child = waiting_run(&sandbox);
    sandbox.shell(0, "ln out/clean.csv backup.csv");
    checked(0, &child.wait_with_output().unwrap());
    assert!(sandbox.read("backup.csv") == older && sandbox.read("out/clean.csv") == older + "7\n");
}

#[test]
fn an_append_keeps_the_rows_of_a_file_with_no_header_row() {
    for (keys, row) in [("header = false", "1\n"), ("format = 'jsonl'", "{\"n\":1}\n")] {
        let sandbox = appending();
        sandbox.write("job.toml", sandbox.read("job.toml").replace("mode =", &format!("{keys}, mode =")));
        sandbox.shell(0, "rm out/clean.csv; stagerun run job.toml; stagerun run job.toml --again");
        assert_eq!(sandbox.read("out/clean.csv"), row.repeat(2));
    }
}

#[test]
fn an_input_that_grows_after_it_was_read_fails_the_run() {
    let job = "stage = [
          { name = 'input', type = 'read', path = 'in.csv' },
          { name = 'output', type = 'write', path = 'out/clean.csv' },
          { name = 'slow', type = 'read', path = '-', columns = ['n'] },
          { name = 'other', type = 'write', path = 'out/other.csv' },
        ]";
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n\n1\n").write("job.toml", job);
    let child = sandbox.command("run job.toml").stdin(std::process::Stdio::piped()).spawn().unwrap();
    wait_until(|| sandbox.path("out/.clean.csv.stagerun-new").metadata().is_ok_and(|staged| staged.len() > 0));
    sandbox.write("in.csv", "n\n1\n2\n");
    std::io::Write::write_all(&mut child.stdin.as_ref().unwrap(), b"n\n1\n").unwrap();
    assert!(checked(1, &child.wait_with_output().unwrap()).contains("in.csv changed"));
    assert!(!sandbox.path("out").exists());
}

#[test]
fn each_night_keeps_its_rejects_although_they_read_the_same() {
    let sandbox = appending();
    let nights = "rm out/clean.csv; cp in.csv tuesday.csv
        stagerun run job.toml -q
        stagerun run job.toml -q -p input=tuesday.csv --again
        stagerun run job.toml -q -p input=- <in.csv
        stagerun run job.toml -q -p input=- <in.csv
        cat out/bad.csv out/archive/*Z.csv out/archive/*Z-?.csv 2>/dev/null | grep -c x";
    assert_eq!(sandbox.shell(0, nights), "4\n");
}

#[test]
fn a_run_that_delivers_nothing_keeps_the_rejects_of_one_that_did() {
    let sandbox = with_older_output();
    sandbox.expect(0, "run job.toml");
    sandbox.expect(3, "run job.toml --max-rejects 0");
    let archived = sandbox.list("out/archive");
    assert_eq!(sandbox.json(&format!("out/archive/{}", archived[2]))["run"]["delivered"], true);
}

#[test]
fn neither_an_output_nor_a_report_replaces_open_rejects() {
    let sandbox = with_older_output();
    sandbox.expect(0, "run job.toml");
    sandbox.write("job.toml", JOB.replace("bad.csv", "other.csv"));
    for flag in ["-p output=out/bad.csv", "--report out/bad.csv"] {
        assert!(sandbox.expect(1, &format!("run job.toml {flag}")).contains("has open records"));
        assert_eq!(sandbox.read("out/bad.csv"), "n\nx\n");
    }
}
