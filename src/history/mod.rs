//! The history of runs and replays, which answers questions about earlier nights.
//!
//! Nothing that a run does depends on it, so it may be lost or switched off. It holds no record's text and no secret.

#[cfg_attr(not(feature = "history"), path = "database_disabled.rs")]
mod database;
mod location;
mod nights;
mod run;
mod trace;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::database::Database;
pub use self::location::{Location, OFF, VARIABLE};
pub use self::nights::{Night, nights};
pub use self::run::{Cause, Command, Run, StageRows};
pub use self::trace::{Header, Trace, TracedRecord, trace};
use crate::diagnostic::Result;
use crate::io::PublishMode;
use crate::runtime::Report;

/// Which runs are wanted.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// The job's file, by any of its paths.
    pub job: Option<PathBuf>,
    pub since: Option<Timestamp>,
    pub limit: Option<usize>,
}

/// Adds a run that has just ended, unless it was a dry run. If that fails, it only warns.
pub fn record(location: &Location, command: Command, report: &Report) {
    let is_dry_run = report.dry_run || report.publish_mode == Some(PublishMode::Nothing);
    let Some(path) = location.path().filter(|_| !is_dry_run) else { return };
    let run = Run::of(command, report);
    let fates = run::kept_fates(report);
    if let Err(error) = location.make_folder().and_then(|()| Database::create(path)?.insert(&run, fates)) {
        tracing::warn!("this run is missing from the history: {error}");
    }
}

/// Returns the runs that pass a filter, newest first.
pub fn runs(location: &Location, filter: &Filter) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for_each_run(location, filter, |run| {
        runs.push(run);
        ControlFlow::Continue(())
    })?;
    Ok(runs)
}

/// Gives `take` the runs that pass a filter, newest first. Runs that end meanwhile must wait, so it should be quick.
pub fn for_each_run(location: &Location, filter: &Filter, take: impl FnMut(Run) -> ControlFlow<()>) -> Result {
    open(location)?.map_or(Ok(()), |database| database.for_each_run(filter, take))
}

/// Removes the runs that started before a time, of one job or of all. Returns their number.
pub fn prune(location: &Location, job: Option<&Path>, before: Timestamp) -> Result<u64> {
    open(location)?.map_or(Ok(0), |mut database| database.remove(job, before))
}

/// Writes a time for a person, in the machine's time zone.
pub fn local_time(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn open(location: &Location) -> Result<Option<Database>> {
    location.path().map_or(Ok(None), Database::open)
}
