//! `stagerun history`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::{Span, Timestamp, ZonedDateTime};

use super::args::HistoryArgs;
use super::summary::{aligned, unless_zero};
use super::{Exit, fail, print};
use crate::diagnostic::{Result, RunError, counted, grouped, printable};
use crate::history::{self, Filter, Location, Run, local_time};
use crate::runtime::Status;

/// How many runs a table shows unless `--limit` is given.
const TABLE_LIMIT: usize = 40;

#[derive(Debug, Args)]
pub struct HistoryQuery {
    /// Only the runs of this job file
    job: Option<PathBuf>,
    /// Only the runs of the last so long, such as 26h or 7d. Exit with 1 if none of them delivered a row
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    since: Option<Timestamp>,
    /// The most runs to show [default: 40, in JSON all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Remove the runs that are older than this, such as 400d
    #[arg(long, value_name = "AGE", value_parser = parse_age, conflicts_with_all = ["since", "limit", "json"])]
    prune: Option<Timestamp>,
    #[command(flatten)]
    history: HistoryArgs,
}

/// Returns the time that lies so far back.
fn parse_age(text: &str) -> Result<Timestamp, &'static str> {
    let time = text.parse().and_then(|age: Span| ZonedDateTime::now().checked_sub(age.abs()));
    time.map(|time| time.timestamp()).map_err(|_| "write a length of time, such as 90m, 26h or 400d")
}

pub fn history(query: &HistoryQuery) -> Exit {
    let location = &query.history.location;
    let result = require_history(location).and_then(|()| match query.prune {
        Some(before) => {
            let removed = history::prune(location, query.job.as_deref(), before)?;
            tracing::info!("Removed {} from the history.", counted(removed, "run"));
            Ok(Exit::Finished)
        }
        None => list(query, location),
    });
    result.unwrap_or_else(fail)
}

pub fn require_history(location: &Location) -> Result {
    match location.path() {
        Some(_) => Ok(()),
        None if *location == Location::Off => Err(RunError::new("the history is off; name its file with --history")),
        None => Err(RunError::new("this stagerun was built without the `history` feature")),
    }
}

fn list(query: &HistoryQuery, location: &Location) -> Result<Exit> {
    let filter = Filter { job: query.job.clone(), since: query.since, limit: None };
    let limit = query.limit.unwrap_or(if query.json { usize::MAX } else { TABLE_LIMIT });
    let mut runs = history::runs(location, &Filter { limit: Some(limit.saturating_add(1)), ..filter.clone() })?;
    let has_more = runs.len() > limit;
    runs.truncate(limit);
    let exit = if query.json {
        print_json(&JsonRuns { runs })
    } else if runs.is_empty() && !has_more {
        print(format!("{} has no such runs.\n", location.path().unwrap_or(Path::new("")).display()).as_bytes())
    } else {
        let ending = if has_more { "There are earlier runs; raise --limit to see them.\n" } else { "" };
        print((table(&runs).join("\n") + "\n" + ending).as_bytes())
    };
    match query.since {
        Some(since) if !has_delivered(location, &filter)? => {
            Err(RunError::new(format!("no run has delivered a row since {}", local_time(since))))
        }
        _ => Ok(exit),
    }
}

#[derive(serde::Serialize)]
struct JsonRuns {
    runs: Vec<Run>,
}

pub fn print_json(value: &impl serde::Serialize) -> Exit {
    print((serde_json::to_string_pretty(value).unwrap_or_default() + "\n").as_bytes())
}

fn has_delivered(location: &Location, filter: &Filter) -> Result<bool> {
    let mut has_delivered = false;
    history::for_each_run(location, filter, |run| {
        // A run that was killed after its commit, or that could not write the history, is known only from its retry.
        has_delivered = run.rows_delivered > 0 || run.retry_of.is_some_and(|time| Some(time) >= filter.since);
        if has_delivered { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(has_delivered)
}

fn table(runs: &[Run]) -> Vec<String> {
    let titles = ["Started", "Command", "Job", "User", "Delivered", "Rejected", "Dropped", "Outcome", "Input"];
    let row = |run: &Run| {
        let job = Path::new(&run.job);
        [
            local_time(run.started),
            format!("{:?}", run.command).to_lowercase(),
            job.strip_prefix(&run.directory).unwrap_or(job).display().to_string(),
            run.user.clone(),
            unless_zero(run.balance.delivered),
            unless_zero(run.balance.rejected),
            unless_zero(run.balance.dropped),
            match run.status {
                Status::Finished if run.rows_delivered == 0 && !run.passed_over.is_empty() => "passed over",
                Status::Finished if run.error.is_some() => "finished later",
                Status::Finished => "finished",
                Status::Failed => "failed",
                Status::TooManyRejects => "too many rejects",
            }
            .to_owned(),
            inputs_and_error(run),
        ]
        .map(|cell| printable(&cell))
    };
    aligned(&Vec::from_iter([titles.map(str::to_owned)].into_iter().chain(runs.iter().map(row))), 4..7)
}

/// Names the inputs that the run was about, and says how it failed. References and files that were passed over count
/// only if there are no others.
fn inputs_and_error(run: &Run) -> String {
    let is_reference = |source: &str| {
        let source = run.sources.get(source);
        source.is_some_and(|source| source.balance.is_some_and(|balance| balance.consumed == source.records))
    };
    let read = run.inputs.iter().filter(|input| !run.has_passed_over(input));
    let mut paths = Vec::from_iter(read.clone().filter(|input| !is_reference(&input.source)).map(|input| &input.path));
    if paths.is_empty() {
        paths.extend(read.map(|input| &input.path));
    }
    if paths.is_empty() {
        paths.extend(&run.passed_over);
    }
    let parts = [
        paths.first().map(|path| path.to_string()),
        (paths.len() > 1).then(|| format!("and {} more", grouped(paths.len() as u64 - 1))),
        run.error.as_ref().map(|error| format!("({error})")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}
