//! The systemd units in `docs/sequences.md` are valid, and their commands do what the page says.

use std::fs;

use crate::sandbox::{BINARY, PROJECT, Sandbox};

const INSTALLED_BINARY: &str = "/usr/local/bin/stagerun";
const INPUT: &str = "sample_data/orders/orders.txt";
const TOTALS: &str = "cust_no,qty\n0002,8\n0001,9\n";

/// The text of a unit on the page.
fn unit(name: &str) -> String {
    let page = fs::read_to_string(format!("{PROJECT}/docs/sequences.md")).unwrap();
    let (_, rest) = page.split_once(&format!("# /etc/systemd/system/{name}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// The values that the service gives a key.
fn settings(key: &str) -> Vec<String> {
    unit("nightly.service").lines().filter_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.into())).collect()
}

/// Runs the commands as systemd does for `Type=oneshot`: in order, until one fails. Returns their exit codes.
fn start(sandbox: &Sandbox) -> Vec<i32> {
    assert_eq!(settings("Type"), ["oneshot"]);
    let mut codes = Vec::new();
    for command in settings("ExecStart") {
        let arguments = command.strip_prefix(INSTALLED_BINARY).unwrap().trim();
        codes.push(sandbox.command(arguments).output().unwrap().status.code().unwrap());
        if codes.last() != Some(&0) {
            break;
        }
    }
    codes
}

fn is_retried(code: i32) -> bool {
    settings("Restart") == ["on-failure"]
        && !settings("RestartPreventExitStatus").join(" ").split(' ').any(|listed| listed == code.to_string())
}

#[test]
fn the_second_job_follows_a_first_that_has_rejects() {
    let sandbox = Sandbox::new().with_project();
    assert_eq!(start(&sandbox), [0, 0]);
    assert_eq!(sandbox.json("out/orders.json")["sources"]["input"]["rejected"], 5);
    assert_eq!(sandbox.read("out/totals.csv"), TOTALS);
}

#[test]
fn a_failure_of_either_job_is_retried_from_the_first() {
    let sandbox = Sandbox::new().with_project();
    sandbox.shell(0, &format!("mv {INPUT} late.txt"));
    assert_eq!(start(&sandbox), [1]);
    assert!(is_retried(1));

    sandbox.shell(0, &format!("mv late.txt {INPUT}; mkdir -p out/totals.csv"));
    assert_eq!(start(&sandbox), [0, 1]);
    sandbox.shell(0, "rmdir out/totals.csv");
    assert_eq!(start(&sandbox), [0, 0]);
    assert_eq!(sandbox.read("out/totals.csv"), TOTALS);
}

#[test]
fn too_many_rejects_and_a_wrong_job_end_the_sequence_for_good() {
    let sandbox = Sandbox::new().with_project();
    sandbox.write(INPUT, format!("H,0001\nL,B254,1\n{}", "L,B254,many\n".repeat(101)));
    assert_eq!(start(&sandbox), [3]);
    assert!(!sandbox.path("out/items.csv").exists());
    sandbox.shell(0, "rm stages/sharing/parts/check_items.toml");
    assert_eq!(start(&sandbox), [2]);
    assert!(!is_retried(2) && !is_retried(3));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units() {
    let sandbox = Sandbox::new();
    for name in ["nightly.service", "nightly.timer"] {
        sandbox.write(name, unit(name).replace(INSTALLED_BINARY, BINARY));
    }
    // An unknown key or a bad value is only a warning, which names the unit.
    let messages = sandbox.shell(0, "systemd-analyze verify ./nightly.service ./nightly.timer");
    assert!(!messages.contains("nightly"), "{messages}");
}
