//! The number of threads changes no byte, in files large enough for every way of sharing work.

use crate::sandbox::Sandbox;
use crate::shards::compare;

const READ: &str =
    "{ name = 'input', type = 'read', path = 'in/*', multiline = true, columns = ['key', 'n: int', 'note'] }";

/// Some notes span lines, so that some guesses at where a chunk ends are wrong.
fn rows(count: u64, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let note = if random.u8(..) == 0 { "\"two\nlines\"" } else { "one line" };
        let n = if random.u8(..) == 0 { "x".to_owned() } else { random.u32(..1000).to_string() };
        format!("a key that is long {},{n},{note}\n", random.u32(..3000))
    };
    "key,n,note\n".to_owned() + &String::from_iter((0..count).map(row))
}

#[test]
fn every_stage_gives_the_same_bytes_on_any_number_of_threads() {
    let job = format!(
        "stage = [
          {READ},
          {{ name = 'doubled', type = 'transform', select = ['*', '2 * n AS twice'] }},
          {{ name = 'sound', type = 'validate', rules = [{{ check = 'twice > 9' }}] }},
          {{ name = 'all', type = 'write', path = 'out/all.csv.gz' }},
          {{ name = 'sorted', type = 'sort', from = 'input', by = ['key desc'] }},
          {{ name = 'by_key', type = 'write', path = 'out/sorted.csv' }},
          {{ name = 'sums', type = 'aggregate', from = 'input', by = 'key', select = ['sum(n::float / 7) AS s', 'last(note) AS l'] }},
          {{ name = 'totals', type = 'write', path = 'out/totals.csv' }},
          {{ name = 'once', type = 'dedupe', from = 'input', by = ['key', 'n'] }},
          {{ name = 'known', type = 'lookup', reference = 'input', on = 'key', take = 'n AS last_n', duplicates = 'last' }},
          {{ name = 'looked_up', type = 'write', path = 'out/known.csv' }},
          {{ name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/rejects/{{@name}}' }},
        ]"
    );
    let sandbox = Sandbox::tuned(["4096", "3", "16MiB", "1"]);
    sandbox.write("job.toml", job).write("in/plain.csv", rows(35_000, 0));
    for file in 1..6 {
        sandbox.write(&format!("in/{file}.csv"), rows(4_000, file)).shell(0, &format!("gzip in/{file}.csv"));
    }
    let outputs = [1, 2, 7].map(|threads| {
        sandbox.shell(
            0,
            &format!("rm -rf out; stagerun run job.toml --now 2024-01-01 --threads {threads} --report report.json"),
        );
        sandbox.tree("out")
    });
    assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2]);
    let unpacked = sandbox.shell(0, "gzip -dc out/all.csv.gz");
    assert!(unpacked.len() > 1 << 20);
    assert_eq!(sandbox.json("report.json")["stages"]["all"]["rows_out"], unpacked.matches("a key").count());
}

#[test]
fn a_cut_file_fails_the_run_though_it_is_unpacked_ahead() {
    let sandbox = Sandbox::tuned(["4096", "3", "16MiB", "7"]);
    sandbox.write("job.toml", format!("stage = [{READ}, {{ name = 'all', type = 'write', path = 'out.csv' }}]"));
    for file in 1..5 {
        sandbox.write(&format!("in/{file}.csv"), rows(500, 0).replace(",x,", ",1,"));
    }
    sandbox.shell(0, "gzip in/*; truncate -s -20 in/3.csv.gz in/4.csv.gz");
    assert!(sandbox.expect(1, "run job.toml").contains("in/3.csv.gz: it is cut short"));
    assert!(!sandbox.path("out.csv").exists());
}

#[test]
fn shards_sum_up_and_dedupe_their_own_rows() {
    let stages = [
        "type = 'aggregate', by = 'key', select = ['count(*) AS c', 'avg(n) AS a', 'min(note) AS m', 'last(n) FILTER (WHERE n > 500) AS l']",
        "type = 'aggregate', select = 'sum(n) AS s'",
        "type = 'dedupe', by = 'key'",
        "type = 'dedupe', by = 'key', keep = 'last'",
    ];
    for (stage, memory) in stages.iter().flat_map(|stage| [(stage, "8KiB"), (stage, "16MiB")]) {
        let sandbox = Sandbox::tuned(["4096", "3", memory, "3"]);
        let read = READ.replace("multiline = true", "multiline = false, on_reject = 'drop'");
        let job = format!(
            "stage = [{read}, {{ name = 'tested', {stage} }}, {{ name = 'all', type = 'write', path = 'out/all.csv' }}]"
        );
        sandbox.write("job.toml", job).write("in/a.csv", rows(3_000, 1).replace("two\nlines", "two"));
        assert!(
            sandbox
                .expect(0, "check job.toml")
                .lines()
                .any(|line| line.contains("tested") && line.contains("end in the merge"))
        );
        assert!(compare(&sandbox, "job.toml", 4).unwrap() > 1);
    }
}

#[test]
fn windows_over_groups_give_the_same_bytes_on_any_number_of_threads() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'customer', tag = 'C', fields = ['customer'] },
        { name = 'sale', tag = 'S', parent = 'customer', fields = ['sale'] },
        { name = 'item', tag = 'I', parent = 'sale', fields = ['n: int'] },
      ] },
      { name = 'totalled', type = 'transform', from = 'input.item', select = [
        '*', 'sum(n) OVER sale AS total', 'count(*) FILTER (WHERE n > 4) OVER customer AS large',
        'lag(n) OVER sale AS before', 'max(100 / n) OVER sale AS most', 'median(n) OVER customer AS middle',
      ] },
      { name = 'all', type = 'write', path = 'out/all.csv' },
      { name = 'rejects', type = 'rebuild', rejects_of = 'input', path = 'out/bad.txt' },
    ]";
    let mut random = fastrand::Rng::with_seed(1);
    let record = |line: u32| match random.u8(..20) {
        _ if (3_000..4_000).contains(&line) => format!("I,{}\n", 1 + line % 9),
        0 => format!("C,{line}\nS,{line}\n"),
        1..5 => format!("S,{line}\n"),
        _ => format!("I,{}\n", random.u8(..60)),
    };
    let sandbox = Sandbox::tuned(["512", "3", "16MiB", "1"]);
    sandbox
        .write("job.toml", job)
        .write("in.txt", "C,0\nS,0\n".to_owned() + &String::from_iter((1..8_000).map(record)));
    let outputs = [1, 7].map(|threads| {
        sandbox.shell(0, &format!("rm -rf out; stagerun run job.toml --now 2024-01-01 --threads {threads}"));
        sandbox.tree("out")
    });
    assert!(outputs[0] == outputs[1]);
    assert!(sandbox.read("out/all.csv").lines().count() > 5_000 && sandbox.read("out/bad.txt").contains("I,0\n"));
}

#[test]
fn rows_that_are_multiplied_keep_their_order_however_long_or_many_they_are() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.csv' },
      { name = 'all', type = 'transform' },
      { name = 'each', type = 'explode', column = 'items', separator = ':' },
      { name = 'output', type = 'write', path = 'out.csv' },
    ]";
    let mut input = "note,items\n".to_owned();
    let mut expected = input.clone();
    for (length, count) in [(3, 2), (3000, 900), (1, 70_000), (5, 1)].repeat(4) {
        let note = "n".repeat(length);
        let items = Vec::from_iter((0..count).map(|item| (item % 7).to_string()));
        input += &format!("{note},{}\n", items.join(":"));
        expected.extend(items.iter().map(|item| format!("{note},{item}\n")));
    }
    for threads in ["1", "7"] {
        let sandbox = Sandbox::tuned(["4096", "3", "16MiB", threads]);
        sandbox.write("job.toml", job).write("in.csv", &input).expect(0, "run job.toml");
        assert!(sandbox.read("out.csv") == expected);
    }
}
