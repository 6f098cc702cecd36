//! Finds the reject files to replay, and groups them into runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ahash::{AHashMap, AHashSet};

use super::round::{Pending, Round};
use crate::batch::FileStamp;
use crate::diagnostic::{Diagnostics, IoContext, Result, RunError};
use crate::interrupt;
use crate::io::compression::is_empty_file;
use crate::io::{ARCHIVE_FOLDER, ArchivedName, Publisher, identity};
use crate::job::{self, PlanError, Request, Survey, hazards};
use crate::rejects::{OpenRejects, RejectState, reject_files};

/// A run keeps some kilobytes for each of its files, so any more than this many are left to further runs.
const MAX_FILES_IN_ROUND: usize = 5_000;

/// Which reject files are taken if none is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nights {
    /// Those that stand at the job's paths. A later file may have brought the records of an archived one again.
    Latest,
    /// The archived ones too, and those whose records have all been discarded.
    All,
}

pub struct Found {
    pub rounds: Vec<Round>,
    /// The archived files that have open records, and are in none of the rounds.
    pub waiting: Vec<OpenRejects>,
}

/// Finds the job's reject files, or takes those that are `named`.
pub fn find(
    request: &Request,
    named: &[PathBuf],
    nights: Nights,
    diagnostics: &mut Diagnostics,
) -> Result<Found, PlanError> {
    let survey = job::survey(request, diagnostics).ok_or(PlanError::Invalid)?;
    let finder = Finder { request, survey, nights, rounds: Vec::new(), by_params: BTreeMap::new() };
    finder.find(named).map_err(PlanError::Failed)
}

struct Finder<'a> {
    request: &'a Request,
    survey: Survey,
    nights: Nights,
    rounds: Vec<Round>,
    by_params: BTreeMap<BTreeMap<String, String>, RoundsOfParams>,
}

/// The rounds that have the same parameters. A run could not tell two reject files of one source file apart, so the
/// second of them goes to the second round.
#[derive(Default)]
struct RoundsOfParams {
    /// The round that takes the first reject file of each source file, that for the second, and so on.
    rounds: AHashMap<usize, usize>,
    /// How many reject files each source file has had so far.
    counts: AHashMap<String, usize>,
}

impl Finder<'_> {
    fn find(mut self, named: &[PathBuf]) -> Result<Found> {
        self.recover(named)?;
        let targets = self.survey.catalog.targets.clone();
        if named.is_empty() && !targets.iter().any(|target| target.with_reasons) {
            return Err(RunError::new("the job writes no reject file; give it a rebuild stage with `rejects_of`"));
        }
        let paths = if named.is_empty() { reject_files(&targets, false)? } else { named.to_vec() };
        let mut seen = AHashSet::new();
        for path in paths.into_iter().filter(|path| named.is_empty() || seen.insert(identity(path))) {
            self.add(path)?;
        }
        let mut waiting = Vec::new();
        for path in reject_files(&targets, true)? {
            interrupt::check()?;
            if self.nights == Nights::All && named.is_empty() {
                if RejectState::read(&path).is_ok_and(|state| self.is_late_night(&path, &state)) {
                    self.add(path)?;
                }
            } else if named.is_empty() || !seen.contains(&identity(&path)) {
                let open = OpenRejects::of(path, true, &self.survey.provenance);
                waiting.extend(open.filter(|open| self.is_replayable(&open.source)));
            }
        }
        waiting.sort_by_key(|open| open.night.time);
        Ok(Found { rounds: self.rounds, waiting })
    }

    /// Finishes or undoes the killed runs that wrote any of the files.
    fn recover(&self, named: &[PathBuf]) -> Result {
        let mut folders: AHashSet<(PathBuf, usize)> = AHashSet::new();
        for target in &self.survey.catalog.targets {
            let template = &target.template;
            if target.with_reasons && !template.is_standard_output() {
                folders.insert((template.folder().to_owned(), template.depth()));
                folders.insert((template.folder().join(ARCHIVE_FOLDER), 0));
            }
        }
        folders.extend(named.iter().filter_map(|path| Some((Path::new(".").join(path).parent()?.to_owned(), 0))));
        let participants = self.survey.catalog.participants();
        folders.iter().try_for_each(|(folder, depth)| Publisher::recover(folder, *depth, &participants))
    }

    /// The rejects of a source that only serves as a reference, or as the `before` of a change capture, are not replayed.
    fn is_replayable(&self, source: &str) -> bool {
        !self.survey.is_complete || hazards::is_replayable(&self.survey.stages, source)
    }

    fn is_late_night(&self, archived: &Path, state: &RejectState) -> bool {
        self.is_of_this_job(state) && state.can_be_replayed_late(archived) && self.is_replayable(&state.source)
    }

    fn is_of_this_job(&self, state: &RejectState) -> bool {
        state.is_of_job(&self.survey.provenance)
            && self.survey.catalog.sources.iter().any(|source| source.name == state.source)
    }

    fn add(&mut self, path: PathBuf) -> Result {
        interrupt::check()?;
        let stamp = FileStamp::of(&path);
        let is_empty = is_empty_file(&path).cannot("read", &path)?;
        if is_empty && !RejectState::path_for(&path).exists() {
            return Ok(());
        }
        let state = RejectState::read(&path)?;
        // A file that an editor has emptied is replayed, so that the audit log says what became of its records.
        if is_empty && state.open == 0 && (self.nights == Nights::Latest || state.discarded == 0) {
            return Ok(());
        }
        if !self.is_of_this_job(&state) {
            return Err(RunError::new(format!(
                "{} was written by another job, {}, from its stage `{}`; replay it with that job",
                path.display(),
                state.made_by.job.display(),
                state.source
            )));
        }
        if !self.is_replayable(&state.source) {
            let path = path.display();
            let source = &state.source;
            if hazards::is_delivered(&self.survey.stages, source) {
                tracing::warn!(
                    "{path} holds rejects of the earlier snapshot `{source}`, and is not replayed; \
                     the next run compares that anew"
                );
            } else {
                tracing::warn!("{path} holds rejects of a reference, and is not replayed; mend `{source}` itself");
            }
            return Ok(());
        }
        let of_params = self.by_params.entry(state.made_by.params.clone()).or_default();
        let count = of_params.counts.entry(state.file.path.clone()).or_default();
        let has_room = |&round: &usize| self.rounds[round].pending.len() < MAX_FILES_IN_ROUND;
        let round = of_params.rounds.get(count).copied().filter(has_room).unwrap_or_else(|| {
            self.rounds.push(Round::new(self.request, &self.survey, state.clone()));
            self.rounds.len() - 1
        });
        of_params.rounds.insert(*count, round);
        let pending = Pending { is_archived: ArchivedName::parse(&path).is_some(), path, stamp };
        self.rounds[round].add(pending, &state);
        *count += 1;
        Ok(())
    }
}
