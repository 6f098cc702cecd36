//! A large file takes its new rows in place, and is not read on an ordinary night.

use std::os::unix::fs::MetadataExt;

use crate::sandbox::Sandbox;

const JOB: &str = "params = { input = 'large.csv', out = 'out/all.csv', mode = 'append' }
stage = [
  { name = 'input', type = 'read', path = '${input}', columns = ['n: int', 'text'] },
  { name = 'output', type = 'write', path = '${out}', mode = '${mode}' },
  { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'bad/{@name}' },
]";
const NAMES: [&str; 3] = ["out/all.csv", "out/all.csv.gz", "out/all.csv.zst"];

/// Makes rows that do not compress to less than half.
fn large(rows: u64) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |n: u64| format!("{n},{:032x}{:032x}{:032x}\n", random.u128(..), random.u128(..), random.u128(..));
    "n,text\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

/// A folder in which a run has written a large file.
struct Folder {
    sandbox: Sandbox,
    out: &'static str,
    older: String,
}

impl Folder {
    fn new(out: &'static str) -> Folder {
        Folder::with_rows(out, 1000)
    }

    fn with_rows(out: &'static str, rows: u64) -> Folder {
        let folder = Folder { sandbox: Sandbox::new(), out, older: large(rows) };
        folder.sandbox.write("job.toml", JOB).write("large.csv", &folder.older);
        folder.sandbox.write("a.csv", "n,text\n1,a\n").write("b.csv", "n,text\n2,b\n");
        folder.append("large.csv");
        folder
    }

    fn command(&self, input: &str) -> String {
        format!("run job.toml -p input={input} -p out={} --report report.json", self.out)
    }

    fn append(&self, input: &str) -> String {
        self.sandbox.expect(0, &self.command(input))
    }

    fn inode(&self) -> u64 {
        self.sandbox.path(self.out).metadata().unwrap().ino()
    }

    /// Checks the file's content, and that the last report has the digest of all of it.
    fn assert_holds(&self, expected: &str) {
        let stored = self.sandbox.bytes(self.out);
        let content = match self.out.rsplit('.').next() {
            Some("zst") => String::from_utf8(zstd::decode_all(&stored[..]).unwrap()).unwrap(),
            _ => self.sandbox.shell(0, &format!("gzip -dcf {}", self.out)),
        };
        assert!(content == expected, "{} ends in {:?}", self.out, &content[content.len().saturating_sub(40)..]);
        let output = &self.sandbox.json("report.json")["outputs"][0];
        assert_eq!(output["bytes"], expected.len());
        assert_eq!(output["hash"], format!("{:032x}", twox_hash::XxHash3_128::oneshot(expected.as_bytes())));
    }
}

#[test]
fn a_large_file_keeps_its_inode_and_its_stored_bytes_and_takes_each_input_once() {
    for out in NAMES {
        let folder = Folder::new(out);
        folder.assert_holds(&folder.older);
        let inode = folder.inode();
        let stored = folder.sandbox.bytes(out);
        for input in ["a.csv", "a.csv", "large.csv", "b.csv"] {
            folder.append(input);
            assert_eq!(folder.inode(), inode);
        }
        folder.assert_holds(&format!("{}1,a\n2,b\n", folder.older));
        assert!(folder.sandbox.bytes(out).starts_with(&stored));
    }
}

#[test]
fn the_digest_is_that_of_the_whole_file_wherever_an_append_ends() {
    let folder = Folder::new(NAMES[0]);
    let mut expected = folder.older.clone();
    // The hash works on stripes of 64 bytes, in blocks of 1,024.
    for end in [1023, 1024, 1025, 1, 63, 64, 65, 128] {
        let length = 2048 + end - expected.len() % 1024;
        let row = format!("{},{}\n", 1000 + end, "x".repeat(length - "1000,\n".len()));
        folder.sandbox.write("next.csv", format!("n,text\n{row}"));
        folder.append("next.csv");
        expected += &row;
        folder.assert_holds(&expected);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_ordinary_night_reads_little_of_the_file_and_one_after_a_touch_reads_all() {
    for out in NAMES {
        let folder = Folder::with_rows(out, 60_000);
        let size = folder.sandbox.bytes(out).len();
        // The kernel adds what a process has read to its parent's count.
        let bytes_read = |input: &str| {
            let script = format!("stagerun {} --history=off 2>log; grep rchar /proc/$$/io", folder.command(input));
            folder.sandbox.shell(0, &script)["rchar:".len()..].trim().parse::<usize>().unwrap()
        };
        for input in ["a.csv", "a.csv", "b.csv"] {
            assert!(bytes_read(input) < size / 2, "{out}, {input}");
        }
        folder
            .sandbox
            .write("c.csv", "n,text\n3,c\n")
            .write("d.csv", "n,text\n4,d\n")
            .shell(0, &format!("touch {out}"));
        assert!(bytes_read("c.csv") > size, "{out}");
        assert!(bytes_read("d.csv") < size / 2, "{out}");
        folder.assert_holds(&format!("{}1,a\n2,b\n3,c\n4,d\n", folder.older));
    }
}

#[test]
fn a_large_file_takes_again_what_it_has_lost() {
    for out in NAMES {
        let folder = Folder::new(out);
        folder.sandbox.shell(0, &format!("cp -p {out} older"));
        folder.append("a.csv");
        let replace = format!("echo n,text | stagerun job.toml -p input=- -p mode=replace -p out={out}");
        for loss in [format!("cp -p older {out}"), format!("rm {out}"), replace] {
            folder.sandbox.shell(0, &loss);
            folder.append("large.csv");
            folder.append("a.csv");
            folder.assert_holds(&format!("{}1,a\n", folder.older));
        }
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_noticed() {
    let folder = Folder::new(NAMES[0]);
    let edit =
        "cp -p out/all.csv older; printf 7 | dd of=out/all.csv bs=1 seek=7 conv=notrunc; touch -r older out/all.csv";
    folder.sandbox.shell(0, edit);
    assert!(folder.append("large.csv").contains("already delivered"));
    folder.append("a.csv");
    folder.assert_holds(&format!("{}1,a\n", folder.older.replacen('0', "7", 1)));
}

#[test]
fn a_checkpoint_is_private_and_may_be_lost_or_damaged() {
    let name = "out/.all.csv.stagerun-checkpoint";
    for harm in ["rm", "truncate -s 99", "truncate -s 0", "truncate -s +1"] {
        let folder = Folder::new(NAMES[0]);
        folder.sandbox.shell(0, &format!("{harm} {name}"));
        folder.append("a.csv");
        folder.assert_holds(&format!("{}1,a\n", folder.older));
        folder.sandbox.shell(0, "chmod 600 out/all.csv");
        folder.append("b.csv");
        assert_eq!(folder.sandbox.path(name).metadata().unwrap().mode() & 0o777, 0o600);
        assert!(!String::from_utf8_lossy(&folder.sandbox.bytes(name)).contains("1,a\n2,b"));
    }
}

#[test]
fn a_backup_of_hard_links_stays_as_it_was() {
    for out in NAMES {
        let folder = Folder::new(out);
        folder.sandbox.shell(0, "cp -R out copy; cp -lR out backup");
        folder.append("a.csv");
        let inode = folder.inode();
        folder.append("b.csv");
        folder.assert_holds(&format!("{}1,a\n2,b\n", folder.older));
        assert_eq!(folder.inode(), inode);
        folder.sandbox.shell(0, "diff -r copy backup");
    }
}

#[test]
fn a_last_line_gets_its_end_once() {
    let folder = Folder::new(NAMES[0]);
    folder.sandbox.shell(0, "truncate -s -1 out/all.csv");
    folder.append("a.csv");
    folder.append("b.csv");
    folder.assert_holds(&format!("{}1,a\n2,b\n", folder.older));
}

#[test]
fn a_run_that_delivers_nothing_leaves_the_file_untouched() {
    for out in NAMES {
        let folder = Folder::new(out);
        let stamp = || {
            folder.sandbox.path(out).metadata().map(|found| (found.len(), found.ctime(), found.ctime_nsec())).unwrap()
        };
        let before = stamp();
        folder.sandbox.write("none.csv", "n,text\n").write("bad.csv", "n,text\n1,a\nx,b\n");
        folder.sandbox.expect(3, &format!("{} --max-rejects 0", folder.command("bad.csv")));
        folder.append("none.csv");
        assert_eq!(stamp(), before);
        folder.append("a.csv");
        folder.assert_holds(&format!("{}1,a\n", folder.older));
    }
}

#[test]
fn of_runs_at_once_each_input_is_appended_once() {
    let folder = Folder::new(NAMES[0]);
    let rivals = "for input in a b a b a b; do stagerun job.toml -p input=$input.csv & done; wait";
    folder.sandbox.shell(0, &format!("{rivals}; for input in a b; do stagerun job.toml -p input=$input.csv; done"));
    let content = folder.sandbox.read(folder.out);
    assert!(matches!(content.strip_prefix(&folder.older), Some("1,a\n2,b\n" | "2,b\n1,a\n")));
}

#[test]
fn more_large_files_than_may_be_open_are_appended_to_in_place() {
    let sandbox = Sandbox::new();
    let rows = |text: &str| "n,text\n".to_owned() + &(0..12).map(|n| format!("{n},{text}\n")).collect::<String>();
    let long = "x".repeat(70_000);
    sandbox.write("job.toml", JOB).write("large.csv", rows(&long)).write("a.csv", rows("a"));
    sandbox.expect(0, "job.toml -p out=out/{n}.csv");
    let inodes = || sandbox.shell(0, "ls -i out");
    let before = inodes();
    for _ in 0..2 {
        sandbox.expect(0, "job.toml -p out=out/{n}.csv -p input=a.csv");
    }
    assert_eq!(inodes(), before);
    for n in 0..12 {
        assert!(sandbox.read(&format!("out/{n}.csv")) == format!("n,text\n{n},{long}\n{n},a\n"));
    }
}

#[test]
fn a_copy_that_ends_inside_an_append_stops_runs_until_it_is_truncated() {
    for out in NAMES {
        let folder = Folder::new(out);
        let length = folder.sandbox.bytes(out).len();
        folder.sandbox.write("next.csv", "n,text\n1,a\n2,bcd\n");
        folder.append("next.csv");
        folder.sandbox.shell(0, &format!("truncate -s -3 {out}"));
        for input in ["next.csv", "large.csv"].into_iter().chain((out == NAMES[0]).then_some("b.csv")) {
            let messages = folder.sandbox.expect(1, &folder.command(input));
            assert!(messages.contains(&format!("truncate it to {length} bytes,")), "{messages}");
            assert!(messages.contains("on next.csv"), "{messages}");
        }
        folder.sandbox.expect(1, &folder.command("b.csv"));
        folder.sandbox.shell(0, &format!("truncate -s {length} {out}"));
        folder.append("next.csv");
        folder.assert_holds(&format!("{}1,a\n2,bcd\n", folder.older));
    }
}

#[test]
fn a_file_that_lacks_whole_rows_of_an_append_gets_a_warning_and_one_that_lacks_a_line_end_gets_none() {
    for (lost_bytes, warns) in [(4, true), (1, false)] {
        let folder = Folder::new(NAMES[0]);
        folder.sandbox.write("next.csv", "n,text\n1,a\n3,c\n");
        folder.append("next.csv");
        folder.sandbox.shell(0, &format!("truncate -s -{lost_bytes} out/all.csv"));
        for input in ["next.csv", "b.csv"] {
            assert_eq!(folder.append(input).contains("truncate it to"), warns, "{input}");
        }
    }
}
