//! A run that is killed, or whose disk is full, at each call that changes a file.

mod in_place;

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::Duration;

use proptest::prelude::*;

use crate::sandbox::{PROJECT, Sandbox, seeded};

pub const KILL: &str = "0";
pub const NO_SPACE: &str = "28";

pub static PRELOAD: LazyLock<String> = LazyLock::new(|| {
    let source = format!("{PROJECT}/tests/suite/stop.c");
    let library = format!("{}/stop-{}.so", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o", &library, &source, "-ldl"]).status().unwrap().success());
    library
});

const REPLACE: &str = "type = 'write', path = 'out/clean.csv'";
const APPEND: &str = "type = 'write', path = 'out/clean.csv', mode = 'append'";
const MANY_FILES: &str = "type = 'write', path = 'out/{key}/{n}.csv'";
const APPEND_TO_MANY: &str = "type = 'write', path = 'out/{key}.csv', mode = 'append'";
const LOAD: &str = "type = 'load', url = 'sqlite:test.db', table = 't', mode = 'append'";

const RUN: &str = "run job.toml --now 2024-01-01";

/// Makes a folder in which the job has run once, and whose input has changed since.
fn after_one_run(output: &str, rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = format!(
        "params = {{ input = 'in.csv' }}
        stage = [
          {{ name = 'keys', type = 'read', path = 'keys.csv', columns = ['key'] }},
          {{ name = 'input', type = 'read', path = '${{input}}', columns = ['key', 'n: int'] }},
          {{ name = 'known', type = 'lookup', reference = 'keys', on = ['key'] }},
          {{ name = 'output', {output} }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/{}' }},
        ]",
        if output == MANY_FILES { "rejects/{@name}" } else { "bad.csv" }
    );
    sandbox
        .write("job.toml", job)
        .write("keys.csv", "key\na\nb\n")
        .write("in.csv", "key,n\na,1\nc,2\nd,3\n")
        .expect(0, RUN);
    sandbox.write("keys.csv", "key\na\nb\nc\n").write("in.csv", format!("key,n\n{}e,6\n", "a,1\nb,5\n".repeat(rows)));
    sandbox.shell(
        0,
        "touch -c -d 2001-01-01 out/bad.csv out/rejects/in.csv; mkdir older; cp -pR out $(find . -name test.db) older",
    );
    sandbox
}

/// Returns the content of the output files and of the table.
fn state(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let mut state = sandbox.tree("out");
    // Receipts hold the time of their run, and a checkpoint that of its file.
    state.retain(|name, _| !name.ends_with(".receipts") && !name.ends_with("-checkpoint"));
    if sandbox.path("test.db").exists() {
        let database = rusqlite::Connection::open(sandbox.path("test.db")).unwrap();
        let sql = "SELECT (SELECT count(*) || ' ' || sum(n) FROM t)";
        state.insert("table".into(), database.query_row(sql, [], |row| row.get(0)).unwrap());
    }
    state
}

/// A run to be stopped, with the state before it and the state that it gives if it is not stopped.
struct Scenario {
    sandbox: Sandbox,
    older: BTreeMap<String, String>,
    newer: BTreeMap<String, String>,
}

impl Scenario {
    fn new(output: &str, command: &str, rows: usize) -> Scenario {
        Scenario::of(after_one_run(output, rows), command)
    }

    fn of(sandbox: Sandbox, command: &str) -> Scenario {
        let older = state(&sandbox);
        sandbox.expect(0, command);
        Scenario { older, newer: state(&sandbox), sandbox }
    }

    fn reset(&self) {
        self.sandbox.shell(0, "rm -rf out stopped test.db*; cp -pR older/* .");
    }

    /// Runs `command` until its call number `step`, and returns `None` if it makes fewer calls.
    fn stop(&self, command: &str, step: u32, error: &str) -> Option<Output> {
        let variables = [("LD_PRELOAD", PRELOAD.as_str()), ("STOP_AT", &step.to_string()), ("STOP_WITH", error)];
        let process = self.sandbox.command(command).envs(variables).output().unwrap();
        self.sandbox.path("stopped").exists().then_some(process)
    }

    /// Checks what a stopped run has left, and says whether the next run has finished it.
    fn recover(&self, at: &str) -> bool {
        for (name, content) in self.sandbox.tree("out").iter().filter(|(name, _)| !name.contains("/.")) {
            assert!(
                [&self.older, &self.newer].iter().any(|state| state.get(name) == Some(content)),
                "{at}: {name} is not whole"
            );
        }
        // This run fails as soon as it has cleared up, so it shows what it found.
        self.sandbox.expect(1, "run job.toml -p input=absent.csv");
        let now = state(&self.sandbox);
        let changed = |from: &BTreeMap<_, _>| {
            Vec::from_iter(now.keys().chain(from.keys()).filter(|name| now.get(*name) != from.get(*name)).cloned())
        };
        assert!(
            now == self.older || now == self.newer,
            "{at}: {:?} are not old, and {:?} not new",
            changed(&self.older),
            changed(&self.newer)
        );
        now == self.newer
    }
}

fn stop_at_every_step(output: &str, command: &str) {
    finish_or_undo_after_every_step(&Scenario::new(output, command, 1), command);
}

fn finish_or_undo_after_every_step(scenario: &Scenario, command: &str) {
    for error in [KILL, NO_SPACE] {
        let mut outcomes = BTreeSet::new();
        for step in 1.. {
            scenario.reset();
            let Some(process) = scenario.stop(command, step, error) else { break };
            let messages = format!("step {step}, error {error}: {}", String::from_utf8_lossy(&process.stderr));
            let is_finished = scenario.recover(&messages);
            match process.status.code() {
                None => assert_eq!(error, KILL),
                Some(0) => assert!(is_finished, "{messages}"),
                Some(code) => {
                    assert!(
                        code == 1 && ["No space left", "disk"].iter().any(|cause| messages.contains(cause)),
                        "{messages}"
                    );
                    assert!(!is_finished || messages.contains("the next run finishes"), "{messages}");
                }
            }
            outcomes.insert(is_finished);
        }
        assert_eq!(outcomes.len(), 2);
    }
}

/// Stops a command at each step, and checks that running it again gives what it gives when it is not stopped.
fn retry_after_every_step(scenario: &Scenario, command: &str) {
    for error in [KILL, NO_SPACE] {
        let mut outcomes = BTreeSet::new();
        for step in 1.. {
            scenario.reset();
            if scenario.stop(command, step, error).is_none() {
                break;
            }
            outcomes.insert(scenario.sandbox.expect(0, command).contains("already delivered"));
            assert_eq!(state(&scenario.sandbox), scenario.newer, "step {step}, error {error}");
        }
        assert_eq!(outcomes.len(), 2);
    }
}

#[test]
fn the_retry_of_an_append_delivers_once() {
    retry_after_every_step(&Scenario::new(APPEND, RUN, 1), RUN);
}

#[test]
fn the_retry_of_an_append_to_many_files_delivers_once() {
    retry_after_every_step(&Scenario::new(APPEND_TO_MANY, RUN, 1), RUN);
}

#[test]
fn the_retry_of_a_merge_delivers_once() {
    let merge = "merge job.toml --now 2024-01-01 --work-dir work";
    let sandbox = after_one_run(APPEND, 20);
    for shard in ["1/2", "2/2"] {
        sandbox.expect(0, &format!("{RUN} --work-dir work --shard {shard}"));
    }
    retry_after_every_step(&Scenario::of(sandbox, merge), merge);
}

#[test]
fn a_change_to_parts_or_back_is_finished_or_undone() {
    let merge = "merge job.toml --now 2024-01-01 --work-dir work --parts";
    let sandbox = after_one_run(REPLACE, 20);
    for shard in ["1/2", "2/2"] {
        sandbox.expect(0, &format!("{RUN} --work-dir work --parts --shard {shard}"));
    }
    let scenario = Scenario::of(sandbox, merge);
    assert!(scenario.newer.contains_key("out/clean.part-00001.csv"));
    finish_or_undo_after_every_step(&scenario, merge);
    scenario.sandbox.shell(0, "rm -r older/out; cp -pR out older");
    finish_or_undo_after_every_step(&Scenario::of(scenario.sandbox, RUN), RUN);
}

#[test]
fn a_job_never_reads_the_parts_of_two_runs() {
    let merge = "merge job.toml --now 2024-01-01 --work-dir work --parts";
    for [older, newer] in [[4, 2], [2, 4]] {
        let sandbox = after_one_run(REPLACE, 20);
        let shards = |count: u32| {
            format!(
                "rm -rf work; for k in $(seq {count}); do stagerun {RUN} --work-dir work --parts --shard $k/{count}; done"
            )
        };
        sandbox.shell(0, &format!("{}; stagerun {merge}; rm -r older/out; cp -pR out older", shards(older)));
        sandbox.shell(0, &format!("sed -i s/a,1/a,2/ in.csv; {}", shards(newer)));
        let reader = "stage = [
          { name = 'input', type = 'read', path = 'out/clean.part-*.csv' },
          { name = 'output', type = 'write', path = '-' },
        ]";
        let before = sandbox.write("reader.toml", reader).expect(0, "run reader.toml -q");
        let scenario = Scenario::of(sandbox, merge);
        let after = scenario.sandbox.expect(0, "run reader.toml -q");
        let mut refusals = 0;
        for step in 1.. {
            scenario.reset();
            if scenario.stop(merge, step, KILL).is_none() {
                break;
            }
            let read = scenario.sandbox.command("run reader.toml -q").output().unwrap();
            if read.status.success() {
                assert!([&before, &after].iter().any(|rows| rows.as_bytes() == read.stdout), "step {step}");
            } else {
                assert!(
                    read.stdout.is_empty() && String::from_utf8_lossy(&read.stderr).contains("not finished replacing")
                );
                refusals += 1;
            }
        }
        assert!(refusals > 0);
    }
}

#[test]
fn the_retry_of_a_run_with_again_delivers_once() {
    let again = format!("{RUN} --again");
    for output in [APPEND, LOAD] {
        let sandbox = after_one_run(output, 1);
        sandbox.shell(0, &format!("stagerun {RUN}; touch -d 2001-01-02 out/bad.csv; rm -r older/*"));
        sandbox.shell(0, "cp -pR out $(find . -name test.db) older");
        let scenario = Scenario::of(sandbox, &again);
        let mut retries = 0;
        for step in 1.. {
            scenario.reset();
            if scenario.stop(&again, step, KILL).is_none() {
                break;
            }
            retries += usize::from(scenario.sandbox.expect(0, &again).contains("already delivered"));
            assert_eq!(state(&scenario.sandbox), scenario.newer, "step {step}");
        }
        assert!(retries > 0);
        // The last run was not killed, so this one is no retry.
        assert!(!scenario.sandbox.expect(0, &again).contains("already delivered"));
    }
}

#[test]
fn a_side_file_that_was_missing_does_not_take_the_new_one_to_the_archive() {
    let sandbox = after_one_run(REPLACE, 1);
    sandbox.shell(0, "rm out/*.reasons.csv older/out/*.reasons.csv");
    let scenario = Scenario::of(sandbox, RUN);
    for step in 1.. {
        scenario.reset();
        if scenario.stop(RUN, step, KILL).is_none() {
            break;
        }
        scenario.recover(&format!("step {step}"));
    }
}

#[test]
fn what_is_mended_after_a_replay_was_killed_is_kept() {
    let sandbox = after_one_run(REPLACE, 1);
    let scenario = Scenario::of(sandbox, "replay job.toml");
    let sandbox = &scenario.sandbox;
    let mut rescues = 0;
    for step in 1.. {
        scenario.reset();
        if scenario.stop("replay job.toml", step, KILL).is_none() {
            break;
        }
        sandbox.shell(0, "sed -i s/d,3/b,3/ out/bad.csv");
        rescues += usize::from(sandbox.expect(1, "run job.toml -p input=absent.csv").contains("bad.csv.changed-1"));
        assert!(sandbox.shell(0, "cat out/bad.csv*").contains("b,3"), "step {step}");
    }
    assert!(rescues > 0);
}

#[test]
fn replacing_is_finished_or_undone() {
    stop_at_every_step(REPLACE, RUN);
}

#[test]
fn appending_is_finished_or_undone() {
    stop_at_every_step(APPEND, RUN);
}

#[test]
fn writing_many_files_is_finished_or_undone() {
    stop_at_every_step(MANY_FILES, RUN);
}

#[test]
fn a_load_is_finished_or_undone_with_its_rejects() {
    stop_at_every_step(LOAD, RUN);
}

#[test]
fn no_kill_lets_a_control_number_stand_on_two_interchanges() {
    let sandbox = Sandbox::new().with_project();
    let scenario = Scenario { sandbox, older: BTreeMap::new(), newer: BTreeMap::new() };
    let sandbox = &scenario.sandbox;
    let number = |name: &str| sandbox.read(name).split('*').nth(13).unwrap().to_owned();
    for step in 1.. {
        sandbox.shell(0, "rm -rf out other state stopped");
        if scenario.stop("run stages/x12_850.toml", step, KILL).is_none() {
            return assert!(step > 10);
        }
        sandbox.expect(0, "run stages/x12_835.toml -p output_dir=other");
        let sent = sandbox.path("out/orders.edi.997").exists().then(|| sandbox.read("out/orders.edi.997"));
        sandbox.expect(0, "run stages/x12_850.toml --now 2024-01-01");
        assert_ne!(number("out/orders.edi.997"), number("other/remittance.edi.999"), "step {step}");
        assert!(sent.is_none_or(|sent| sent == sandbox.read("out/orders.edi.997")), "step {step}");
    }
}

#[test]
fn a_replay_is_finished_or_undone() {
    stop_at_every_step(REPLACE, "replay job.toml");
    stop_at_every_step(LOAD, "replay job.toml");
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn a_run_that_is_killed_at_any_moment_is_finished_or_undone(output in prop::sample::select(vec![REPLACE, APPEND, MANY_FILES, LOAD]), lives in prop::collection::vec(0..40_000_u64, 12)) {
        let scenario = Scenario::new(output, RUN, 5000);
        for microseconds in lives {
            scenario.reset();
            let mut child = scenario.sandbox.command(RUN).spawn().unwrap();
            std::thread::sleep(Duration::from_micros(microseconds));
            child.kill().and_then(|()| child.wait()).unwrap();
            scenario.recover(output);
        }
    }
}
