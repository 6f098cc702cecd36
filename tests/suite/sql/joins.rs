//! Joins and change captures agree with SQLite's joins, in any budget.

use proptest::prelude::*;
use proptest::sample::select;

use super::{Row, by_sqlite_with, read_stage, rows, run_to_json, write_rows};
use crate::sandbox::{Sandbox, seeded, tunings};

fn sandbox_with(first: &[Row], second: &[Row], stages: &str, sandbox: Sandbox) -> Sandbox {
    write_rows(&sandbox, "input", first);
    write_rows(&sandbox, "other", second);
    let output = "{ name = 'output', type = 'write', path = 'out.jsonl' }";
    sandbox
        .write("job.toml", format!("stage = [{}, {}, {stages}, {output}]", read_stage("other"), read_stage("input")));
    sandbox
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Some keys have more rows than a table holds.
    #[test]
    fn joins_agree_with_sqlite_in_any_budget(
        first in rows(60),
        second in rows(500),
        how in select(vec!["inner", "left", "right", "full"]),
        on in select(vec![vec!["a"], vec!["s"], vec!["t", "a"]]),
        tuning in tunings(),
    ) {
        let stage = format!("{{ name = 'both', type = 'join', from = ['input', 'other'], how = '{how}', on = {on:?}, take = ['b AS x', 't AS y'] }}");
        let ours = run_to_json(&sandbox_with(&first, &second, &stage, Sandbox::tuned(tuning)));
        let column = |name| if on.contains(&name) { name.to_owned() } else { format!("input.{name}") };
        let query = format!(
            "SELECT {}, other.b, other.t FROM input {how} JOIN other USING ({}) ORDER BY input.rowid NULLS LAST, other.rowid",
            ["a", "b", "s", "t"].map(column).join(", "),
            on.join(", ")
        );
        prop_assert_eq!(ours, by_sqlite_with(&first, &second, &query));
    }

    #[test]
    fn semi_and_anti_joins_divide_the_first_link(first in rows(200), second in rows(80), anti: bool, left_out: bool, tuning in tunings()) {
        let stages = format!(
            "{{ name = 'both', type = 'join', from = ['input', 'other'], how = '{}', on = ['s = t'] }},
             {{ name = 'chosen', type = 'transform', from = '{}' }}",
            if anti { "anti" } else { "semi" },
            if left_out { "both.unmatched" } else { "both" },
        );
        let ours = run_to_json(&sandbox_with(&first, &second, &stages, Sandbox::tuned(tuning)));
        let not = if anti == left_out { "" } else { "NOT" };
        let query = format!("SELECT * FROM input WHERE {not} EXISTS (SELECT 1 FROM other WHERE other.t = input.s) ORDER BY rowid");
        prop_assert_eq!(ours, by_sqlite_with(&first, &second, &query));
    }

    #[test]
    fn changes_are_those_that_sqlite_finds(mut after in rows(150), mut before in rows(150), tuning in tunings()) {
        for snapshot in [&mut after, &mut before] {
            snapshot.retain(|row| row.0.is_some() && row.1.is_some());
            snapshot.iter_mut().for_each(|row| row.2 = row.2.take().map(|text| text.len().min(1).to_string()));
            let mut keys = std::collections::HashSet::new();
            snapshot.retain(|row| keys.insert((row.0, row.1)));
        }
        prop_assume!(!after.is_empty());
        let stage = "{ name = 'changes', type = 'change_capture', before = 'other', key = ['a', 'b'], compare = ['s'] }";
        let ours = run_to_json(&sandbox_with(&after, &before, stage, Sandbox::tuned(tuning)));
        let query = "
            SELECT a, b, s, t, change FROM (
                SELECT input.*, iif(other.a IS NULL, 'insert', 'update') AS change, input.rowid AS place
                FROM input LEFT JOIN other USING (a, b) WHERE other.a IS NULL OR input.s IS NOT other.s
                UNION ALL
                SELECT *, 'delete', 1000 + rowid FROM other WHERE (a, b) NOT IN (SELECT a, b FROM input)
            ) ORDER BY place";
        prop_assert_eq!(ours, by_sqlite_with(&after, &before, query));
    }
}
