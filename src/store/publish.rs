//! A run's output files: written beside their targets, and put in place together or not at all.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ahash::AHashSet;
use serde::Serialize;

use super::journal::{self, Journal, Step, staged_path};
use super::{Loaded, Participant, Participants};
use crate::diagnostic::{Failure, IoContext, Outcome};
use crate::format::pattern::Pattern;
use crate::format::{STANDARD_STREAM, compression};

pub const REASONS_SUFFIX: &str = ".reasons.csv";
pub const STATE_SUFFIX: &str = ".state.json";
pub const AUDIT_SUFFIX: &str = ".audit.jsonl";
pub const SUPERSEDED: &str = "-superseded";
pub const SIDE_SUFFIXES: [&str; 3] = [REASONS_SUFFIX, STATE_SUFFIX, AUDIT_SUFFIX];

/// Where a run's results go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Publishing {
    InPlace,
    /// To a new name beside each output, as a replay's do. Reject files are still replaced.
    Beside,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Data,
    /// Published with the data, to say that it was. It is no output that the operator hears of.
    Receipt,
    /// Published even when the run has too many rejects.
    Rejects,
    /// The same, and an older file that is still pending moves to `archive/`.
    ArchivedRejects,
    /// The same, where the older file came from the very input that has now been run again. Its name there says so.
    SupersededRejects,
    /// A table of rejected rows, which is published as reject files are, and is never replaced by a replay.
    RejectedRows,
    /// A reject file's state, which lacks its ending until the run is committed.
    State,
}

/// A file that a run put in place.
#[derive(Debug, Clone, Serialize)]
pub struct Published {
    pub path: String,
    pub rows: u64,
    /// Where the older file went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived: Option<String>,
    #[serde(skip)]
    pub is_data: bool,
}

#[derive(Debug)]
struct Entry {
    shown: PathBuf,
    target: PathBuf,
    role: Role,
    /// Set once its new content is complete. A target that gets none is removed.
    rows: Option<u64>,
}

#[derive(Debug, Default)]
struct State {
    journal: Option<Journal>,
    entries: Vec<Entry>,
    targets: AHashSet<PathBuf>,
    /// The same in lower case.
    folded: AHashSet<String>,
    new_folders: Vec<PathBuf>,
    closed: bool,
}

#[derive(Debug)]
pub struct Publisher {
    inputs: Inputs,
    pub publishing: Publishing,
    participants: Vec<Arc<dyn Participant>>,
    state: Mutex<State>,
}

/// The files that a run must not replace.
#[derive(Debug, Default)]
pub struct Inputs {
    /// By their identities.
    pub files: AHashSet<PathBuf>,
    /// And any that this matches, which are those of later runs.
    pub watched: Option<Pattern>,
}

impl Inputs {
    fn contains(&self, target: &Path) -> bool {
        let matches = |pattern: &Pattern| {
            target.strip_prefix(identity(&pattern.folder())).is_ok_and(|below| pattern.would_match(below))
        };
        self.files.contains(target) || self.watched.as_ref().is_some_and(matches)
    }
}

/// A claimed target.
#[derive(Debug, Clone, Copy)]
pub struct Claim(usize);

/// One absolute name for all the paths that lead to a file, which need not exist yet.
pub fn identity(path: &Path) -> PathBuf {
    let mut resolved = std::env::current_dir().unwrap_or_default();
    resolve(path, &mut resolved, &mut 40);
    resolved
}

fn resolve(path: &Path, resolved: &mut PathBuf, links_left: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            _ => resolved.push(component),
        }
        if *links_left > 0
            && let Ok(link) = fs::read_link(&resolved)
        {
            *links_left -= 1;
            resolved.pop();
            resolve(&link, resolved, links_left);
        }
    }
}

/// Whether `path` is standard output, a pipe or a device, which are written as they are and cannot be taken back.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new(STANDARD_STREAM)
        || ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|own| path.starts_with(own))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    std::ffi::OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

pub(super) fn is_same_file(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

impl Publisher {
    pub fn new(inputs: Inputs, publishing: Publishing, participants: Vec<Arc<dyn Participant>>) -> Publisher {
        Publisher { inputs, publishing, participants, state: Mutex::default() }
    }

    /// Whether an output takes the place of the file at its path.
    pub fn replaces(&self, role: Role) -> bool {
        match self.publishing {
            Publishing::InPlace => true,
            Publishing::Beside => !matches!(role, Role::Data | Role::RejectedRows),
            Publishing::Nothing => false,
        }
    }

    /// A stage that is still running after the run has ended gets no further.
    fn state(&self) -> Outcome<MutexGuard<'_, State>> {
        Some(self.state.lock().unwrap_or_else(PoisonError::into_inner))
            .filter(|state| !state.closed)
            .ok_or(Failure::Aborted)
    }

    /// Finishes or undoes killed runs that wrote in `folder`, or up to `depth` folders below it.
    pub fn recover(folder: &Path, depth: usize, participants: &Participants) -> Outcome {
        Journal::sweep(folder, participants)?;
        let Some(depth) = depth.checked_sub(1) else { return Ok(()) };
        let mut below = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|own| own.file_type().is_ok_and(|kind| !kind.is_file()));
        below.try_for_each(|own| Publisher::recover(&own.path(), depth, participants))
    }

    /// Makes `path` this run's, and makes its folders.
    pub fn claim(&self, path: &Path, role: Role) -> Outcome<Claim> {
        let path = &if self.replaces(role) { path.to_owned() } else { replay_path(path) };
        let (target, mut state) = (identity(path), self.state()?);
        let folded = target.to_string_lossy().to_lowercase();
        let refusal = match &target {
            target if self.inputs.contains(target) => Some("it is one of the job's inputs"),
            target if state.targets.contains(target) => Some("the job writes it twice"),
            target if state.folded.contains(&folded) && journal::is_claimed(target) => Some(
                "the job also writes that name in another letter case, which this file system takes for the same file",
            ),
            target if target.is_dir() => Some("it is a folder"),
            target if journal::is_reserved(target) => Some("stagerun keeps such names for itself"),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(Failure::new(format!("cannot write {}: {refusal}", path.display())));
        }
        let missing: Vec<&Path> = target.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        if let Some(innermost) = missing.first() {
            state.new_folders.extend(missing.iter().rev().map(|folder| folder.to_path_buf()));
            fs::create_dir_all(innermost).cannot("make the folder of", path)?;
        }
        Journal::claim(&mut state.journal, &target, path, &self.participants)?;
        if !self.replaces(role) && target.exists() {
            return Err(Failure::new(format!("another replay has just written {}; try again", path.display())));
        }
        state.targets.insert(target.clone());
        state.folded.insert(folded);
        state.entries.push(Entry { shown: path.to_owned(), target, role, rows: None });
        Ok(Claim(state.entries.len() - 1))
    }

    /// The file to write the new content to. It has the permissions of the one that it will replace.
    pub fn create(&self, claim: Claim) -> Outcome<File> {
        let state = self.state()?;
        let Entry { shown, target, .. } = &state.entries[claim.0];
        _ = fs::remove_file(staged_path(target));
        let file = File::create_new(staged_path(target)).cannot("write", shown)?;
        if let Ok(older) = fs::metadata(target) {
            file.set_permissions(older.permissions()).cannot("write", shown)?;
        }
        Ok(file)
    }

    /// Says that the new content is on disk.
    pub fn complete(&self, claim: Claim, rows: u64) -> Outcome {
        let entry = &mut self.state()?.entries[claim.0];
        entry.rows = Some(rows).filter(|&rows| rows > 0 || self.replaces(entry.role));
        Ok(())
    }

    /// Publishes the reject files and, `with_data`, all others and the databases. State files get their `ending`.
    pub fn commit(&self, with_data: bool, ending: &[u8]) -> Outcome<(Vec<Published>, Vec<Loaded>)> {
        let mut state = self.state()?;
        let (mut archiving, mut steps, mut published) = (Vec::new(), Vec::new(), Vec::new());
        let mut entries: Vec<&Entry> = state
            .entries
            .iter()
            .filter(|entry| with_data || !matches!(entry.role, Role::Data | Role::Receipt))
            .collect();
        entries.sort_by_key(|entry| (entry.role != Role::Data, &entry.shown));
        for entry in entries {
            let (target, archived) = (entry.target.clone(), entry.archive(&mut archiving)?);
            if entry.role == Role::State && entry.rows.is_some() {
                let file = File::options().append(true).open(staged_path(&target));
                file.and_then(|mut file| file.write_all(ending).and_then(|()| file.sync_all()))
                    .cannot("write", &entry.shown)?;
            }
            if !matches!(entry.role, Role::Receipt | Role::State) && (entry.rows.is_some() || archived.is_some()) {
                let (path, rows) = (entry.shown.display().to_string(), entry.rows.unwrap_or(0));
                published.push(Published { path, rows, archived, is_data: entry.role == Role::Data });
            }
            steps.push(if entry.rows.is_some() { Step::Replace { target } } else { Step::Remove { target } });
        }
        archiving.append(&mut steps);
        let loaded = if with_data && self.publishing != Publishing::Nothing && !self.participants.is_empty() {
            self.commit_databases(&mut state.journal, archiving)?
        } else {
            self.participants.iter().for_each(|participant| participant.roll_back());
            state.journal.iter_mut().try_for_each(|journal| journal.commit(archiving.clone()))?;
            Vec::new()
        };
        state.close().map(|()| (published, loaded))
    }

    /// The last database decides for the files, so that no reject file says that a row went out when it did not.
    fn commit_databases(&self, own: &mut Option<Journal>, steps: Vec<Step>) -> Outcome<Vec<Loaded>> {
        if let (Some(journal), Some(last)) = (own.as_mut(), self.participants.last()) {
            journal.prepare(steps, last.name(), last.prepare()?)?;
        }
        let loaded = self.participants.iter().map(|participant| participant.commit()).collect::<Outcome<Vec<_>>>();
        self.participants.iter().for_each(|participant| participant.roll_back());
        let Some(journal) = own else { return loaded.map(|loaded| loaded.concat()) };
        // A commit whose answer was lost may have happened all the same.
        match journal.settle(&self.participants, loaded.is_ok()) {
            Ok(true) => Ok(loaded.unwrap_or_default().concat()),
            Ok(false) => loaded.map(|loaded| loaded.concat()),
            Err(failure) => {
                *own = None;
                Err(Failure::new(format!(
                    "{}; the next run finishes or undoes this one",
                    loaded.err().unwrap_or(failure)
                )))
            }
        }
    }

    /// Leaves everything as it was before the run, unless it is committed.
    pub fn discard(&self) {
        self.participants.iter().for_each(|participant| participant.roll_back());
        if let Ok(mut state) = self.state()
            && let Err(failure) = state.close()
        {
            tracing::warn!("{failure}");
        }
    }
}

impl State {
    fn close(&mut self) -> Outcome {
        self.closed = true;
        self.journal.take().map_or(Ok(()), Journal::close)?;
        // Only those that stayed empty go.
        self.new_folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
        Ok(())
    }
}

impl Entry {
    /// Adds the steps that move an older file that is still pending, and gives where it goes.
    fn archive(&self, steps: &mut Vec<Step>) -> Outcome<Option<String>> {
        if !matches!(self.role, Role::ArchivedRejects | Role::SupersededRejects)
            || !self.is_pending().cannot("read", &self.shown)?
        {
            return Ok(None);
        }
        let to = archive_path(&self.target, if self.role == Role::SupersededRejects { SUPERSEDED } else { "" });
        let shown = self.shown.with_file_name("archive").join(to.file_name().unwrap_or_default());
        let side = |suffix| Step::Archive {
            target: identity(&with_suffix(&self.shown, suffix)),
            to: with_suffix(&to, suffix),
        };
        steps.extend([side(REASONS_SUFFIX), side(STATE_SUFFIX)]);
        steps.push(Step::Archive { target: self.target.clone(), to });
        Ok(Some(shown.display().to_string()))
    }

    /// Whether the older file has records that the new one would destroy.
    fn is_pending(&self) -> io::Result<bool> {
        let has_records = self.target.try_exists()? && !compression::is_empty_file(&self.shown)?;
        Ok(has_records && (self.rows.is_none() || !same_content(&self.target, &staged_path(&self.target))?))
    }
}

/// `orders.replay-1.csv`, or the next such name that is free.
fn replay_path(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extensions) = compression::split_extensions(&name);
    (1..)
        .map(|number| path.with_file_name(format!("{stem}.replay-{number}{extensions}")))
        .find(|path| !path.exists())
        .unwrap_or_default()
}

fn same_content(a: &Path, b: &Path) -> io::Result<bool> {
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(64 << 10, file));
    let (mut a, mut b) = (open(a)?, open(b)?);
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}

/// `archive/orders.20241231T235959Z.rej`, dated by when the file was last changed.
fn archive_path(target: &Path, note: &str) -> PathBuf {
    let changed = fs::metadata(target)
        .and_then(|file| file.modified())
        .ok()
        .and_then(|time| jiff::Timestamp::try_from(time).ok());
    let stamp = changed.unwrap_or_else(jiff::Timestamp::now).strftime("%Y%m%dT%H%M%SZ").to_string();
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extensions) = name.split_at(name.find('.').filter(|&dot| dot > 0).unwrap_or(name.len()));
    let numbered = |number: u32| {
        let number = if number > 1 { format!("-{number}") } else { String::new() };
        target.with_file_name("archive").join(format!("{stem}.{stamp}{number}{note}{extensions}"))
    };
    (1..).map(numbered).find(|path| !path.exists() && !with_suffix(path, REASONS_SUFFIX).exists()).unwrap_or_default()
}
