//! Outputs that are published as numbered part files.
//!
//! ```text
//! out/orders.csv   →   out/orders.part-00000.csv
//!                      out/orders.part-00001.csv
//!                      out/.orders.csv.parts
//! ```
//!
//! The hidden file is an empty marker, which says that the output is in parts. A run removes or replaces older
//! parts only if it finds the marker, so it never takes another program's files for parts. Every run claims the
//! whole file's path, and that keeps two runs from publishing one output at once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use super::names::{part_path, whole_of};
use super::paths::{identity, is_stream};
use super::{OutputRole, PublishMode, Publisher};
use crate::diagnostic::{Result, RunError};
use crate::io::access;

/// What a run knows of the outputs that are in parts, or were so before it. Paths are spelt as the job spells them.
#[derive(Debug, Default)]
pub struct Parts {
    outputs: BTreeMap<PathBuf, PartedOutput>,
    /// For each folder that has been listed, the names of its parts by the name of their whole file.
    listings: AHashMap<PathBuf, AHashMap<OsString, Vec<OsString>>>,
}

#[derive(Debug)]
struct PartedOutput {
    /// The parts that earlier runs have left.
    older: Vec<PathBuf>,
    /// Whether an earlier run has left the whole file.
    had_whole: bool,
    /// One of the older files for each access that they have. No new file of the output may be more readable.
    peers: Vec<PathBuf>,
    /// The stage that publishes the output in parts. It is `None` if this run writes the whole file.
    stage: Option<String>,
    /// The number of this run's parts so far.
    count: u32,
}

impl Parts {
    /// Whether the files that are named like parts of `whole` were published as such.
    pub fn has_marker(whole: &Path) -> bool {
        marker_path(whole).exists()
    }

    /// Whether a new part or whole file belongs to an output that had older files, in either form.
    pub(super) fn has_older_files(&self, path: &Path) -> bool {
        let output = self.outputs.get(path).or_else(|| self.outputs.get(&whole_of(path)?));
        output.is_some_and(|output| output.had_whole || !output.older.is_empty())
    }

    fn output(&mut self, whole: &Path) -> &mut PartedOutput {
        self.outputs.entry(whole.to_owned()).or_insert_with(|| {
            let folder = Path::new(".").join(whole).with_file_name("");
            let listing = self.listings.entry(folder).or_insert_with_key(|folder| list_parts(folder));
            let names = listing.remove(whole.file_name().unwrap_or_default()).unwrap_or_default();
            let older: Vec<PathBuf> = names.iter().map(|name| whole.with_file_name(name)).collect();
            let peers = access::distinct(older.iter().map(PathBuf::as_path).chain([whole]));
            PartedOutput { older, had_whole: whole.exists(), peers, stage: None, count: 0 }
        })
    }

    /// Returns the older files that a new part or whole file takes the place of, other than the one at its own path.
    pub fn peers_of(&mut self, path: &Path) -> Vec<PathBuf> {
        match whole_of(path).and_then(|whole| self.outputs.get(&whole)) {
            Some(output) => output.peers.clone(),
            None if Parts::has_marker(path) => self.output(path).peers.clone(),
            None => Vec::new(),
        }
    }
}

fn marker_path(whole: &Path) -> PathBuf {
    whole.with_file_name(OsString::from_iter([".".as_ref(), whole.file_name().unwrap_or_default(), ".parts".as_ref()]))
}

fn list_parts(folder: &Path) -> AHashMap<OsString, Vec<OsString>> {
    let mut names: Vec<OsString> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    names.sort();
    let mut parts: AHashMap<OsString, Vec<OsString>> = AHashMap::new();
    for name in names {
        if let Some(whole) = whole_of(name.as_ref()) {
            parts.entry(whole.into()).or_default().push(name);
        }
    }
    parts
}

impl Publisher {
    /// Has an output of `stage` published in parts. The older whole file is removed.
    pub fn divide(&self, whole: &Path, stage: &str) -> Result {
        if self.state()?.parts.outputs.get(whole).is_some_and(|output| output.stage.as_deref() == Some(stage)) {
            return Ok(());
        }
        let refuse = |reason: &str| Err(RunError::new(format!("cannot write {} in parts: {reason}", whole.display())));
        if is_stream(whole) {
            return refuse("it is a pipe or a device");
        } else if whole.is_symlink() {
            return refuse("it is a symbolic link; remove the link, or give the path that it leads to");
        }
        self.claim(whole, OutputRole::Data)?;
        let marker = self.claim(&marker_path(whole), OutputRole::Receipt)?;
        self.create(marker)?;
        self.complete(marker, 0)?;
        let mut state = self.state()?;
        let output = state.parts.output(whole);
        if let Some(part) = output.older.first().filter(|_| !Parts::has_marker(whole)) {
            return refuse(&format!(
                "{} may be another program's, since there is no {}; move such files away",
                part.display(),
                marker_path(whole).display()
            ));
        }
        output.stage = Some(stage.to_owned());
        Ok(())
    }

    /// Returns the path of an output's next part, which the caller is to claim.
    pub fn next_part(&self, whole: &Path, stage: &str) -> Result<PathBuf> {
        self.divide(whole, stage)?;
        let mut state = self.state()?;
        let output = state.parts.output(whole);
        output.count += 1;
        Ok(part_path(whole, output.count - 1))
    }

    /// Has the commit remove the older parts that no new one replaces. An output that is appended to keeps all its older
    /// rows, and so its parts. This must be called once all new files are claimed.
    pub fn remove_older_parts(&self) -> Result {
        if self.publish_mode != PublishMode::InPlace {
            return Ok(());
        }
        let mut obsolete = Vec::new();
        let state = self.state()?;
        let is_appended =
            |whole: &Path| state.position_of(&identity(whole)).is_some_and(|at| state.entries[at].needs_unchanged);
        for (whole, output) in state.parts.outputs.iter().filter(|(whole, _)| !is_appended(whole)) {
            let unclaimed = output.older.iter().filter(|part| state.position_of(&identity(part)).is_none());
            obsolete.extend(unclaimed.map(|part| (part.clone(), OutputRole::Data)));
            obsolete.extend(output.stage.is_none().then(|| (marker_path(whole), OutputRole::Receipt)));
        }
        drop(state);
        // A claim is on the file that a link leads to, so that file would be removed and the link would stay.
        if let Some((link, _)) = obsolete.iter().find(|(path, _)| path.is_symlink()) {
            return Err(RunError::new(format!(
                "cannot remove {}: it is a symbolic link; remove it first",
                link.display()
            )));
        }
        obsolete.iter().try_for_each(|(path, role)| self.claim(path, *role).map(drop))
    }
}
