//! Keeps a type 2 dimension: a table with a row for each version of each key.
//!
//! ```text
//! id  city      sk  id  city  from  to        sk  id  city  from  to
//! a   Bern   +  1   a   Oslo  Mon         →   1   a   Oslo  Mon   Tue
//!                                             2   a   Bern  Tue
//! ```
//!
//! For each group of rows, one query compares them with the versions of their keys. [`versions`] decides what each row
//! does, and one statement for each kind of step then does it for all of them. That equals applying the rows one by one
//! as long as no key comes twice in a group.

use std::sync::Arc;

use ahash::AHashSet;

use super::history::{History, HistoryFields};
use super::statements::Statements;
use super::versions::{self, Obstacle, Plan};
use super::{Change, all_or_nothing, isolator};
use crate::batch::{Column, Rejects, Type, code};
use crate::database::driver::{AttemptError, Driver, Refusal};
use crate::database::index::Index;
use crate::database::isolate::Isolator;
use crate::database::lookup::Lookup;
use crate::database::target::Target;
use crate::database::{Engine, Key};

#[derive(Debug)]
pub struct Dimension {
    tracked: Vec<usize>,
    isolator: Isolator,
    /// This is set once the load has started.
    surrogates: Option<Surrogates>,
    /// The rows whose plans were [outdated](Plan::is_outdated), until the load takes them.
    pub outdated: Vec<u32>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Surrogates {
    /// The highest key from before this load.
    last_old: i64,
    /// The highest key so far. A group that is undone gives its keys back, so refusals leave no gaps.
    last: i64,
}

impl Dimension {
    pub fn open(
        driver: &mut dyn Driver,
        target: &Target,
        history: &History,
        indexes: &[Index],
    ) -> Result<Dimension, String> {
        if target.insertion.engine == Engine::Postgres {
            // With no statistics of a table that is being filled, the planner would scan it whole for each group.
            driver.query(
                "SELECT set_config(name, 'off', true) FROM pg_settings WHERE name IN ('enable_seqscan', 'jit')",
            )?;
        }
        let key: Vec<&String> = target.table.names(&target.table.key).collect();
        let surrogate = [&HistoryFields::of(target).surrogate.stored.name];
        // Under such an index, a row could otherwise take a value that only a later row of its group gives up.
        let spans_keys = |index: &Index| index.is_unique && !index.includes(&key) && !index.includes(&surrogate);
        let isolator = isolator(target, indexes.iter().any(spans_keys));
        Ok(Dimension { tracked: history.tracked.clone(), isolator, surrogates: None, outdated: Vec::new() })
    }

    pub fn has_started(&self) -> bool {
        self.surrogates.is_some()
    }

    /// Finds the surrogate key after which to go on. `recorded` is the highest that the table's receipts know of.
    pub fn start(&mut self, driver: &mut dyn Driver, target: &Target, recorded: i64) -> Result<(), String> {
        let surrogate = HistoryFields::of(target).surrogate;
        let query = format!("SELECT coalesce(max({}), 0) FROM {}", surrogate.sql, target.insertion.relation.sql);
        let highest = driver.query(&query).map_err(|why| format!("cannot read `{}`: {why}", target.table.name))?;
        let highest: i64 = highest.concat().concat().parse().map_err(|_| {
            format!("the highest `{}` in `{}` is no 64-bit integer", surrogate.stored.name, target.table.name)
        })?;
        let last = highest.max(recorded);
        self.surrogates = Some(Surrogates { last_old: last, last });
        Ok(())
    }

    pub fn last_surrogate(&self) -> Option<i64> {
        self.surrogates.map(|surrogates| surrogates.last)
    }

    /// Applies rows that all make the same kind of `change` at the same time. It rejects those that their keys' versions
    /// rule out, and returns those that the database refused.
    pub fn apply(
        &mut self,
        driver: &mut dyn Driver,
        target: &Target,
        columns: &[Arc<Column>],
        rows: &[u32],
        change: Change,
        rejects: &mut Rejects,
    ) -> Result<Vec<(u32, Refusal)>, String> {
        let lookup = Lookup { target, driver };
        let keys = lookup.keys(&target.table.key, columns, rows, true);
        let mut writer = GroupWriter {
            statements: Statements::new(target, &self.tracked, columns, change.time)?,
            change,
            outdated: &mut self.outdated,
            has_exact_keys: lookup.is_exact(&target.table.key),
            surrogates: self.surrogates.get_or_insert_default(),
            obstacles: Vec::new(),
        };
        // The isolator is given positions among `keys` in place of rows.
        let mut write = |positions: &[u32]| {
            let group: Vec<&Key> = positions.iter().map(|&position| &keys[position as usize]).collect();
            all_or_nothing(driver, |driver| writer.write(driver, &group))
        };
        let mut refused = Vec::new();
        for positions in stretches_of_distinct_keys(&keys) {
            self.isolator.load(&positions, &mut write, &mut refused)?;
        }
        for (row, obstacle) in writer.obstacles {
            reject(row, &obstacle, &target.table.name, change.time, rejects);
        }
        Ok(refused.into_iter().map(|(position, refusal)| (keys[position as usize].row, refusal)).collect())
    }
}

struct GroupWriter<'a> {
    statements: Statements<'a>,
    change: Change,
    /// Whether the table takes two keys for the same only if they are spelt alike.
    has_exact_keys: bool,
    surrogates: &'a mut Surrogates,
    /// The rows of the groups so far that could not be applied.
    obstacles: Vec<(u32, Obstacle)>,
    outdated: &'a mut Vec<u32>,
}

impl GroupWriter<'_> {
    /// Applies the rows of `keys`. Unless it succeeds, the writer stays as it was.
    fn write(&mut self, driver: &mut dyn Driver, keys: &[&Key]) -> Result<(), AttemptError> {
        let Surrogates { last_old, mut last } = *self.surrogates;
        let found = self.statements.find(driver, keys, !self.change.is_delete, last_old)?;
        let Change { is_delete, later_run, .. } = self.change;
        let plan_change = |versions| {
            if is_delete { versions::plan_delete(versions) } else { versions::plan_update(versions, later_run) }
        };
        let mut plans: Vec<(u32, Plan)> = Vec::new();
        let mut obstacles = Vec::new();
        for (key, versions) in keys.iter().zip(&found) {
            match plan_change(versions) {
                Ok(plan) => plans.push((key.row, plan)),
                Err(obstacle) => obstacles.push((key.row, obstacle)),
            }
        }
        let removed: Vec<i64> = plans.iter().filter_map(|(_, plan)| plan.remove).collect();
        let ended: Vec<i64> = plans.iter().filter_map(|(_, plan)| plan.end).collect();
        let overwritten: Vec<_> = plans.iter().filter_map(|(row, plan)| Some((plan.overwrite?, *row))).collect();
        let mut added = Vec::new();
        for (row, _) in plans.iter().filter(|(_, plan)| plan.adds) {
            last = last.checked_add(1).ok_or_else(|| "it has run out of surrogate keys".to_owned())?;
            added.push((last, *row));
        }
        self.statements.remove(driver, &removed)?;
        self.statements.end(driver, &ended)?;
        self.statements.overwrite(driver, &overwritten)?;
        self.statements.add(driver, &added)?;
        if !self.has_exact_keys && keys.len() > 1 {
            let unknown = keys.iter().zip(&found).filter(|(_, versions)| versions.is_empty());
            self.check_distinct(driver, &unknown.map(|(&key, _)| key).collect::<Vec<_>>())?;
        }
        self.surrogates.last = last;
        self.obstacles.extend(obstacles);
        self.outdated.extend(plans.iter().filter(|(_, plan)| plan.is_outdated).map(|(row, _)| row));
        Ok(())
    }

    /// Refuses the group, so that it is split, if the table takes two of its spellings for one key. The second of those
    /// was found to have no versions, so it is among the `unknown` keys, and now has others than its own.
    fn check_distinct(&self, driver: &mut dyn Driver, unknown: &[&Key]) -> Result<(), AttemptError> {
        if unknown.is_empty() {
            return Ok(());
        }
        let own_versions = usize::from(!self.change.is_delete);
        let found = self.statements.find(driver, unknown, false, self.surrogates.last_old)?;
        if found.iter().any(|versions| versions.len() != own_versions) {
            return Err(AttemptError::Refused(Refusal::new("two rows have the same key")));
        }
        Ok(())
    }
}

/// Cuts the positions among `keys` wherever a key comes again.
fn stretches_of_distinct_keys(keys: &[Key]) -> Vec<Vec<u32>> {
    let mut stretches = Vec::new();
    let mut stretch = Vec::new();
    let mut seen = AHashSet::new();
    for (position, key) in (0..).zip(keys) {
        if !seen.insert(key.hash) {
            stretches.push(std::mem::take(&mut stretch));
            seen = AHashSet::from_iter([key.hash]);
        }
        stretch.push(position);
    }
    stretches.push(stretch);
    stretches
}

fn reject(row: u32, obstacle: &Obstacle, table: &str, time: i64, rejects: &mut Rejects) {
    let shown =
        |time: i64| String::from_utf8_lossy(&Column::from_ints(Type::Timestamp, vec![time]).plain(0)).replace('T', " ");
    let superseded = |why: String| {
        let advice = "discard it, or replay with --force and a --now after that";
        (code::SUPERSEDED, format!("the row is of {}, and {why}; {advice}", shown(time)))
    };
    let (code, message) = match obstacle {
        Obstacle::LaterChange(later) => superseded(format!("its key changed later in {table}, at {later}")),
        Obstacle::LaterRun(later) => {
            superseded(format!("{table} has other untracked values, which may be of its run at {}", shown(*later)))
        }
        Obstacle::SeveralCurrent => {
            (code::DATABASE_REFUSED, format!("{table} has several current versions of the row's key; end all but one"))
        }
    };
    rejects.add(row, code, "", b"", &message);
}
