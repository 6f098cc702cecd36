//! Decides what one change does to the versions of its key.
//!
//! A version is valid from its start up to, but not at, its end. Periods never overlap or run backwards, so a change is
//! not applied if the key has changed at a later time. Changes at the same time add up to one: the last of them gives the
//! values of the one version that starts then.

use std::cmp::Ordering::{self, Equal, Greater, Less};

/// How a row differs from a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    None,
    /// Only columns that are not tracked differ.
    Untracked,
    Tracked,
}

/// A version that has not ended before the time of the change.
#[derive(Debug, Clone)]
pub struct Version {
    pub surrogate: i64,
    /// How its start compares with the time of the change.
    pub start: Ordering,
    /// The same for its end, which the current version lacks.
    pub end: Option<Ordering>,
    pub difference: Difference,
    /// Its end or else its start, as the database shows it.
    pub last_change: String,
    /// Whether this run has added it, so that nothing can refer to it yet.
    pub is_new: bool,
}

/// What is done to a key's versions, in this order. Each is given by its surrogate key.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plan {
    pub remove: Option<i64>,
    pub end: Option<i64>,
    /// This version gets the row's values, and is then the current one.
    pub overwrite: Option<i64>,
    /// Whether the row becomes a new version.
    pub adds: bool,
    /// Whether the row was right at its time, and the key has changed since.
    pub is_outdated: bool,
}

/// Why a change cannot be applied.
#[derive(Debug, Clone)]
pub enum Obstacle {
    /// The key has changed at this later time.
    LaterChange(String),
    /// A run at this later time may have given the key's untracked columns their values.
    LaterRun(i64),
    SeveralCurrent,
}

/// Plans a change that gives a key new values.
pub fn plan_update(versions: &[Version], later_run: Option<i64>) -> Result<Plan, Obstacle> {
    let current = current(versions)?;
    let is_same = |version: Option<&Version>| version.is_some_and(|version| version.difference == Difference::None);
    if is_same(current) || is_same(valid_then(versions)) {
        return Ok(Plan { is_outdated: !is_same(current), ..Plan::default() });
    }
    check_is_latest(versions)?;
    // A version that this run has added has had no later one.
    if let Some(time) = later_run
        && current.is_some_and(|version| version.difference == Difference::Untracked && !version.is_new)
    {
        return Err(Obstacle::LaterRun(time));
    }
    let overwrite = |version: &Version| Plan { overwrite: Some(version.surrogate), ..Plan::default() };
    // If the row brings back what a change at the same time has ended, that version goes on.
    let restored = versions.iter().find(|version| {
        version.start == Less && version.end == Some(Equal) && version.difference != Difference::Tracked
    });
    let latest = current.or_else(|| versions.iter().find(|version| version.start == Equal));
    Ok(match (latest, restored) {
        (Some(latest), Some(restored)) if latest.is_new => {
            Plan { remove: Some(latest.surrogate), ..overwrite(restored) }
        }
        (Some(latest), _) if latest.start == Equal || latest.difference != Difference::Tracked => overwrite(latest),
        (Some(latest), _) => Plan { end: Some(latest.surrogate), adds: true, ..Plan::default() },
        (None, Some(restored)) => overwrite(restored),
        (None, None) => Plan { adds: true, ..Plan::default() },
    })
}

/// Plans a change that deletes a key.
pub fn plan_delete(versions: &[Version]) -> Result<Plan, Obstacle> {
    let current = current(versions)?;
    let has_ended_then = versions.iter().any(|version| version.end == Some(Equal));
    if valid_then(versions).is_none() && (current.is_none() || has_ended_then) {
        return Ok(Plan { is_outdated: current.is_some(), ..Plan::default() });
    }
    check_is_latest(versions)?;
    Ok(Plan { end: current.map(|version| version.surrogate), ..Plan::default() })
}

fn current(versions: &[Version]) -> Result<Option<&Version>, Obstacle> {
    let mut current = versions.iter().filter(|version| version.end.is_none());
    let first = current.next();
    if current.next().is_some() { Err(Obstacle::SeveralCurrent) } else { Ok(first) }
}

/// Finds the version that is valid at the time of the change.
fn valid_then(versions: &[Version]) -> Option<&Version> {
    versions.iter().find(|version| version.start != Greater && version.end != Some(Equal))
}

fn check_is_latest(versions: &[Version]) -> Result<(), Obstacle> {
    let later = versions.iter().filter(|version| version.start == Greater || version.end == Some(Greater));
    later.map(|version| &version.last_change).max().map_or(Ok(()), |time| Err(Obstacle::LaterChange(time.clone())))
}
