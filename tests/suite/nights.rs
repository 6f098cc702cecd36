//! One run after another: an append target takes each input once.

mod afresh;
mod in_place;

use crate::sandbox::Sandbox;

const JOB: &str = "params = { input = 'in.txt', out = 'out/all.csv', mode = 'append', on_resend = 'fail', note = '' }
stage = [
  { name = 'parts', type = 'read', path = 'parts.csv', columns = ['part'] },
  { name = 'input', type = 'read', path = '${input}', on_resend = '${on_resend}', record = [
    { name = 'order', tag = 'H', fields = ['cust: text'] },
    { name = 'item', tag = 'L', parent = 'order', fields = ['part: text', 'qty: int'] },
  ] },
  { name = 'known', type = 'lookup', from = 'input.item', reference = 'parts', on = ['part'] },
  { name = 'output', type = 'write', path = '${out}', mode = '${mode}' },
  { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad/{@name}' },
]";
const RUN: &str = "run job.toml";
const FOLDER: &str = "run job.toml -p input=in/*.txt";
const ONE: &str = "H,1\nL,P1,1\n";
const TWO: &str = "H,2\nL,P2,2\n";

fn with_input(input: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", JOB).write("parts.csv", "part\nP1\nP2\n").write("in.txt", input);
    sandbox
}

/// Adds stages to the job, in front of its output.
fn add_stages(sandbox: &Sandbox, stages: &str) {
    sandbox.write("job.toml", JOB.replace("{ name = 'output'", &format!("{stages}, {{ name = 'output'")));
}

fn rows(sandbox: &Sandbox, file: &str) -> Vec<String> {
    sandbox.read(file).lines().skip(1).map(str::to_owned).collect()
}

#[test]
fn a_retry_changes_nothing_and_says_so() {
    let sandbox = with_input("H,1\nL,P1,1\nL,P9,2\n");
    sandbox.expect(0, RUN);
    let before = [sandbox.tree("out"), sandbox.tree("bad")];
    let messages = sandbox.expect(0, &format!("{RUN} --max-rejects 0 --report report.json"));
    assert!(
        messages.contains("already delivered to out/all.csv by the run of job.toml at") && messages.contains("--again")
    );
    assert_eq!([sandbox.tree("out"), sandbox.tree("bad")], before);
    assert_eq!(sandbox.json("report.json")["passed_over"][0]["path"], "in.txt");
}

#[test]
fn a_retry_does_not_bring_a_mended_record_back() {
    let sandbox = with_input("H,1\nL,P2,x\n");
    sandbox.shell(0, "stagerun job.toml; sed -i s/x/2/ bad/in.txt; stagerun replay job.toml; stagerun job.toml");
    assert_eq!(rows(&sandbox, "out/all.replay-1.csv"), ["1,P2,2"]);
    assert!(!sandbox.path("bad/in.txt").exists());
}

#[test]
fn the_same_bytes_in_any_other_way_are_a_resend() {
    let resends = [
        ("cp -p in.txt copy.txt", "job.toml -p input=copy.txt", "another name"),
        ("gzip -k in.txt", "job.toml -p input=in.txt.gz", "another name"),
        ("touch -d 2001-01-01 in.txt", "job.toml", "another modification time"),
        ("cp job.toml other.toml", "other.toml", "now other.toml"),
        (":", "job.toml -p note=x", "`note`"),
    ];
    for (change, command, difference) in resends {
        let sandbox = with_input(ONE);
        sandbox.shell(0, &format!("stagerun job.toml; {change}"));
        assert!(sandbox.expect(1, command).contains(difference), "{command}");
        sandbox.expect(0, &format!("{command} -p on_resend=skip"));
        assert_eq!(rows(&sandbox, "out/all.csv").len(), 1);
        for _ in 0..2 {
            sandbox.expect(0, &format!("{command} -p on_resend=deliver"));
        }
        sandbox.expect(0, &format!("{command} --again"));
        assert_eq!(rows(&sandbox, "out/all.csv").len(), 3);
    }
}

#[test]
fn the_date_counts_only_if_the_job_uses_it() {
    let sandbox = with_input(ONE);
    sandbox.shell(0, "stagerun job.toml --now 2024-01-01; stagerun job.toml --now 2024-01-02; rm -r out");
    add_stages(&sandbox, "{ name = 'dated', type = 'transform', select = ['cust', 'current_date AS day'] }");
    sandbox.shell(0, "stagerun job.toml --now 2024-01-01T02:00; stagerun job.toml --now 2024-01-01T03:00");
    assert!(sandbox.expect(1, "job.toml --now 2024-01-02").contains("date"));
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,2024-01-01"]);
}

#[test]
fn a_file_that_has_grown_is_delivered_only_with_again() {
    for lines in [1, 30, 20_000] {
        let first = format!("H,1\n{}", "L,P1,1\n".repeat(lines));
        let sandbox = with_input(&first);
        sandbox.expect(0, RUN);
        sandbox.write("in.txt", first + TWO);
        assert!(sandbox.expect(1, &format!("{RUN} -p on_resend=deliver")).contains("has grown"));
        sandbox.expect(0, &format!("{RUN} --again"));
        sandbox.expect(0, RUN);
        assert_eq!(rows(&sandbox, "out/all.csv").len(), 2 * lines + 1);
    }
}

#[test]
fn a_file_that_only_starts_like_an_earlier_one_is_new() {
    let start = format!("H,1\n{}", "L,P1,1\n".repeat(20_000));
    let sandbox = with_input(&format!("{start}{ONE}"));
    sandbox.expect(0, RUN);
    sandbox.write("in.txt", format!("{start}{TWO}")).expect(0, RUN);
    assert_eq!(rows(&sandbox, "out/all.csv").len(), 40_002);
}

#[test]
fn pipes_and_files_without_data_are_never_held_back() {
    let sandbox = with_input("H,1\n");
    sandbox.shell(0, "stagerun job.toml; cp in.txt copy.txt; stagerun job.toml -p input=copy.txt");
    sandbox.write("in.txt", ONE).expect(0, RUN);
    sandbox.shell(0, "for time in 1 2; do cat in.txt | stagerun job.toml -p input=-; done");
    assert_eq!(rows(&sandbox, "out/all.csv").len(), 3);
}

#[test]
fn a_file_takes_again_what_it_has_lost() {
    for out in ["all.csv", "all.csv.gz"] {
        let sandbox = with_input("");
        let run = format!("stagerun job.toml -p 'input=in/*.txt' -p out=out/{out}");
        sandbox.write("in/1.txt", ONE).shell(0, &format!("{run}; cp out/{out} older"));
        sandbox.write("in/2.txt", TWO);
        let replace = format!("echo H,3 | stagerun job.toml -p input=- -p mode=replace -p out=out/{out}");
        for loss in [":", &format!("cp older out/{out}"), &format!("rm out/{out}"), &replace, ":"] {
            sandbox.shell(0, &format!("{loss}; {run}; gzip -dcf out/{out} >rows"));
            assert_eq!(rows(&sandbox, "rows"), ["1,P1,1", "2,P2,2"], "{loss}");
        }
    }
}

#[test]
fn an_older_copy_still_lacks_its_rows_after_another_append() {
    let sandbox = with_input(ONE);
    sandbox.write("2.txt", TWO).write("3.txt", "H,3\nL,P1,3\n");
    sandbox.shell(
        0,
        "stagerun job.toml; cp out/all.csv older; stagerun job.toml -p input=2.txt; cp older out/all.csv
        for input in 3.txt 2.txt in.txt 3.txt; do stagerun job.toml -p input=$input; done",
    );
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1", "3,P1,3", "2,P2,2"]);
}

#[test]
fn a_copy_from_before_the_run_that_is_retried_is_not_taken_for_an_edit() {
    let sandbox = with_input(ONE);
    sandbox.write("2.txt", TWO).write("3.txt", "H,3\nL,P1,3\n");
    sandbox.shell(
        0,
        "stagerun job.toml; cp out/all.csv older; for input in 2.txt 3.txt; do stagerun job.toml -p input=$input; done
        cp older out/all.csv; stagerun job.toml -p input=3.txt",
    );
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1", "3,P1,3"]);
}

#[test]
fn more_inputs_than_are_looked_up_at_once_are_each_delivered_once() {
    for output in ["'write', path = 'out/all.csv'", "'load', url = 'sqlite:test.db', table = 't'"] {
        let sandbox = with_input("");
        sandbox.write("job.toml", JOB.replace("'write', path = '${out}'", output));
        for number in 1000..2100 {
            sandbox.write(&format!("in/{number}.txt"), format!("H,{number}\nL,P1,1\n"));
        }
        let run = format!("{FOLDER} --report report.json");
        let passed_over = || sandbox.json("report.json")["passed_over"].as_array().unwrap().len();
        sandbox.write("in/9.txt", "H,1000\nL,P1,1\n");
        assert!(sandbox.expect(1, &run).contains("in/9.txt has the same bytes as in/1000.txt"));
        sandbox.write("in/9.txt", ONE).expect(0, &run);
        assert_eq!(passed_over(), 0);
        sandbox.write("in/8.txt", TWO).expect(0, &run);
        assert_eq!(passed_over(), 1101);
    }
}

#[test]
fn a_file_that_was_edited_still_has_its_inputs() {
    let sandbox = with_input(ONE);
    sandbox.shell(0, "stagerun job.toml; sed -i s/P1/P7/ out/all.csv; stagerun job.toml");
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P7,1"]);
}

#[test]
fn of_a_file_for_each_value_only_one_that_is_gone_takes_its_rows_again() {
    let sandbox = with_input(&format!("{ONE}{TWO}"));
    let run = "stagerun job.toml -p 'out=out/{cust}.csv'";
    for loss in [":", ":", "rm out/1.csv", "rm out/2.csv", ":", "rm out/*.csv"] {
        sandbox.shell(0, &format!("{loss}; {run}"));
        assert_eq!([rows(&sandbox, "out/1.csv"), rows(&sandbox, "out/2.csv")], [["1,P1,1"], ["2,P2,2"]], "{loss}");
    }
}

#[test]
fn each_target_decides_for_itself_and_one_that_replaces_gets_every_row() {
    let sandbox = with_input("");
    add_stages(
        &sandbox,
        "{ name = 'second', type = 'write', path = 'out/second.csv', mode = 'append' },
         { name = 'latest', type = 'write', from = 'known', path = 'out/latest.csv' },
         { name = 'copy', type = 'transform', from = 'known' }",
    );
    sandbox.write("in/1.txt", ONE).expect(0, FOLDER);
    sandbox.write("in/2.txt", TWO).shell(0, "rm out/second.csv");
    sandbox.expect(0, FOLDER);
    for file in ["out/all.csv", "out/second.csv", "out/latest.csv"] {
        assert_eq!(rows(&sandbox, file), ["1,P1,1", "2,P2,2"], "{file}");
    }
}

#[test]
fn totals_of_old_and_new_files_stop_the_run() {
    let sandbox = with_input("");
    add_stages(&sandbox, "{ name = 'total', type = 'aggregate', select = ['sum(qty) AS qty'] }");
    sandbox.write("in/1.txt", ONE).expect(0, FOLDER);
    sandbox.expect(0, FOLDER);
    assert!(sandbox.write("in/2.txt", TWO).expect(1, FOLDER).contains("totals"));
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1"]);
}

#[test]
fn a_dedupe_still_sees_the_files_that_are_passed_over() {
    let sandbox = with_input("");
    add_stages(&sandbox, "{ name = 'unique', type = 'dedupe', by = ['cust'] }");
    sandbox.write("in/1.txt", ONE).expect(0, FOLDER);
    sandbox.write("in/2.txt", format!("{TWO}{ONE}")).expect(0, FOLDER);
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1", "2,P2,2"]);
}

#[test]
fn two_inputs_of_one_run_with_the_same_bytes_are_a_resend() {
    let sandbox = with_input("");
    assert!(sandbox.write("in/1.txt", ONE).write("in/2.txt", ONE).expect(1, FOLDER).contains("on_resend"));
    sandbox.expect(0, &format!("{FOLDER} -p on_resend=skip"));
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1"]);
}

#[test]
fn a_run_with_too_many_rejects_leaves_no_receipt() {
    let sandbox = with_input("H,1\nL,P1,1\nL,P9,2\n");
    sandbox.expect(3, &format!("{RUN} --max-rejects 0"));
    sandbox.expect(0, RUN);
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1"]);
}

#[test]
fn of_runs_at_once_only_one_delivers() {
    let sandbox = with_input(&ONE.repeat(2000));
    sandbox.shell(0, "for run in 1 2 3 4 5 6; do stagerun job.toml --quiet & done; wait; stagerun job.toml");
    assert_eq!(rows(&sandbox, "out/all.csv").len(), 2000);
}

#[test]
fn receipts_that_are_damaged_or_newer_stop_the_run() {
    let sandbox = with_input(ONE);
    sandbox.expect(0, RUN);
    let name = "out/.all.csv.receipts";
    let sound = sandbox.read(name);
    let lines: Vec<&str> = sound.split_inclusive('\n').collect();
    let mut spoilt = vec![sound.replace("\"version\":1", "\"version\":2"), sound.replace("\"key\":\"", "\"key\":\"0")];
    spoilt.extend((0..lines.len()).flat_map(|at| [lines[..at].concat(), sound.replace(lines[at], "")]));
    spoilt.push(sound[..sound.len() - 1].to_owned());
    for content in spoilt {
        assert!(sandbox.write(name, &content).expect(1, RUN).contains(name), "{content}");
    }
    assert_eq!(rows(&sandbox, "out/all.csv"), ["1,P1,1"]);
}

#[test]
fn the_report_has_the_hash_of_each_file_unpacked() {
    let sandbox = with_input(ONE);
    sandbox.shell(0, "stagerun job.toml -p out=out/all.gz --report packed.json; gzip in.txt");
    sandbox.expect(0, "job.toml -p input=in.txt.gz --report plain.json");
    for file in ["/sources/input/files/0", "/outputs/0"] {
        let [packed, plain] =
            ["packed.json", "plain.json"].map(|report| sandbox.json(report).pointer(file).unwrap().clone());
        assert_eq!(
            (&packed["bytes"], packed["hash"].as_str().unwrap()),
            (&plain["bytes"], plain["hash"].as_str().unwrap())
        );
    }
}

#[test]
fn the_library_passes_over_a_retry_unless_it_is_told_to_deliver_again() {
    let sandbox = Sandbox::new();
    let job = "params = { folder = '' }
        stage = [
          { name = 'input', type = 'read', path = '${folder}/in.csv' },
          { name = 'output', type = 'write', path = '${folder}/all.csv', mode = 'append' },
        ]";
    sandbox.write("job.toml", job).write("in.csv", "n\n1\n");
    let job = stagerun::Job::new(sandbox.path("job.toml")).param("folder", sandbox.path("").to_str().unwrap());
    let passed_over = [job.clone(), job.clone(), job.again()].map(|job| job.run().unwrap().passed_over().count());
    assert_eq!(passed_over, [0, 1, 0]);
    assert_eq!(rows(&sandbox, "all.csv"), ["1", "1"]);
}
