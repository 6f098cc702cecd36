//! `merge --parts` publishes the rows of one run as numbered files.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::sandbox::{Sandbox, checked};

const JOB: &str = "job.toml --now 2024-01-01";
const SHARD_FLAGS: [&str; 2] = [" --parts", ""];

/// Makes a job that has `stages` after its source, and an input of 600 rows of which 200 are bad.
fn with_stages(stages: &str) -> Sandbox {
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', path = 'in.csv', columns = ['key', 'n: int'] }},
          {stages},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.rej' }},
        ]"
    );
    let rows: String = (0..200).map(|n| format!("a,{n}\nb,{n}\nc,x{n}\n")).collect();
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", format!("key,n\n{rows}"));
    sandbox
}

fn writing(path: &str) -> Sandbox {
    with_stages(&format!("{{ name = 'output', type = 'write', path = '{path}' }}"))
}

fn run_shards(sandbox: &Sandbox, count: usize, flags: &str) {
    _ = fs::remove_dir_all(sandbox.path("work"));
    for shard in 1..=count {
        sandbox.expect(0, &format!("run {JOB} --work-dir work --shard {shard}/{count}{flags}"));
    }
}

fn merge(sandbox: &Sandbox, exit: i32) -> String {
    sandbox.expect(exit, &format!("merge {JOB} --work-dir work --parts"))
}

fn run_in_parts(sandbox: &Sandbox, count: usize) -> String {
    run_shards(sandbox, count, " --parts");
    merge(sandbox, 0)
}

/// Lists the names in `out`, other than those of the rejects.
fn outputs(sandbox: &Sandbox) -> Vec<String> {
    sandbox.list("out").into_iter().filter(|name| !name.starts_with("bad.") && name != "archive").collect()
}

/// The names of the marker and the parts of `out/all.csv`.
fn in_parts(count: usize) -> Vec<String> {
    [".all.csv.parts".to_owned()].into_iter().chain((0..count).map(|n| format!("all.part-{n:05}.csv"))).collect()
}

/// Has stagerun read the files that a pattern matches, and returns their rows as CSV.
fn read_back(sandbox: &Sandbox, pattern: &str) -> String {
    let job = format!(
        "stage = [{{ name = 'input', type = 'read', path = '{pattern}' }}, {{ name = 'output', type = 'write', path = '-' }}]"
    );
    sandbox.write("back.toml", job).expect(0, "run back.toml --quiet")
}

fn links(sandbox: &Sandbox, name: &str) -> u64 {
    sandbox.path(name).metadata().unwrap().nlink()
}

#[test]
fn each_part_is_a_valid_file_and_together_they_hold_the_rows_of_one_run() {
    for extension in ["csv", "csv.gz", "csv.zst", "json", "parquet", "xlsx"] {
        let sandbox = writing(&format!("out/all.{extension}"));
        sandbox.expect(0, &format!("run {JOB}"));
        let rows = read_back(&sandbox, &format!("out/all.{extension}"));
        let mut rejects = sandbox.tree("out");
        rejects.retain(|name, _| name.starts_with("out/bad."));
        assert_eq!((rows.lines().count(), rejects.len()), (401, 3));
        for flags in SHARD_FLAGS {
            sandbox.shell(0, "rm -r out");
            run_shards(&sandbox, 3, flags);
            assert!(!sandbox.path("out").exists());
            merge(&sandbox, 0);
            assert_eq!(outputs(&sandbox).len(), 4);
            assert_eq!(read_back(&sandbox, &format!("out/all.part-*.{extension}")), rows, "{extension}{flags}");
            assert_eq!(
                links(&sandbox, &format!("out/all.part-00002.{extension}")),
                if flags.is_empty() { 1 } else { 2 }
            );
            assert!(rejects.iter().all(|(name, content)| sandbox.tree("out")[name] == *content));
        }
    }
}

#[test]
fn the_report_is_the_same_whoever_wrote_the_parts() {
    let sandbox = writing("out/all.csv");
    let [linked, written] = SHARD_FLAGS.map(|flags| {
        run_shards(&sandbox, 3, flags);
        sandbox.shell(0, &format!("rm -rf out; stagerun merge {JOB} --work-dir work --parts --report report.json"));
        sandbox.json("report.json")
    });
    assert_eq!(linked["outputs"], written["outputs"]);
    assert_eq!(linked["outputs"][1]["path"], "out/all.part-00001.csv");
    assert_eq!(linked["outputs"][1]["bytes"], sandbox.bytes("out/all.part-00001.csv").len());
    assert_eq!(linked["sources"]["input"]["balance"]["delivered"], 400);
    assert_eq!(linked["sources"]["input"]["files"][0]["bytes"], sandbox.bytes("in.csv").len());
}

#[test]
fn a_shard_without_rows_has_no_part_but_an_output_has_at_least_one() {
    for flags in SHARD_FLAGS {
        let sandbox = writing("out/all.csv");
        for (last_row, rows) in [("a,1\n", "key,n\na,1\n"), ("", "key,n\n")] {
            sandbox.write("in.csv", format!("key,n\n{}{last_row}", "c,x\n".repeat(100)));
            run_shards(&sandbox, 3, flags);
            merge(&sandbox, 0);
            assert_eq!(outputs(&sandbox), in_parts(1));
            assert_eq!(sandbox.read("out/all.part-00000.csv"), rows);
        }
    }
}

#[test]
fn each_file_of_a_path_with_placeholders_has_its_own_parts() {
    for flags in SHARD_FLAGS {
        let sandbox = writing("out/{key}/all.csv");
        sandbox.expect(0, &format!("run {JOB}"));
        let rows = read_back(&sandbox, "out/*/all.csv");
        run_shards(&sandbox, 3, flags);
        merge(&sandbox, 0);
        assert_eq!([sandbox.list("out/a"), sandbox.list("out/b")], [in_parts(3), in_parts(3)]);
        assert_eq!(read_back(&sandbox, "out/*/all*.csv"), rows);

        sandbox.write("in.csv", "key,n\na,1\n");
        assert!(run_in_parts(&sandbox, 1).contains("had no rows for `out/b/all.part-"));
        assert_eq!([sandbox.list("out/a"), sandbox.list("out/b")], [in_parts(1), in_parts(3)]);
    }
}

#[test]
fn two_stages_cannot_share_the_parts_of_one_file() {
    let write = "type = 'write', from = 'input', path = 'out/{key}.csv'";
    let sandbox = with_stages(&format!("{{ name = 'first', {write} }}, {{ name = 'second', {write} }}"));
    run_shards(&sandbox, 2, " --parts");
    assert!(merge(&sandbox, 1).contains("the job writes it twice"));
}

#[test]
fn a_run_leaves_neither_the_parts_nor_the_whole_file_of_an_earlier_one() {
    let sandbox = writing("out/all.csv");
    let single = format!("run {JOB}");
    sandbox.expect(0, &single);
    let rows = sandbox.read("out/all.csv");
    for count in [4, 2, 3] {
        run_in_parts(&sandbox, count);
        assert_eq!(outputs(&sandbox), in_parts(count));
        assert_eq!(read_back(&sandbox, "out/all*.csv"), rows);
    }
    run_shards(&sandbox, 2, "");
    sandbox.expect(0, &format!("merge {JOB} --work-dir work"));
    assert_eq!(outputs(&sandbox), ["all.csv"]);
    merge(&sandbox, 0);
    sandbox.expect(0, &single);
    assert_eq!(outputs(&sandbox), ["all.csv"]);

    // Without the marker, this file is not one of stagerun's parts.
    sandbox.write("out/all.part-00000.csv", "another program's").expect(0, &single);
    assert_eq!(outputs(&sandbox), ["all.csv", "all.part-00000.csv"]);
}

#[test]
fn a_run_that_delivers_nothing_leaves_the_older_parts() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 3);
    let rows = read_back(&sandbox, "out/all*.csv");
    run_shards(&sandbox, 2, " --parts");
    sandbox.expect(3, &format!("merge {JOB} --work-dir work --parts --max-rejects 1"));
    assert!(sandbox.expect(1, &format!("merge {JOB} --work-dir work")).contains("give the merge --parts too"));
    sandbox.write("in.csv", "");
    assert!(sandbox.expect(1, &format!("run {JOB}")).contains("in.csv is empty"));
    run_shards(&sandbox, 2, " --parts");
    assert!(merge(&sandbox, 1).contains("in.csv is empty"));
    assert_eq!(outputs(&sandbox), in_parts(3));
    assert_eq!(read_back(&sandbox, "out/all*.csv"), rows);
}

#[test]
fn outputs_that_only_the_merge_can_write_stay_whole() {
    let sandbox = with_stages(
        "{ name = 'log', type = 'write', path = 'out/log.csv', mode = 'append' },
         { name = 'zipped', type = 'write', from = 'input', path = 'out/rows.csv.zip' },
         { name = 'shown', type = 'write', from = 'input', path = '-', columns = ['n AS shown'] },
         { name = 'listed', type = 'write', from = 'input.reject', path = 'out/listed.csv' },
         { name = 'by_n', type = 'sort', from = 'input', by = ['n desc'] },
         { name = 'sorted', type = 'write', path = 'out/sorted.csv' }",
    );
    assert!(run_in_parts(&sandbox, 3).starts_with("shown\n0\n0\n1\n"));
    assert_eq!(outputs(&sandbox), [".log.csv.receipts", "listed.csv", "log.csv", "rows.csv.zip", "sorted.csv"]);
}

#[test]
fn a_merge_that_runs_alone_writes_one_part() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 3);
    let text = format!("key,n\nb,2\n\"{}\",1\n", "a,1\nsome words\n".repeat(4000));
    sandbox.write("in.csv", &text);
    assert!(run_in_parts(&sandbox, 3).contains("the merge runs the whole job alone"));
    assert_eq!(outputs(&sandbox), in_parts(1));
    assert_eq!(sandbox.read("out/all.part-00000.csv"), text);
}

#[test]
fn a_merge_that_makes_more_passes_for_a_unit_writes_one_part() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'h', tag = 'H', whole = true, fields = ['id'] },
        { name = 'l', tag = 'L', parent = 'h', fields = ['n: int'] },
      ] },
      { name = 'output', type = 'write', from = 'input.l', path = 'out/all.csv' },
      { name = 'small', type = 'validate', from = 'input.l', rules = [{ check = 'n < 9' }] },
      { name = 'checked', type = 'write', path = 'checked.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.rej' },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.txt", "H,a\nL,1\nH,b\nL,2\nL,9\nH,c\nL,3\n");
    assert!(run_in_parts(&sandbox, 2).contains("a part of a unit was rejected"));
    assert_eq!(outputs(&sandbox), in_parts(1));
    assert_eq!(sandbox.read("out/all.part-00000.csv"), "id,n\na,1\nc,3\n");
}

#[test]
fn retries_of_shards_and_of_the_merge_change_nothing() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 2);
    let published = sandbox.tree("out");
    merge(&sandbox, 0);
    assert_eq!(sandbox.tree("out"), published);
    let retry =
        |n: usize| sandbox.command(&format!("run {JOB} --work-dir work --parts --shard {}/2", 1 + n % 2)).spawn();
    let retries: Vec<_> = (0..4).map(retry).collect();
    merge(&sandbox, 0);
    for retry in retries {
        checked(0, &retry.unwrap().wait_with_output().unwrap());
    }
    assert_eq!(sandbox.tree("out"), published);

    // The next night's shards remove the parts of this night from the work folder, and only from there.
    sandbox.write("in.csv", "key,n\na,1\n");
    sandbox.shell(0, &format!("for k in 1 2; do stagerun run {JOB} --work-dir work --parts --shard $k/2; done"));
    assert_eq!(sandbox.list("work").iter().filter(|name| name.starts_with("parts-")).count(), 2);
    assert_eq!(sandbox.tree("out"), published);
}

#[test]
fn the_merge_refuses_a_part_that_is_gone_or_has_changed_and_takes_a_copied_one() {
    let sandbox = writing("out/all.csv");
    for change in ["rm work/parts-2-*/*", "sed -i s/b,199/b,198/ work/parts-2-*/*", "truncate -s -1 work/parts-1-*/*"] {
        run_shards(&sandbox, 2, " --parts");
        sandbox.shell(0, change);
        assert!(merge(&sandbox, 1).contains("is gone or has changed; run that shard again"), "{change}");
        assert!(!sandbox.path("out").exists());
    }
    run_shards(&sandbox, 2, " --parts");
    sandbox.shell(0, "cp -R work copy; rm -r work; mv copy work");
    merge(&sandbox, 0);
    assert_eq!(outputs(&sandbox), in_parts(2));
}

#[test]
fn a_second_merge_does_not_link_to_a_part_that_has_been_taken_away() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 2);
    sandbox.shell(0, "mv out taken; chmod 600 taken/*");
    merge(&sandbox, 0);
    assert_eq!(links(&sandbox, "out/all.part-00000.csv"), 1);
    assert_eq!(sandbox.read("out/all.part-00000.csv"), sandbox.read("taken/all.part-00000.csv"));
    assert_eq!(sandbox.path("taken/all.part-00000.csv").metadata().unwrap().mode() & 0o777, 0o600);
}

/// The build's folder and shared memory are different file systems, so the sandbox is not on both.
#[cfg(target_os = "linux")]
#[test]
fn the_work_folder_may_be_on_another_file_system() {
    let sandbox = writing("out/all.csv");
    let device = |path: &std::path::Path| path.metadata().unwrap().dev();
    let mut folders = [env!("CARGO_TARGET_TMPDIR"), "/dev/shm"].into_iter().flat_map(tempfile::tempdir_in);
    let work = folders.find(|folder| device(folder.path()) != device(&sandbox.path(""))).unwrap();
    let flags = format!("{JOB} --parts --work-dir {}", work.path().display());
    sandbox.shell(0, &format!("for k in 1 2; do stagerun run {flags} --shard $k/2; done; stagerun merge {flags}"));
    assert_eq!(links(&sandbox, "out/all.part-00001.csv"), 1);
    assert_eq!(read_back(&sandbox, "out/all*.csv").lines().count(), 401);
}

#[test]
fn no_part_or_whole_file_is_more_readable_than_those_before_it() {
    let sandbox = writing("out/all.csv");
    let modes = |script: &str, files: &str| {
        let shards =
            format!("for k in $(seq $1); do stagerun run -q {JOB} --work-dir work --parts --shard $k/$1; done");
        let parts = format!("parts() {{ rm -rf work; {shards}; stagerun merge -q {JOB} --work-dir work --parts; }}");
        sandbox.shell(0, &format!("umask 022; {parts}; {script}; ls -ld {files} | cut -c 2-10 | sort -u"))
    };
    assert_eq!(modes("chmod 600 in.csv; parts 2", "out/all*"), "rw-r--r--\n");
    assert_eq!(modes("chmod 644 in.csv", "work/parts-*"), "rwx------\n");
    assert_eq!(modes("rm out/bad*; chmod 640 out/all*; parts 3", "out/all*"), "rw-r-----\n");
    assert_eq!(modes("true", "work/parts-*"), "rwxr-x---\n");
    assert_eq!(modes("sed -i s/x// out/bad.rej; stagerun replay -q job.toml", "out/all.replay*"), "rw-r-----\n");
    assert_eq!(modes(&format!("stagerun run -q {JOB}"), "out/all*"), "rw-r-----\n");
    assert_eq!(modes("chmod 600 out/all*; parts 2", "out/all*"), "rw-------\n");
}

#[test]
fn rejects_are_replayed_once_and_a_resent_input_supersedes_their_replay() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 3);
    sandbox.shell(0, "sed -i s/x// out/bad.rej; stagerun replay job.toml");
    assert_eq!(read_back(&sandbox, "out/all.replay-1.csv").lines().count(), 201);
    assert_eq!(read_back(&sandbox, "out/all*.csv").lines().count(), 601);
    sandbox.shell(0, "touch -d 2001-01-01 in.csv");
    run_in_parts(&sandbox, 2);
    assert_eq!(outputs(&sandbox), in_parts(2));
}

#[test]
fn older_parts_are_removed_though_their_name_fits_a_path_that_is_appended_to() {
    let sandbox = with_stages(
        "{ name = 'output', type = 'write', path = 'out/all.csv' },
         { name = 'log', type = 'write', from = 'input', path = 'out/{key}.csv', mode = 'append' }",
    );
    let of_all = || Vec::from_iter(outputs(&sandbox).into_iter().filter(|name| name.contains("all.")));
    run_in_parts(&sandbox, 4);
    sandbox.write("in.csv", format!("key,n\n{}", "a,7\n".repeat(100)));
    run_in_parts(&sandbox, 2);
    assert_eq!(of_all(), in_parts(2));
    sandbox.write("in.csv", "key,n\nb,8\n").expect(0, &format!("run {JOB}"));
    assert_eq!(of_all(), ["all.csv"]);
}

#[test]
fn an_append_keeps_the_older_parts() {
    let sandbox = writing("out/all.csv");
    run_in_parts(&sandbox, 2);
    sandbox.write("job.toml", sandbox.read("job.toml").replace("'out/all.csv'", "'out/all.csv', mode = 'append'"));
    sandbox.write("in.csv", "key,n\nb,8\n").expect(0, &format!("run {JOB}"));
    assert_eq!(read_back(&sandbox, "out/all*.csv").lines().count(), 402);
}

#[test]
fn a_merge_removes_neither_the_target_of_a_link_nor_parts_that_have_no_marker() {
    for (setup, kept, reason) in [
        ("echo theirs >real.csv; ln -s ../real.csv out/all.csv", "out/all.csv", "it is a symbolic link"),
        ("echo theirs >out/all.part-00009.csv", "out/all.part-00009.csv", "may be another program's"),
        ("echo theirs >out/all.part-00000.csv", "out/all.part-00000.csv", "may be another program's"),
    ] {
        let sandbox = writing("out/all.csv");
        sandbox.shell(0, &format!("mkdir out; {setup}"));
        run_shards(&sandbox, 2, " --parts");
        assert!(merge(&sandbox, 1).contains(reason), "{setup}");
        assert_eq!((sandbox.read(kept).as_str(), sandbox.list("out").len()), ("theirs\n", 1));
    }
}

#[test]
fn a_rerun_in_the_other_form_warns_of_the_files_that_it_had_no_rows_for() {
    for starts_in_parts in [true, false] {
        let sandbox = writing("out/{key}/all.csv");
        let run =
            |in_parts| if in_parts { run_in_parts(&sandbox, 2) } else { sandbox.expect(0, &format!("run {JOB}")) };
        run(starts_in_parts);
        sandbox.write("in.csv", "key,n\na,1\n");
        assert!(run(!starts_in_parts).contains("had no rows for `out/b/all."), "{starts_in_parts}");
    }
}
