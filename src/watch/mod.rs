//! Runs a job once for each new file that its source's path matches.
//!
//! The watcher polls, so it works on file systems that give no events. A file's receipt is one of the outputs of the
//! run that processes the file, and is published with them or not at all. That is why each file is processed exactly
//! once.

mod ledger;
mod outputs;
mod state_dir;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};

use self::ledger::{Ledger, NewFile};
use self::state_dir::Targets;
use crate::batch::FileStamp;
use crate::diagnostic::{ConfigError, Result, RunError, counted, listed};
use crate::io::layers::all_members;
use crate::io::pattern::Match;
use crate::io::raw;
use crate::job::{DataRecords, Plan, Survey};
use crate::operator::{InputFile, SourceSpec, Substitute};

/// A file that failed is tried again after this long, because the cause may pass, as a full disk does.
const RETRY_AFTER: Duration = Duration::from_secs(600);
/// How long to leave a server alone that could not be listed.
const SERVER_PAUSE: Duration = Duration::from_secs(60);
/// How often a sleeping watcher checks whether it must stop.
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct WatchSettings {
    /// How long a file must stay unchanged to count as complete.
    pub settle: Duration,
    /// How long to wait between two scans of the folder.
    pub interval: Duration,
    /// The folder for the receipts, if it is not the default one inside the watched folder.
    pub state_dir: Option<PathBuf>,
    /// Whether a file may replace an output that an earlier file wrote.
    pub overwrite: bool,
    /// Whether a resend, and a file that has grown, are processed as new files.
    pub again: bool,
}

/// Runs the job for a [`Watcher`], and tells the operator how each run went.
///
/// The watcher calls it from one thread, for one file at a time. For each file that is due and not yet processed, it
/// calls either `run` or `report_error`. It calls `is_interrupted` before each file and while it sleeps.
pub trait JobRunner {
    /// Plans the job with `input` in place of the watched source's files, passes the plan to `adjust`, and runs it.
    /// Returns whether the run finished, with or without rejects. `adjust` is not called if planning fails, and an error
    /// from it is the run's failure.
    fn run(&mut self, input: Substitute, adjust: impl FnOnce(&mut Plan) -> Result) -> bool;

    /// Reports why a file cannot be run at all. The watcher goes on with the other files.
    fn report_error(&mut self, error: RunError);

    /// Is called after each scan, once its files have been processed.
    fn end_scan(&mut self);

    /// Whether the watcher must stop. Once this is true, it must stay true.
    fn is_interrupted(&self) -> bool;
}

/// Returns the source to watch, if the job can be watched with these settings.
pub fn check<'a>(
    survey: &'a Survey,
    name: Option<&str>,
    settings: &WatchSettings,
) -> Result<&'a SourceSpec, ConfigError> {
    let sources = &survey.catalog.sources;
    let source = choose_source(sources, name)?;
    if let Some(watched) = sources.iter().position(|other| other.name == source.name).filter(|_| !settings.overwrite) {
        outputs::refuse_displacing(&survey.catalog.targets, &survey.stages, sources, watched)?;
    }
    Ok(source)
}

/// Chooses the source to watch: the one named, or else the only one, or else the only one whose path has wildcards.
fn choose_source<'a>(sources: &'a [SourceSpec], name: Option<&str>) -> Result<&'a SourceSpec, ConfigError> {
    let names: Vec<&str> = sources.iter().map(|source| source.name.as_str()).collect();
    let has_files = |source: &&SourceSpec| source.query.is_none();
    let file_sources = sources.iter().filter(has_files).count();
    let is_candidate = |source: &&SourceSpec| match name {
        Some(name) => source.name == name,
        None => sources.len() == 1 || (has_files(source) && (file_sources == 1 || !source.pattern.is_literal())),
    };
    let candidates: Vec<&SourceSpec> = sources.iter().filter(is_candidate).collect();
    match (&candidates[..], name) {
        ([source], _) if source.pattern.is_standard_input() => {
            Err(ConfigError::new("standard input cannot be watched"))
        }
        ([source], _) if !has_files(source) => Err(ConfigError::new("a query cannot be watched")),
        ([source], _) => Ok(source),
        (_, Some(name)) => Err(ConfigError::unknown("source", name, names)),
        (_, None) => Err(ConfigError::new("it is not clear which source to watch")
            .help(format!("give --source one of {}", listed(&names)))),
    }
}

/// An archive has one receipt for all its members, so a member that no stage reads now will never be read.
fn warn_of_unread_members(plan: &Plan, archive: &Match) -> Result {
    let read: AHashSet<&PathBuf> = plan.files.iter().map(|file| &file.path).collect();
    let members = all_members(archive)?.into_iter().filter(|member| !read.contains(&member.path));
    let unread: Vec<String> = members.map(|member| member.path.display().to_string()).collect();
    if let Some(first) = unread.first() {
        tracing::warn!(
            "no stage reads {} of the archive, such as {first}, and the watch will not come back to it",
            counted(unread.len() as u64, "member")
        );
    }
    Ok(())
}

/// A file as the last scan found it.
struct TrackedFile {
    stamp: FileStamp,
    /// When to process the file if it stays unchanged. This is `None` once it has been processed.
    due: Option<Instant>,
}

pub struct Watcher<'a, R> {
    settings: WatchSettings,
    source: &'a SourceSpec,
    runner: &'a mut R,
    ledger: Ledger,
    files: AHashMap<PathBuf, TrackedFile>,
    has_run: bool,
}

impl<'a, R: JobRunner> Watcher<'a, R> {
    /// Locks the job's receipts, and finishes or undoes a run that was killed.
    pub fn open(settings: WatchSettings, survey: &Survey, source: &'a SourceSpec, runner: &'a mut R) -> Result<Self> {
        let ledger = Ledger::open(settings.state_dir.as_deref(), survey, &source.pattern)?;
        Ok(Watcher { settings, source, runner, ledger, files: AHashMap::new(), has_run: false })
    }

    /// Processes the files that are there and have settled, and returns.
    pub fn run_once(mut self) -> Result {
        self.scan()?;
        if self.files.values().any(|file| file.due.is_some()) {
            self.sleep(self.settings.settle);
        }
        let ready = self.scan()?;
        for (path, file) in &self.files {
            if file.due.is_some_and(|due| due > Instant::now()) {
                tracing::info!("{} is still growing, and is left for the next run", path.display());
            }
        }
        for found in &ready {
            self.process(found)?;
        }
        self.runner.end_scan();
        if !self.has_run {
            tracing::info!("Nothing new among {}.", counted(self.files.len() as u64, "file"));
        }
        Ok(())
    }

    pub fn run_until_interrupted(mut self) -> Result {
        tracing::info!("Watching {}", self.source.pattern.text);
        while !self.runner.is_interrupted() {
            let ready = match self.scan() {
                Err(error) if self.source.pattern.is_remote() => {
                    self.wait_for_server(error);
                    continue;
                }
                ready => ready?,
            };
            for found in &ready {
                self.process(found)?;
            }
            self.runner.end_scan();
            self.sleep(self.settings.interval);
        }
        Ok(())
    }

    /// A server may be down for a while, and a watch must outlast that.
    fn wait_for_server(&self, error: RunError) {
        if !self.runner.is_interrupted() {
            let pause = self.settings.interval.max(SERVER_PAUSE);
            tracing::error!("{error}; trying again in {}", counted(pause.as_secs(), "second"));
            self.sleep(pause);
        }
    }

    /// Lists the folder, and returns the files that are due, in path order.
    fn scan(&mut self) -> Result<Vec<Match>> {
        let matches = self.source.pattern.stored_files()?;
        let mut previous = std::mem::take(&mut self.files);
        let mut ready = Vec::new();
        for (found, stamp) in matches {
            let Some(stamp) = stamp else { continue };
            let file = match previous.remove(&found.path).filter(|file| file.stamp == stamp) {
                Some(unchanged) => unchanged,
                None if self.ledger.has_stamp(&found.path, stamp) => TrackedFile { stamp, due: None },
                None => TrackedFile { stamp, due: Some(Instant::now() + self.settings.settle) },
            };
            if file.due.is_some_and(|due| due <= Instant::now()) {
                ready.push(found.clone());
            }
            self.files.insert(found.path, file);
        }
        Ok(ready)
    }

    /// Runs the job for a file that is due, unless the file has changed since the scan or its content is not new.
    fn process(&mut self, found: &Match) -> Result {
        let Some(stamp) = self.files.get(&found.path).map(|file| file.stamp) else { return Ok(()) };
        // If the server cannot be asked, reading the file says why.
        if self.runner.is_interrupted() || raw::stamp(&found.path).is_ok_and(|now| now != Some(stamp)) {
            return Ok(());
        }
        let is_processed = match self.ledger.compare(found, stamp, self.source, self.settings.again) {
            Ok(None) => true,
            Ok(Some(file)) => self.run_job(found, stamp, file),
            Err(error) => {
                self.runner.report_error(error);
                false
            }
        };
        let due = if is_processed { None } else { Some(Instant::now() + RETRY_AFTER) };
        self.files.insert(found.path.clone(), TrackedFile { stamp, due });
        if !is_processed {
            tracing::error!("{} is not processed", found.path.display());
            // The run may have failed after it committed, and then its receipt must still be published.
            self.ledger.recover()?;
        }
        Ok(())
    }

    /// Returns whether the run finished.
    fn run_job(&mut self, found: &Match, stamp: FileStamp, file: NewFile) -> bool {
        tracing::info!("Processing {}", found.path.display());
        let input =
            Substitute { source: self.source.name.clone(), files: vec![InputFile::new(found.clone(), Some(stamp))] };
        self.runner.run(input, |plan| {
            if !self.has_run {
                outputs::warn_of_shared_rejects(plan, &self.source.pattern);
            }
            self.has_run = true;
            let watched =
                plan.sources.iter().position(|source| source.name == self.source.name).ok_or(RunError::Aborted)?;
            let source = &plan.sources[watched];
            // The survey may have lacked stages, or the job may have been edited since.
            if !self.settings.overwrite {
                outputs::refuse_displacing(&plan.targets, &plan.stages, &plan.sources, watched)
                    .map_err(|error| RunError::new(error.to_string()))?;
            }
            warn_of_unread_members(plan, found)?;
            self.ledger.state_dir.check_targets(&Targets::new(
                &source.pattern.folder(),
                &plan.targets,
                &plan.stages,
            ))?;
            let data = DataRecords::of(&plan.stages, source);
            let mut has_data = false;
            for index in source.files.clone() {
                has_data = has_data || data.are_in(source, &plan.files, index)?;
            }
            plan.receipts.push(file.into_receipt(has_data)?);
            outputs::protect(plan, &self.source.pattern, self.settings.overwrite);
            Ok(())
        })
    }

    fn sleep(&self, duration: Duration) {
        let end = Instant::now() + duration;
        while !self.runner.is_interrupted() && Instant::now() < end {
            std::thread::sleep(end.saturating_duration_since(Instant::now()).min(INTERRUPT_CHECK_INTERVAL));
        }
    }
}
