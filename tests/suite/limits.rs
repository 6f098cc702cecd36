//! Input past a stated limit is refused, with little memory and work.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::sandbox::Sandbox;

/// Runs a job that must be refused, and returns its messages. The limits keep a failing test from exhausting the
/// machine.
fn run_refused(sandbox: &Sandbox, exit: i32, keys: &str, select: &str) -> String {
    let job = format!(
        "stage = [
          {{ name = 'input', type = 'read', {keys} }},
          {{ name = 'derived', type = 'transform', select = ['{select} AS m'] }},
          {{ name = 'output', type = 'write', path = 'out/clean.csv' }},
        ]"
    );
    let messages = sandbox.write("job.toml", job).shell(exit, "ulimit -d 400000; ulimit -t 30; stagerun run job.toml");
    assert!(!sandbox.path("out").exists());
    messages
}

const FLAT: &str = "path = 'in.csv', columns = ['n']";

#[test]
fn a_record_that_is_too_long_or_too_wide_is_refused() {
    let sandbox = Sandbox::new();
    for (record, limit) in [
        ("1".repeat(17 << 20), "is longer than the limit of 16 MiB"),
        ("1,".repeat(70_000), "has more than the limit of 16384 fields"),
    ] {
        sandbox.write("in.csv", format!("n\n1\n{record}\n"));
        assert!(run_refused(&sandbox, 1, FLAT, "n").contains(&format!("in.csv line 3: the record {limit}")));
    }
}

#[test]
fn a_small_gzip_file_that_holds_one_huge_line_is_refused() {
    let sandbox = Sandbox::new();
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    member.write_all(&vec![b'x'; 4 << 20]).unwrap();
    sandbox.write("in.gz", member.finish().unwrap().repeat(1000));
    for keys in ["columns = ['n']", "header = false, columns = ['n'], encoding = 'windows-1252'", "skip_lines = 1"] {
        let messages = run_refused(&sandbox, 1, &format!("path = 'in.gz', {keys}"), "n");
        assert!(messages.contains("the limit of 16 MiB"), "{keys}: {messages}");
    }
}

#[test]
fn a_small_file_that_unpacks_to_very_many_records_is_refused() {
    let sandbox = Sandbox::new();
    let job =
        "stage = [{ name = 'input', type = 'read', path = 'in.zst' }, { name = 'output', type = 'write', path = 'o' }]";
    let records = "name\n".to_owned() + &format!("{}\n", "x".repeat(999)).repeat(3000);
    sandbox.write("job.toml", job).write("in.zst", zstd::encode_all(records.as_bytes(), 1).unwrap());
    assert!(sandbox.expect(1, "run job.toml --max-unpacked 1MiB").contains("more than 1 MiB and more than 500 times"));
    assert!(!sandbox.path("o").exists());
    sandbox.expect(0, "run job.toml --max-unpacked 4MiB");
}

#[test]
fn records_that_nest_too_deep_are_refused() {
    let types: String = (1..40)
        .map(|level| format!("{{ name = 'r{level}', tag = 'T{level}', parent = 'r{}', fields = [] }},", level - 1))
        .collect();
    let keys = format!("path = 'in.csv', record = [{{ name = 'r0', tag = 'T0', fields = ['n'] }}, {types}]");
    assert!(run_refused(&Sandbox::new(), 2, &keys, "n").contains("the limit of 32 levels"));
}

#[test]
fn an_expression_that_nests_too_deep_is_refused() {
    for (before, after) in
        [("(", ")"), ("trim(", ")"), ("NOT ", ""), ("- ", ""), ("", " || n"), ("CASE WHEN true THEN ", " END")]
    {
        let messages =
            run_refused(&Sandbox::new(), 2, FLAT, &format!("{}n{}", before.repeat(50_000), after.repeat(50_000)));
        assert!(messages.contains("256"), "{before}{after}: {}", &messages[..messages.len().min(500)]);
    }
}

#[test]
fn long_rows_that_are_multiplied_take_little_memory() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.csv' },
      { name = 'each', type = 'explode', column = 'items', separator = ':' },
      { name = 'output', type = 'write', path = '/dev/null' },
    ]";
    let row = format!("{},{}1\n", "n".repeat(50_000), "1:".repeat(8000));
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.csv", format!("note,items\n{}", row.repeat(2)));
    // The limit counts the stacks of the threads, and is less than one row's results.
    sandbox.shell(0, "ulimit -d 300000; stagerun run job.toml --threads 4 --memory 32MiB");
}

#[test]
fn long_results_of_a_window_do_not_pile_up_on_the_workers() {
    let job = "stage = [
      { name = 'input', type = 'read', path = 'in.txt', record = [
        { name = 'sale', tag = 'H', fields = ['sale'] },
        { name = 'line', tag = 'L', parent = 'sale', fields = ['note'] },
      ] },
      { name = 'listed', type = 'transform', from = 'input.line', select = [
        'string_agg(note) OVER (sale ROWS UNBOUNDED PRECEDING) AS notes',
      ] },
      { name = 'output', type = 'write', path = '/dev/null' },
    ]";
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", job).write("in.txt", format!("H,1\n{}", "L,abcdefgh\n".repeat(2_000)).repeat(30));
    sandbox.shell(0, "ulimit -d 300000; stagerun run job.toml --threads 4 --memory 32MiB");
}
