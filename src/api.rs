//! The library's whole surface: run a job, and read its report.

use std::fmt;
use std::path::PathBuf;

use crate::diagnostic::Diagnostics;
use crate::history::{self, Command, Location};
use crate::job::{self, PlanError, Request};
use crate::runtime::{self, Options, Status, Unobserved};

/// A job file, and the settings to run it with.
///
/// It runs as `stagerun run` does, but prints nothing, handles no signals and notifies nobody. Warnings are events of
/// the `tracing` crate.
#[derive(Debug, Clone)]
#[must_use]
pub struct Job {
    request: Request,
    options: Options,
    history: Location,
}

impl Job {
    /// Names a job file. The file is not read until [`Job::run`] is called.
    pub fn new(path: impl Into<PathBuf>) -> Job {
        Job {
            request: Request { job: Some(path.into()), ..Request::default() },
            options: Options::default(),
            history: Location::from_environment(),
        }
    }

    /// Adds a parameter file, as `--params` does.
    pub fn params(mut self, path: impl Into<PathBuf>) -> Job {
        self.request.parameter_files.push(path.into());
        self
    }

    /// Sets a parameter, overriding any parameter file, as `-p` does.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Job {
        self.request.assignments.push((name.into(), value.into()));
        self
    }

    /// Delivers the inputs even to append targets that have had them, as `--again` does.
    pub fn again(mut self) -> Job {
        self.request.again = true;
        self
    }

    /// Sets how many bytes the stages may hold before they spill to disk, as `--memory` does.
    pub fn memory(mut self, bytes: usize) -> Job {
        self.options.memory = bytes.max(Options::MIN_MEMORY);
        self
    }

    /// Says where the run is recorded, as `--history` does. With `None` it is recorded nowhere.
    pub fn history(mut self, path: Option<PathBuf>) -> Job {
        self.history = path.map_or(Location::Off, Location::File);
        self
    }

    /// Runs the job to its end, and publishes its outputs. Rejects within the job's limit are not an error.
    pub fn run(&self) -> Result<Report, Error> {
        let mut diagnostics = Diagnostics::default();
        let history = self.history.path().map(PathBuf::from);
        let request = Request { history, may_recover: !self.request.is_dry_run, ..self.request.clone() };
        let prepared = job::prepare(&request, &mut diagnostics);
        for warning in diagnostics.iter().filter(|diagnostic| diagnostic.is_warning()) {
            tracing::warn!("{warning}");
        }
        let unstarted = |error: String| runtime::Report::unstarted(request.job.as_deref(), error);
        let mut report = Report(Box::new(match prepared {
            Ok(plan) => runtime::run(plan, &self.options, &mut Unobserved),
            Err(PlanError::Failed(error)) => unstarted(error.to_string()),
            Err(PlanError::Invalid) => {
                history::record(&self.history, Command::Run, &unstarted(diagnostics.summary()));
                return Err(Error::Faulty(diagnostics.summary()));
            }
            Err(PlanError::ReportClashes) => return Err(Error::Faulty(diagnostics.summary())),
        }));
        history::record(&self.history, Command::Run, &report.0);
        report.0.remove_marker();
        match report.0.status {
            Status::Finished => Ok(report),
            Status::Failed => Err(Error::Failed(report)),
            Status::TooManyRejects => Err(Error::TooManyRejects(report)),
        }
    }
}

/// What a run did.
#[derive(Debug)]
pub struct Report(Box<runtime::Report>);

impl Report {
    /// The number of records read from all sources, including headers and trailers.
    pub fn records(&self) -> u64 {
        self.0.totals().0
    }

    /// The number of records that were rejected with a reason of their own.
    pub fn rejected(&self) -> u64 {
        self.0.totals().1
    }

    /// The path of each file that was published, and its number of rows.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.outputs.iter().map(|output| (output.path.as_str(), output.rows))
    }

    /// The path of each input that an append target had had already, and the name of that target.
    pub fn passed_over(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.passed_over.iter().map(|input| (input.path.as_str(), input.target.as_str()))
    }

    /// The whole report as JSON, as `--report` writes it.
    pub fn json(&self) -> String {
        self.0.json()
    }
}

/// Why a run did not finish.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The job or its parameters are wrong, and nothing ran. The text has one line for each error.
    Faulty(String),
    /// The run failed, and nothing was published.
    Failed(Report),
    /// The rejects exceeded the job's limit, and only the reject files were published.
    TooManyRejects(Report),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Error::Faulty(message) => message,
            Error::Failed(report) | Error::TooManyRejects(report) => report.0.error.as_deref().unwrap_or_default(),
        })
    }
}

impl std::error::Error for Error {}
