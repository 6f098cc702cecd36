//! The receipts of appended files. All the files of a path with placeholders share one side file, since which of them an
//! input goes to is not known until it has been read.

use std::cell::{Cell, RefCell};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ahash::{AHashMap, AHashSet};

use super::cut_copy::{self, NamedAppend};
use super::lineage::{Append, Lineage, RunFiles};
use super::side_file::{FilesLine, Line, SideFile};
use super::{Ledger, Marker, Receipt};
use crate::diagnostic::{IoContext, Result};
use crate::io::template::Template;
use crate::io::{
    ContentHash, Digest, Hasher, MIN_IN_PLACE_BYTES, OutputRole, Publisher, checkpoint, identity,
    require_no_unappended_rows,
};

/// A marker says all by its name, so it holds only its version.
const MARKER: &[u8] = b"{\"version\":1}\n";

/// The files of one `write` stage. The stage notes what it does to each, and its ledger records that.
pub struct AppendedFiles {
    template: Template,
    /// The digest of a new file that has no rows.
    blank: Digest,
    appends: Mutex<Vec<Append>>,
}

impl AppendedFiles {
    pub fn new(template: Template, blank: &[u8]) -> Arc<AppendedFiles> {
        Arc::new(AppendedFiles { template, blank: Digest::of(blank), appends: Mutex::default() })
    }

    /// Notes that the run turns a file with the digest `before`, if any, into one with the digest `after`.
    pub fn note(&self, path: &Path, before: Option<Digest>, after: Digest) {
        self.appends().push(Append { name: self.name_of(path).to_owned(), before, after });
    }

    /// Returns the name by which the receipts know the file at `path`.
    pub fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        if self.template.placeholders.is_empty() {
            return Path::new("");
        }
        path.strip_prefix(self.template.folder()).unwrap_or(path)
    }

    pub fn has_receipts(&self) -> bool {
        self.side_path().exists()
    }

    fn appends(&self) -> MutexGuard<'_, Vec<Append>> {
        self.appends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The side file of `out/all.csv` is `out/.all.csv.receipts`, and that of `out/{day}/{shop}.csv` is
    /// `out/.{day}_{shop}.csv.receipts`.
    fn side_path(&self) -> PathBuf {
        let (folder, name) = match self.template.fixed() {
            Some(path) => {
                let path = if path.is_symlink() { identity(&path) } else { path };
                (path.with_file_name(""), path.file_name().unwrap_or_default().to_string_lossy().into_owned())
            }
            None => (self.template.folder().to_owned(), self.template.below_folder().replace('/', "_")),
        };
        folder.join(format!(".{name}.receipts"))
    }

    fn path_of(&self, name: &Path) -> PathBuf {
        self.template.fixed().unwrap_or_else(|| self.template.folder().join(name))
    }

    fn present_digest(&self, name: &Path) -> Result<Option<Digest>> {
        let path = self.path_of(name);
        if let Some(hasher) = checkpoint::load(&path) {
            return Ok(Some(hasher.digest()));
        }
        // A compressed file that has been emptied cannot be unpacked.
        let has_bytes = path.try_exists().cannot("read", &path)? && path.metadata().cannot("read", &path)?.len() > 0;
        has_bytes.then(|| Digest::of_file(&path)).transpose()
    }
}

pub struct FileLedger {
    files: Arc<AppendedFiles>,
    side_file: SideFile,
    publisher: Arc<Publisher>,
    /// The state of the side file's checksum, once that has been read.
    checksum: Cell<Option<Hasher>>,
    /// The digests of the files that have been looked at, by their names.
    present: RefCell<AHashMap<PathBuf, Option<Digest>>>,
    /// The names of the files that have been checked for being cut copies.
    checked: RefCell<AHashSet<PathBuf>>,
}

impl FileLedger {
    /// Claims the side file, which keeps other runs out until this one ends.
    pub fn open(files: Arc<AppendedFiles>, publisher: &Arc<Publisher>) -> Result<FileLedger> {
        let side_file = SideFile::claim(files.side_path(), files.template.fixed().as_deref(), publisher)?;
        Ok(FileLedger {
            files,
            side_file,
            publisher: publisher.clone(),
            checksum: Cell::default(),
            present: RefCell::default(),
            checked: RefCell::default(),
        })
    }

    fn present_digest(&self, name: &Path) -> Result<Option<Digest>> {
        let mut known = self.present.borrow_mut();
        if let Some(&digest) = known.get(name) {
            return Ok(digest);
        }
        require_no_unappended_rows(&self.files.path_of(name))?;
        let digest = self.files.present_digest(name).or_else(|error| {
            self.check_for_cut_copies(vec![(name.to_owned(), None)])?;
            Err(error)
        })?;
        known.insert(name.to_owned(), digest);
        Ok(digest)
    }

    /// Checks each of the named files once. A file's digest is `None` if it cannot be read to its end.
    fn check_for_cut_copies(&self, mut files: Vec<(PathBuf, Option<Digest>)>) -> Result {
        files.retain(|(name, _)| self.checked.borrow_mut().insert(name.clone()));
        if files.is_empty() {
            return Ok(());
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let mut appends: AHashMap<PathBuf, Vec<NamedAppend>> =
            files.iter().map(|(name, _)| (name.clone(), Vec::new())).collect();
        let mut last_receipt = Vec::new();
        self.side_file.read(|line| {
            match line {
                Line::Receipt { json, .. } => json.clone_into(&mut last_receipt),
                Line::Files(json) => {
                    let run = serde_json::from_slice::<Receipt>(&std::mem::take(&mut last_receipt))
                        .map_or("an earlier run".to_owned(), |receipt| {
                            format!("the run of {} on {}", receipt.time, receipt.path)
                        });
                    for append in serde_json::from_slice::<FilesLine>(json)?.files {
                        if let Some(of_file) = appends.get_mut(&append.name) {
                            of_file.push(NamedAppend { append, run: run.clone() });
                        }
                    }
                }
            }
            Ok(())
        })?;
        files
            .iter()
            .try_for_each(|(name, present)| cut_copy::check(&self.files.path_of(name), *present, &appends[name]))
    }

    /// Lists the large files that this run continues, and that something has touched since the last run.
    fn touched_files(&self) -> Vec<(PathBuf, Option<Digest>)> {
        let is_touched = |append: &&Append| {
            append.before.is_some_and(|before| before.bytes >= MIN_IN_PLACE_BYTES)
                && checkpoint::load(&self.files.path_of(&append.name)).is_none()
        };
        self.files.appends().iter().filter(is_touched).map(|append| (append.name.clone(), append.before)).collect()
    }

    /// Reads the receipts that have one of `keys`, and the appends since the first of them or else `from_top`.
    fn search(&self, keys: &AHashSet<[u8; ContentHash::DIGITS]>, from_top: bool) -> Result<Found> {
        let mut found = Found::default();
        let mut names = AHashSet::new();
        let mut run = 0;
        let checksum = self.side_file.read(|line| {
            match line {
                Line::Receipt { key, json } if keys.contains(key) => {
                    found.receipts.push((run, serde_json::from_slice(json)?));
                }
                Line::Receipt { .. } => {}
                Line::Files(_) if found.receipts.is_empty() && !from_top => run += 1,
                Line::Files(json) => {
                    let is_found = found.receipts.last().is_some_and(|(last, _)| *last == run);
                    for append in serde_json::from_slice::<FilesLine>(json)?.files {
                        found.lineages.entry(append.name.clone()).or_default().add(run, &append, self.files.blank);
                        names.extend(is_found.then_some(append.name));
                    }
                    run += 1;
                }
            }
            Ok(())
        })?;
        self.checksum.set(Some(checksum));
        found.lineages.retain(|name, _| names.contains(name));
        Ok(found)
    }

    fn needs_earlier_runs(&self, found: &Found) -> Result<bool> {
        for (name, lineage) in &found.lineages {
            if lineage.needs_earlier_runs(self.present_digest(name)?, self.files.blank) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives each receipt the files that still have the rows of its run, and those that have lost them.
    fn with_files(&self, Found { receipts, lineages }: Found) -> Result<Vec<Receipt>> {
        let mut by_run: AHashMap<usize, RunFiles> =
            receipts.iter().map(|(run, _)| (*run, RunFiles::default())).collect();
        let mut edited = Vec::new();
        for (name, lineage) in &lineages {
            let present = self.present_digest(name)?;
            edited.extend(lineage.seems_edited(present, self.files.blank).then(|| (name.clone(), present)));
            for (run, is_kept) in lineage.runs(present, self.files.blank) {
                if let Some(RunFiles { kept, lost }) = by_run.get_mut(&run) {
                    (if is_kept { kept } else { lost }).insert(name.clone());
                }
            }
        }
        self.check_for_cut_copies(edited)?;
        let shared: AHashMap<usize, _> = by_run.into_iter().map(|(run, files)| (run, Arc::new(files))).collect();
        Ok(receipts.into_iter().map(|(run, receipt)| Receipt { files: shared[&run].clone(), ..receipt }).collect())
    }

    fn marker_path(&self, command: ContentHash) -> PathBuf {
        self.files.side_path().with_file_name(format!(".stagerun-again-{command}"))
    }
}

/// What a search of the side file has found. Runs are numbered from its top.
#[derive(Default)]
struct Found {
    receipts: Vec<(usize, Receipt)>,
    /// The versions of the files that those receipts' runs appended to.
    lineages: AHashMap<PathBuf, Lineage>,
}

fn marker_at(path: PathBuf) -> Marker {
    Marker::removed_by(move || fs::remove_file(&path).cannot("remove", &path))
}

impl Ledger for FileLedger {
    fn name(&self) -> String {
        self.files.template.text.clone()
    }

    fn find(&self, keys: &[ContentHash]) -> Result<Vec<Receipt>> {
        let keys = keys.iter().map(|key| key.digits()).collect();
        let found = self.search(&keys, false)?;
        self.with_files(if self.needs_earlier_runs(&found)? { self.search(&keys, true)? } else { found })
    }

    /// A run without receipts is recorded too, since it has made new versions of the files.
    fn record(&self, receipts: &mut dyn Iterator<Item = Receipt>) -> Result {
        self.check_for_cut_copies(self.touched_files())?;
        let checksum = self.checksum.take().map_or_else(|| self.side_file.read(|_| Ok(())), Ok)?;
        let mut receipts = receipts.peekable();
        if receipts.peek().is_none() && checksum.digest().bytes == 0 {
            return Ok(());
        }
        self.side_file.add(checksum, receipts, std::mem::take(&mut *self.files.appends()), &self.publisher)
    }

    /// The last database decides for the files.
    fn commits_last(&self) -> bool {
        true
    }

    fn find_marker(&self, command: ContentHash) -> Result<Option<Marker>> {
        let path = self.marker_path(command);
        Ok(path.try_exists().cannot("read", &path)?.then(|| marker_at(path)))
    }

    fn add_marker(&self, command: ContentHash) -> Result<Option<Marker>> {
        let path = self.marker_path(command);
        let claim = self.publisher.claim(&path, OutputRole::Receipt)?;
        let mut staged = self.publisher.create(claim)?;
        staged.write_all(MARKER).and_then(|()| staged.sync_all()).cannot("write", &path)?;
        self.publisher.complete(claim, 0)?;
        Ok(Some(marker_at(path)))
    }
}
