//! Searches the inputs that the history names, and asks it what each run did with a record.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use super::EventKind;
use super::findings::{FileVersion, Findings, RecordKey, Story};
use super::search::{self, FramedFile, Match};
use super::servers::Servers;
use crate::batch::{FileStamp, RunStamp};
use crate::diagnostic::{Result, RunError};
use crate::history::database::Database;
use crate::history::run::{Command, Input, Run};
use crate::history::{Filter, local_time};
use crate::interrupt;
use crate::io::layers::{PgpName, stored_path};
use crate::io::pattern::Match as PathMatch;
use crate::io::remote::is_remote;
use crate::io::{Digest, REASONS_SUFFIX};
use crate::job::{self, Request};
use crate::operator::{Fate, InputFile};
use crate::runtime::{Status, fates_in};
use crate::workers::Workers;

/// A reference may have been read by any number of runs. Only so many of the latest are asked about it.
const MAX_RUNS_OF_FILE: usize = 400;

/// The files that runs have read and written.
#[derive(Default)]
pub struct RecordedFiles {
    /// The latest is first.
    inputs: Vec<RecordedInput>,
    positions: AHashMap<FileVersion, usize>,
    pub reject_files: BTreeMap<PathBuf, Encodings>,
    /// The jobs, with their parameters, whose secret keys may be needed to open the files.
    decrypting_jobs: BTreeSet<(String, BTreeMap<String, String>)>,
}

/// The [plain encodings](Input::plain_encoding) that a file may have.
pub type Encodings = BTreeSet<Option<String>>;

struct RecordedInput {
    version: FileVersion,
    path: PathBuf,
    /// The file as the latest run saw it, or the latest with fates.
    input: Input,
    read_by: i64,
    /// Whether a run has passed it over unread. Each night's run of a folder may do so, and only the latest is kept.
    is_passed_over: bool,
    /// The runs that read it, latest first, each by its number and with the file's position among its inputs.
    runs: Vec<(i64, RunStamp, usize)>,
}

impl RecordedFiles {
    pub fn list(database: &Database) -> Result<RecordedFiles> {
        let mut files = RecordedFiles::default();
        database.for_each_run(&Filter::default(), |run| {
            files.add(&run);
            ControlFlow::Continue(())
        })?;
        // Binding a job unlocks its keys. If that fails, its files are listed as not searched.
        for (job, remembered) in std::mem::take(&mut files.decrypting_jobs) {
            job::bind_sources(&Request { job: Some(job.into()), remembered, ..Request::default() });
        }
        Ok(files)
    }

    fn add(&mut self, run: &Run) {
        let is_replay = run.command == Command::Replay;
        let mut paths = run.inputs.iter().map(|input| &input.path).chain(run.outputs.iter().map(|output| &output.path));
        let is_message = |path: &Path| PgpName::of(path).or_else(|| PgpName::of(stored_path(path))).is_some();
        if paths.any(|path| is_message(path.as_ref())) {
            self.decrypting_jobs.insert((run.job.clone(), run.params.clone()));
        }
        let encodings: Encodings = run.inputs.iter().map(|input| input.plain_encoding().map(str::to_owned)).collect();
        let written = run.outputs.iter().filter(|output| output.holds_rejects).map(|output| &output.path);
        // A replay's inputs are reject files, and references that its run had read.
        let replayed = run.inputs.iter().filter(|_| is_replay).map(|input| &input.path);
        for path in written.chain(replayed).filter(|path| !path.ends_with(REASONS_SUFFIX)) {
            self.reject_files.entry(run.locate(path)).or_default().extend(encodings.iter().cloned());
        }
        for input in run.inputs.iter().filter(|_| !is_replay) {
            let version = FileVersion::new(&input.path, input.stamp, &run.id);
            let position = *self.positions.entry(version.clone()).or_insert(self.inputs.len());
            if position == self.inputs.len() {
                self.inputs.push(RecordedInput {
                    version,
                    path: if input.is_query { input.path.clone().into() } else { run.locate(&input.path) },
                    input: input.clone(),
                    read_by: run.number,
                    is_passed_over: false,
                    runs: Vec::new(),
                });
            }
            let recorded = &mut self.inputs[position];
            if input.last_line > 0 && recorded.input.last_line == 0 {
                recorded.input = input.clone();
                recorded.read_by = run.number;
            }
            let is_repeat = run.has_passed_over(input) && std::mem::replace(&mut recorded.is_passed_over, true);
            if !is_repeat && recorded.runs.len() < MAX_RUNS_OF_FILE {
                recorded.runs.push((run.number, run.stamp(), input.index));
            }
        }
    }

    /// The version of the file at `path` that a run read, and that run, if the history has it.
    pub fn read_by(&self, path: &str, night: &str) -> Option<(FileVersion, RunStamp)> {
        self.inputs.iter().filter(|recorded| recorded.input.path == path).find_map(|recorded| {
            let (_, run, _) = recorded.runs.iter().find(|(_, run, _)| run.id == night)?;
            Some((recorded.version.clone(), run.clone()))
        })
    }

    pub fn search_inputs(&self, database: &Database, text: &str, findings: &mut Findings) -> Result {
        let mut digests = AHashMap::new();
        let mut unchanged = Vec::new();
        let mut servers = Servers::default();
        for recorded in &self.inputs {
            let stamp = if recorded.input.is_query {
                Ok(None)
            } else if is_remote(&recorded.path) {
                servers.stamp(&recorded.path, &database.run(recorded.read_by)?)
            } else {
                Ok(FileStamp::of(&recorded.path))
            };
            match stamp.map_or_else(Some, |stamp| recorded.obstacle(stamp, &mut digests)) {
                Some(why) => findings.not_searched(&recorded.path, why),
                None => unchanged.push(recorded),
            }
        }
        let workers = Workers::new(std::thread::available_parallelism().map_or(1, usize::from));
        for group in unchanged.chunks(2 * workers.count()) {
            let runs: Vec<Run> = group.iter().map(|recorded| database.run(recorded.read_by)).collect::<Result<_>>()?;
            let limit = findings.room.saturating_add(1);
            let search = |(recorded, run): (&&RecordedInput, &Run)| recorded.search(run, text, limit);
            let results = workers.map(group.iter().zip(&runs).collect(), search);
            interrupt::check()?;
            for (recorded, result) in group.iter().zip(results) {
                match result {
                    Ok((matches, is_same_job)) => recorded.add_matches(matches, is_same_job, findings),
                    Err(error) => findings.not_searched(&recorded.path, error.to_string()),
                }
            }
            if findings.is_cut_short {
                break;
            }
        }
        Ok(())
    }

    /// Adds what each run did with the records that have been found since the last call.
    pub fn add_fates(&self, database: &Database, findings: &mut Findings) -> Result {
        for (version, stories) in &mut findings.files {
            let Some(&position) = self.positions.get(version) else { continue };
            let mut new: Vec<(u64, &mut Story)> = Vec::new();
            for (key, story) in stories {
                if let (RecordKey::Line(line), false) = (key, std::mem::replace(&mut story.has_fates, true)) {
                    new.push((*line, story));
                }
            }
            if new.is_empty() {
                continue;
            }
            let recorded = &self.inputs[position];
            let framing_job = database.run(recorded.read_by)?.job_hash;
            for &(number, _, index) in &recorded.runs {
                let run = database.run(number)?;
                let Some(input) = run.inputs.iter().find(|input| input.index == index) else { continue };
                for (line, story) in &mut new {
                    let fates = fates_in(&database.fates(&run, index, *line)?, *line);
                    let fates = fates.ok_or_else(|| RunError::new("the history is damaged"))?;
                    let is_counted = story.is_counted && run.job_hash == framing_job && *line <= input.last_line;
                    add_events(&run, input, &fates, is_counted, story);
                }
            }
        }
        Ok(())
    }
}

impl RecordedInput {
    /// Says why the file cannot be searched, if it cannot. `digests` holds those of the files that have been hashed.
    fn obstacle(&self, stamp: Option<FileStamp>, digests: &mut AHashMap<PathBuf, Option<Digest>>) -> Option<String> {
        let mut has_same_content = || {
            let digest = digests.entry(self.path.clone()).or_insert_with(|| Digest::of_file(&self.path).ok());
            digest.is_some() && *digest == self.input.digest
        };
        let state = match (self.input.stamp, stamp) {
            (None, _) if self.input.is_query => "was a query of",
            (None, _) => "was a pipe for",
            (_, None) => "has gone since",
            (Some(then), Some(now))
                if then.bytes == now.bytes && (then.modified == now.modified || has_same_content()) =>
            {
                return None;
            }
            _ => "has changed since",
        };
        Some(format!("it {state} the run of {}", local_time(self.runs.first()?.1.timestamp())))
    }

    /// Returns up to `limit` matches, and whether the very job of `run` has framed them.
    fn search(&self, run: &Run, text: &str, limit: usize) -> Result<(Vec<Match>, bool)> {
        let Some(needle) = search::needle(text, self.input.plain_encoding()) else { return Ok((Vec::new(), true)) };
        let Some(end) = search::end_of_matches(&self.path, &needle)? else { return Ok((Vec::new(), true)) };
        let job = Request { job: Some(run.job.clone().into()), remembered: run.params.clone(), ..Request::default() };
        let lines = search::job_of_lines(&self.input.source, Some(&self.input.encoding), &self.input.delimiter);
        for request in [job, lines] {
            let at = PathMatch { path: self.path.clone(), captures: self.input.captures.clone() };
            let file = InputFile::new(at, self.input.stamp);
            let Some(file) = FramedFile::bind(request, &self.input.source, file) else { continue };
            let is_same_job = file.job_hash == run.job_hash;
            let mut matches = Vec::new();
            let mut last_line = 0;
            let result = file.for_each_chunk(|chunk| {
                let may_match = search::may_match(&chunk.records, &needle);
                if may_match && matches.len() < limit {
                    matches.extend(search::matches(&chunk.records, text).take(limit - matches.len()));
                }
                last_line = search::last_line(&chunk.records).unwrap_or(last_line);
                let has_all = matches.len() == limit || (chunk.offset >= end && !may_match);
                if has_all && is_same_job { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            // Another job may number the records otherwise, which would give each the fate of another.
            if is_same_job || (result.is_ok() && [0, last_line].contains(&self.input.last_line)) {
                return result.map(|()| (matches, is_same_job));
            }
        }
        Err(RunError::new(format!("it may hold the text, but {} no longer reads it as the run did", run.job)))
    }

    fn add_matches(&self, matches: Vec<Match>, is_same_job: bool, findings: &mut Findings) {
        for found in matches {
            if let Some(story) = findings.add(&self.version, RecordKey::Line(found.line), &found.text, found.headers) {
                story.has_first_text = true;
                story.is_counted = is_same_job && !found.is_skipped;
            }
        }
    }
}

/// Tells what one run did with a record. `is_counted` says that the record is certainly in that run's balance.
fn add_events(run: &Run, input: &Input, fates: &[(usize, Fate)], is_counted: bool, story: &mut Story) {
    let night = run.stamp();
    let add = |story: &mut Story, kind, description| story.add(&night, Some(night.timestamp()), kind, description);
    let stages = fates.iter().filter_map(|&(position, fate)| Some((run.stages.get(position)?, fate)));
    let is_rejected = fates.iter().any(|&(_, fate)| fate == Fate::Rejected);
    for (stage, _) in stages.clone().filter(|&(_, fate)| fate == Fate::Rejected) {
        story.rejection(&night).stages.push(stage.name.clone());
    }
    match run.status {
        Status::Failed => return add(story, EventKind::Failed, "A run of its file failed.".to_owned()),
        Status::TooManyRejects => {
            return add(story, EventKind::Failed, "Its run had too many rejects, and delivered nothing.".to_owned());
        }
        Status::Finished if fates.is_empty() && is_counted => {
            return add(story, EventKind::Framing, "Read as framing, with no row of its own.".to_owned());
        }
        Status::Finished if run.has_passed_over(input) => {
            return add(
                story,
                EventKind::PassedOver,
                "A later run passed its file over, and did nothing with it.".to_owned(),
            );
        }
        Status::Finished => {}
    }
    for (stage, fate) in stages {
        let name = &stage.name;
        let (kind, description) = match (fate, &stage.destination) {
            (Fate::Delivered, Some(destination)) => (EventKind::Delivered, format!("Delivered to {destination}.")),
            (Fate::Delivered, None) => (EventKind::Delivered, format!("Delivered by `{name}`.")),
            (Fate::Consumed, _) => (EventKind::Consumed, format!("Used by `{name}` for a total or a lookup.")),
            // The rows of a rejected unit are stopped in front of each output.
            (Fate::Dropped, Some(_)) if is_rejected => continue,
            (Fate::Dropped, Some(destination)) => {
                (EventKind::PassedOver, format!("Passed over, since its file had been delivered to {destination}."))
            }
            (Fate::Dropped, None) if stage.unchanged == Some(stage.rows.dropped) => {
                (EventKind::Dropped, format!("Found unchanged by `{name}`."))
            }
            (Fate::Dropped, None) if stage.unchanged.is_some() => {
                (EventKind::Dropped, format!("Found unchanged by `{name}`, or else left out with a warning."))
            }
            (Fate::Dropped, None) => (EventKind::Dropped, format!("Dropped by `{name}`.")),
            (Fate::Rejected | Fate::Framing, _) => continue,
        };
        add(story, kind, description);
    }
}
