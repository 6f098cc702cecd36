//! What the publisher knows of the files that a run has claimed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::OutputRole;
use super::appends::Appends;
use super::inputs::Inputs;
use super::names::reject_file_of;
use super::older_outputs::OlderOutputs;
use super::parts::Parts;
use super::paths::{have_same_content, identity};
use super::uploads::Uploads;
use crate::batch::FileStamp;
use crate::diagnostic::{Result, RunError};
use crate::interrupt;
use crate::io::archive::{Archiving, OlderRejects};
use crate::io::journal::{Journal, Step, staged_path};
use crate::io::layers::{PgpName, open_decrypted_as};
use crate::io::pgp::Encryption;
use crate::io::{ContentHash, Digest};

#[derive(Debug)]
pub struct ClaimedFile {
    pub shown: PathBuf,
    pub target: PathBuf,
    pub role: OutputRole,
    /// The number of rows, which is set once the new content is complete. A target that gets no content is removed.
    pub rows: Option<u64>,
    pub digest: Option<Digest>,
    pub encryption: Option<Arc<Encryption>>,
    pub peers: Peers,
    /// What was at the target when it was claimed.
    pub found: Option<FileStamp>,
    /// Whether the new content is right only for as long as the target stays as it was found.
    pub needs_unchanged: bool,
    /// Whether the target stays as it is, rather than being removed, if it gets no content.
    pub is_kept: bool,
    /// If this is set, the new content follows so many bytes of the target, and is written there in place.
    pub kept_bytes: Option<u64>,
}

/// The files that a claimed file may be no more readable than, besides the one that it replaces.
#[derive(Debug, Default)]
pub struct Peers {
    /// For a side file, the position of its reject file's entry, all of whose peers count too.
    pub reject_file: Option<usize>,
    pub files: Vec<PathBuf>,
    /// Whether the older outputs in its folder count too, as they do for a file of records that replaces none.
    pub includes_folder: bool,
}

#[derive(Debug, Default)]
pub struct PublisherState {
    pub journal: Option<Journal>,
    pub entries: Vec<ClaimedFile>,
    /// The position of each target's entry, by the hash of its path. A run may have very many, so each path is held once.
    positions: AHashMap<[u8; 16], u32>,
    /// For each folder, the first data output in it that has an older file.
    pub older_data: AHashMap<PathBuf, PathBuf>,
    pub older_outputs: OlderOutputs,
    pub parts: Parts,
    /// The hashes of the targets in lower case, to catch clashes on file systems that ignore case.
    lowercase: AHashSet<u64>,
    pub new_folders: Vec<PathBuf>,
    /// For each source, a table whose older rows give way to those of the source.
    pub replaced_tables: AHashMap<usize, String>,
    pub uploads: Uploads,
    pub appends: Appends,
    pub leaves_databases: bool,
    pub closed: bool,
}

fn hash_of(target: &Path) -> [u8; 16] {
    ContentHash::of(target.as_os_str().as_encoded_bytes()).bytes()
}

fn lowercase_hash_of(target: &Path) -> u64 {
    ContentHash::of(target.to_string_lossy().to_lowercase().as_bytes()).short()
}

impl PublisherState {
    /// Returns the position of a target's entry, if the run has claimed it.
    pub fn position_of(&self, target: &Path) -> Option<usize> {
        self.positions.get(&hash_of(target)).map(|&position| position as usize)
    }

    pub fn has_in_any_case(&self, target: &Path) -> bool {
        self.lowercase.contains(&lowercase_hash_of(target))
    }

    /// Adds an entry, and returns its position.
    pub fn add(&mut self, entry: ClaimedFile) -> usize {
        let position = self.entries.len();
        self.older_outputs.note_target(&entry.target);
        self.positions.insert(hash_of(&entry.target), position as u32);
        self.lowercase.insert(lowercase_hash_of(&entry.target));
        self.entries.push(entry);
        position
    }

    /// Returns the peers of a file that the job calls `named`. In a replay, its peer is the output beside it.
    pub fn peers(&mut self, named: &Path, shown: &Path, target: &Path, role: OutputRole) -> Peers {
        let mut peers = Peers::default();
        if named != shown {
            peers.files.push(named.to_owned());
        }
        if role == OutputRole::Data {
            peers.files.extend(self.parts.peers_of(named));
        }
        if matches!(role, OutputRole::Data | OutputRole::Receipt) {
            // An audit log repeats the records of its reject file.
            peers.files.extend(reject_file_of(named).filter(|_| role == OutputRole::Receipt));
        } else if let Some(rejects) = reject_file_of(named) {
            peers.reject_file = self.position_of(&identity(&rejects));
            match peers.reject_file {
                Some(position) => peers.includes_folder = self.entries[position].peers.includes_folder,
                None => peers.files.push(rejects),
            }
        } else if !named.exists() {
            peers.files.extend(target.parent().and_then(|folder| self.older_data.get(folder)).cloned());
            peers.includes_folder = true;
        }
        peers.files.shrink_to_fit();
        peers
    }

    /// Lists the peers of the entry at `position`, with the older outputs that are known so far.
    pub fn peer_files(&mut self, position: usize, inputs: &Inputs) -> Vec<PathBuf> {
        let ClaimedFile { target, peers, .. } = &self.entries[position];
        let entries = peers.reject_file.into_iter().chain([position]).map(|position| &self.entries[position]);
        let mut files: Vec<PathBuf> =
            entries.flat_map(|entry| [&entry.shown].into_iter().chain(&entry.peers.files)).cloned().collect();
        if peers.includes_folder {
            files.extend(self.older_outputs.private_beside(target, inputs));
        }
        files
    }

    pub fn close(&mut self) -> Result {
        self.closed = true;
        self.entries = Vec::new();
        self.journal.take().map_or(Ok(()), Journal::close)?;
        // Only the folders that stayed empty can be removed.
        for folder in self.new_folders.iter().rev().take_while(|_| interrupt::check_after_grace().is_ok()) {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

impl ClaimedFile {
    /// Adds the steps that move an older reject file, if it must be kept, and returns where it goes.
    pub fn archive(&self, with_data: bool, archiving: &mut Archiving) -> Result<Option<String>> {
        if !matches!(self.role, OutputRole::ArchivedRejects | OutputRole::Superseded) {
            return Ok(None);
        }
        let older = OlderRejects {
            shown: &self.shown,
            target: &self.target,
            is_superseded: self.role == OutputRole::Superseded,
            has_successor: with_data && self.rows.is_some(),
        };
        older.archive(archiving)
    }

    /// Returns the step that keeps what another program writes to the target between the commit and the publishing. After
    /// a kill that may be hours, in which someone may well mend a reject file.
    pub fn rescue(&self, is_archived: bool) -> Option<Step> {
        let has_rejects =
            matches!(self.role, OutputRole::Rejects | OutputRole::ArchivedRejects | OutputRole::Superseded)
                && self.found.is_some()
                && reject_file_of(&self.shown).is_none();
        let step =
            || Step::Rescue { target: self.target.clone(), expected: self.found, is_removed: self.rows.is_none() };
        (self.needs_unchanged || (has_rejects && !is_archived)).then(step)
    }

    /// Adds to the new content, and returns its file. An encrypted message cannot be continued, and is made again.
    pub fn append(&self, bytes: &[u8]) -> io::Result<File> {
        let staged = staged_path(&self.target);
        let mut file = File::options().append(true).open(&staged)?;
        let Some(encryption) = &self.encryption else { return file.write_all(bytes).map(|()| file) };
        let so_far = open_decrypted_as(&staged, &self.shown)?;
        file.set_len(0)?;
        let is_armored = PgpName::of(&self.shown) == Some(PgpName::MaybeArmored);
        encryption.write(so_far.chain(bytes), &mut file, is_armored).map(|()| file)
    }

    pub fn overwrites_data(&self) -> bool {
        self.role == OutputRole::Data
            && !self.needs_unchanged
            && self.found.is_some_and(|older| older.bytes > 0)
            && !have_same_content(&self.target, &staged_path(&self.target)).unwrap_or(false)
    }

    pub fn check_unchanged(&self) -> Result {
        if !self.needs_unchanged || self.rows.is_none() || FileStamp::of(&self.target) == self.found {
            return Ok(());
        }
        Err(RunError::new(format!(
            "another program changed {} while the job was running, so nothing was published; run the job again",
            self.shown.display()
        )))
    }
}
