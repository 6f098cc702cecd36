//! A run that is stopped while it appends to a large file in place, and what other programs then do to that file.

use super::{KILL, NO_SPACE, PRELOAD, Scenario, finish_or_undo_after_every_step, retry_after_every_step, state};
use crate::sandbox::{Sandbox, checked};

const RUN: &str = "run job.toml";
const PLAIN: &str = "out/all.csv";
const PACKED: &str = "out/all.csv.gz";

/// Makes rows of 100 bytes that do not compress well.
fn rows(count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let mut row = || std::iter::repeat_with(|| random.alphanumeric()).take(99).chain(['\n']).collect::<String>();
    (0..count).map(|_| row()).collect()
}

/// A run that adds so many rows to a large file. Two thousand take more than one call to write.
fn appending(out: &str, new_rows: usize) -> Scenario {
    let sandbox = Sandbox::new();
    let job = format!(
        "params = {{ input = 'in.csv', out = '{out}' }}
        stage = [
          {{ name = 'input', type = 'read', path = '${{input}}', columns = ['text'] }},
          {{ name = 'output', type = 'write', path = '${{out}}', mode = 'append' }},
        ]"
    );
    sandbox.write("job.toml", job).write("in.csv", format!("text\n{}", rows(700))).expect(0, RUN);
    sandbox.write("in.csv", format!("text\n{}", rows(new_rows))).shell(0, "mkdir older; cp -pR out older");
    Scenario::of(sandbox, RUN)
}

/// Kills the run when the file has some of its new bytes, but not all.
fn killed_halfway(out: &str) -> Scenario {
    let scenario = appending(out, 2000);
    let length = |path: &str| scenario.sandbox.bytes(path).len();
    let partial = length(&format!("older/{out}")) + 1..length(out);
    for step in 1.. {
        scenario.reset();
        scenario.stop(RUN, step, KILL).expect("no kill has left a part of the rows");
        if partial.contains(&length(out)) {
            break;
        }
    }
    scenario
}

/// Runs the job, and `script` before each of its changes to a file once the plain file has some of its new bytes.
fn disturbed(scenario: &Scenario, exit: i32, script: &str) -> String {
    scenario.reset();
    let script = format!("if [ $(wc -c <{PLAIN}) -gt $(wc -c <older/{PLAIN}) ]; then {script}; fi");
    let variables = [("LD_PRELOAD", PRELOAD.as_str()), ("STOP_RUN", &script)];
    checked(exit, &scenario.sandbox.command(RUN).envs(variables).output().unwrap())
}

#[test]
fn an_append_in_place_is_finished_or_undone() {
    for out in [PLAIN, PACKED] {
        finish_or_undo_after_every_step(&appending(out, 3), RUN);
    }
}

#[test]
fn the_retry_of_an_append_in_place_delivers_once() {
    for out in [PLAIN, "out/all.csv.zst"] {
        retry_after_every_step(&appending(out, 2000), RUN);
    }
}

#[test]
fn a_full_disk_leaves_no_part_of_the_rows() {
    let scenario = appending(PLAIN, 2000);
    let versions = [format!("older/{PLAIN}"), PLAIN.to_owned()].map(|path| scenario.sandbox.bytes(&path));
    for step in 1.. {
        scenario.reset();
        if scenario.stop(RUN, step, NO_SPACE).is_none() {
            return assert!(step > 10);
        }
        assert!(versions.contains(&scenario.sandbox.bytes(PLAIN)), "step {step}");
    }
}

#[test]
fn a_job_does_not_read_a_file_that_has_a_part_of_its_rows() {
    let scenario = killed_halfway(PLAIN);
    let reader = "run job.toml -p input=out/all.csv -p out=elsewhere/copy.csv";
    assert!(scenario.sandbox.expect(1, reader).contains("only a part of the rows"));
    scenario.sandbox.expect(0, RUN);
    scenario.sandbox.expect(0, reader);
    assert!(scenario.sandbox.bytes("elsewhere/copy.csv") == scenario.sandbox.bytes(PLAIN));
}

#[test]
fn a_backup_that_links_to_the_file_after_the_kill_stays_as_it_was_however_recovery_is_stopped() {
    let scenario = killed_halfway(PACKED);
    let sandbox = &scenario.sandbox;
    sandbox.shell(0, "cp -pR out killed");
    for step in 1.. {
        sandbox.shell(0, &format!("rm -rf out stopped backup; cp -pR killed out; ln {PACKED} backup"));
        let was_stopped = scenario.stop(RUN, step, KILL).is_some();
        sandbox.expect(0, RUN);
        sandbox.shell(0, "cmp backup killed/all.csv.gz");
        assert!(state(sandbox) == scenario.newer, "step {step}");
        if !was_stopped {
            break;
        }
    }
}

#[test]
fn what_another_program_adds_after_the_kill_is_kept_aside() {
    let scenario = killed_halfway(PLAIN);
    scenario.sandbox.shell(0, "echo more >>out/all.csv; cp out/all.csv theirs");
    assert!(scenario.sandbox.expect(0, RUN).contains("all.csv.changed-1"));
    scenario.sandbox.shell(0, "cmp theirs out/all.csv.changed-1; rm out/all.csv.changed-1");
    assert!(state(&scenario.sandbox) == scenario.newer);
}

#[test]
fn a_file_that_loses_its_older_bytes_after_the_kill_is_left_alone_and_stops_appends() {
    let changes = ["sed -i 2d out/all.csv", "printf 'text\\nother\\n' >out/all.csv", "mv out/all.csv rotated"];
    for change in changes {
        let scenario = killed_halfway(PLAIN);
        let sandbox = &scenario.sandbox;
        sandbox.write("next.csv", "text\nnext\n").shell(0, change);
        let theirs = std::fs::read(sandbox.path(PLAIN)).ok();
        for command in [RUN, RUN, "run job.toml -p input=next.csv"] {
            assert!(sandbox.expect(1, command).contains("all.csv.unappended"), "{change}");
        }
        assert!(std::fs::read(sandbox.path(PLAIN)).ok() == theirs, "{change}");
        assert!(sandbox.read("out/all.csv.unappended") == rows(2000), "{change}");
        sandbox.shell(0, "rm out/all.csv.unappended; stagerun job.toml -p input=next.csv");
        assert!(sandbox.read(PLAIN).ends_with("\nnext\n"), "{change}");
    }
}

#[test]
fn a_file_that_was_moved_away_after_the_kill_can_be_cut_back_as_the_message_says() {
    let scenario = killed_halfway(PLAIN);
    let sandbox = &scenario.sandbox;
    let length = sandbox.bytes("older/out/all.csv").len();
    sandbox.shell(0, "mv out/all.csv rotated");
    assert!(sandbox.expect(1, RUN).contains(&format!("back to the {length} bytes")));
    sandbox.shell(0, &format!("truncate -s {length} rotated; cmp rotated older/out/all.csv; rm out/*.unappended"));
    sandbox.expect(0, RUN);
    assert!(sandbox.read(PLAIN) == sandbox.read("in.csv"));
}

#[test]
fn what_another_program_adds_among_the_new_rows_is_kept_aside() {
    let scenario = appending(PLAIN, 4000);
    let messages = disturbed(&scenario, 0, "[ -e stopped ] || { touch stopped; echo ,theirs >>out/all.csv; }");
    assert!(messages.contains("all.csv.changed-1"), "{messages}");
    scenario.sandbox.shell(0, "grep -q ,theirs out/all.csv.changed-1; rm out/all.csv.changed-1");
    assert!(state(&scenario.sandbox) == scenario.newer);
}

#[test]
fn a_signal_stops_a_slow_append_and_leaves_no_part_of_the_rows() {
    let scenario = appending(PLAIN, 8000);
    assert!(disturbed(&scenario, 1, "kill $PPID; sleep 0.6").contains("the next run finishes"));
    scenario.sandbox.shell(0, "cmp out/all.csv older/out/all.csv");
    scenario.sandbox.expect(0, RUN);
    assert!(state(&scenario.sandbox) == scenario.newer);
}

#[test]
fn a_part_of_the_rows_is_noticed_in_a_folder_that_was_copied_or_moved() {
    let scenario = killed_halfway(PLAIN);
    for (change, folder) in [("cp -pR out copy", "copy"), ("mkdir deep; mv out deep/moved", "deep/moved")] {
        scenario.sandbox.shell(0, change);
        let reader = format!("run job.toml -p input={folder}/all.csv -p out=elsewhere/copy.csv");
        assert!(scenario.sandbox.expect(1, &reader).contains("only a part of the rows"), "{change}");
    }
}

#[test]
fn a_job_finishes_the_append_to_an_input_in_its_own_folder_and_then_reads_it() {
    for (input, columns) in [(PLAIN, ", columns = ['text']"), (PACKED, "")] {
        let scenario = killed_halfway(input);
        let reader = format!(
            "stage = [
              {{ name = 'input', type = 'read', path = '{input}'{columns} }},
              {{ name = 'output', type = 'write', path = 'out/copy.csv' }},
            ]"
        );
        let sandbox = &scenario.sandbox;
        sandbox.write("reader.toml", reader).expect(1, "run reader.toml --dry-run");
        sandbox.expect(0, "run reader.toml");
        assert!(sandbox.read("out/copy.csv") == format!("text\n{}{}", rows(700), rows(2000)), "{input}");
    }
}

#[test]
fn the_history_shows_the_delivery_once_a_retry_has_finished_what_a_full_disk_stopped() {
    let scenario = appending(PLAIN, 2000);
    let sandbox = &scenario.sandbox;
    let is_left_to_next_run = |step: &u32| {
        scenario.reset();
        sandbox.shell(0, "rm -rf .stagerun");
        let stopped = scenario.stop(RUN, *step, NO_SPACE).expect("no full disk has left the rows to the next run");
        String::from_utf8_lossy(&stopped.stderr).contains("the next run finishes publishing")
    };
    (1..).find(is_left_to_next_run);
    assert!(sandbox.expect(1, "history --since 1h").contains("failed"));
    sandbox.expect(0, RUN);
    assert!(sandbox.expect(0, "history --since 1h").contains("finished later"));
    sandbox.shell(0, "stagerun history --json >runs.json");
    assert_eq!(sandbox.json("runs.json")["runs"][1]["balance"]["delivered"], 2000);
    assert!(sandbox.expect(0, &format!("trace {}", &rows(2000)[..99])).contains("Delivered to out/all.csv"));
}

#[test]
fn the_retry_of_a_killed_append_tells_the_history_of_the_delivery() {
    let scenario = killed_halfway(PLAIN);
    scenario.sandbox.shell(0, "rm -rf .stagerun");
    scenario.sandbox.expect(0, RUN);
    scenario.sandbox.expect(0, "history --since 1h");
}
