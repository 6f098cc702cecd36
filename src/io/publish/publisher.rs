//! The publisher, which claims a run's output files and keeps their new content aside until it [commits](super::commit).

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::claimed::{ClaimedFile, PublisherState};
use super::inputs::Inputs;
use super::names::{SIDE_SUFFIXES, replay_path, whole_of, with_suffix};
use super::paths::identity;
use super::{OutputRole, PublishMode, UnfinishedCommit};
use crate::batch::FileStamp;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::interrupt;
use crate::io::archive::has_open_rejects;
use crate::io::held_streams::{HeldStreams, open_stream};
use crate::io::journal::{self, Journal, staged_path};
use crate::io::layers::FileWriter;
use crate::io::pgp::Encryption;
use crate::io::{Digest, Participant, Participants, access, remote};

#[derive(Debug)]
pub struct Publisher {
    pub(super) inputs: Inputs,
    pub publish_mode: PublishMode,
    pub(super) participants: Vec<Arc<dyn Participant>>,
    /// This is set if the pass may be discarded and made again.
    pub held_streams: Option<HeldStreams>,
    /// This is set if the run has committed its data, and has then failed to put it all in place.
    pub unfinished: OnceLock<UnfinishedCommit>,
    state: Mutex<PublisherState>,
}

/// A claimed target.
#[derive(Debug, Clone, Copy)]
pub struct Claim(pub(super) usize);

impl Publisher {
    pub fn new(inputs: Inputs, publish_mode: PublishMode, participants: Vec<Arc<dyn Participant>>) -> Publisher {
        Publisher {
            inputs,
            publish_mode,
            participants,
            held_streams: None,
            unfinished: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    /// Whether an output takes the place of the file at its path.
    pub fn replaces(&self, role: OutputRole) -> bool {
        match self.publish_mode {
            PublishMode::InPlace => true,
            PublishMode::Beside => !matches!(role, OutputRole::Data | OutputRole::RejectedRows),
            PublishMode::Nothing => false,
        }
    }

    /// Locks the state. It fails once the run has ended, so a stage that is still running gets no further.
    pub(super) fn state(&self) -> Result<MutexGuard<'_, PublisherState>> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.closed { Err(RunError::Aborted) } else { Ok(state) }
    }

    /// Finishes or undoes killed runs that wrote in `folder`, or up to `depth` folders below it.
    pub fn recover(folder: &Path, depth: usize, participants: &Participants) -> Result {
        let folder = &remote::local_path(folder);
        Journal::sweep(folder, participants)?;
        let Some(depth) = depth.checked_sub(1) else { return Ok(()) };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_file()) {
                Publisher::recover(&entry.path(), depth, participants)?;
            }
        }
        Ok(())
    }

    /// Claims the file that the job calls `named` for this run, and makes its folders.
    pub fn claim(&self, named: &Path, role: OutputRole) -> Result<Claim> {
        interrupt::check()?;
        let path = &if self.replaces(role) { named.to_owned() } else { replay_path(named) };
        let target = identity(path);
        let remote_file = self.older_remote_file(path, role)?;
        let exists = |target: &Path| remote_file.is_some() || target.exists();
        let mut state = self.state()?;
        let refusal = match &target {
            target if self.inputs.contains(target) => Some("it is one of the job's inputs"),
            target if state.position_of(target).is_some() => Some("the job writes it twice"),
            target if state.has_in_any_case(target) && journal::is_claimed(target) => Some(
                "the job also writes that name in another letter case, which this file system takes for the same file",
            ),
            target if target.is_dir() => Some("it is a folder"),
            target if journal::is_reserved(target) => Some("stagerun keeps such names for itself"),
            _ if matches!(role, OutputRole::Data | OutputRole::RejectedRows) && has_open_rejects(path) => {
                Some("it is a reject file that has open records; replay them, or move it away with its side files")
            }
            target if role == OutputRole::Data && self.inputs.is_shared_output(path) && exists(target) => Some(
                "it may hold the rows of an earlier file; put {@name} in its path, use mode = \"append\", \
                 or give --overwrite if each file is meant to replace the last",
            ),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(RunError::new(format!("cannot write {}: {refusal}", path.display())));
        }
        let missing: Vec<&Path> = target.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        if let Some(innermost) = missing.first() {
            state.new_folders.extend(missing.iter().rev().map(|folder| folder.to_path_buf()));
            fs::create_dir_all(innermost).cannot("make the folder of", path)?;
        }
        Journal::claim(&mut state.journal, &target, path, &self.participants)?;
        if !self.replaces(role) && exists(&target) {
            return Err(RunError::new(format!("another replay has just written {}; try again", path.display())));
        }
        let peers = state.peers(named, path, &target, role);
        let found = remote_file.or_else(|| FileStamp::of(&target));
        if role == OutputRole::Data
            && found.is_some()
            && let Some(folder) = target.parent()
        {
            state.older_data.entry(folder.to_owned()).or_insert_with(|| target.clone());
        }
        state.uploads.note_claim(path, &target, role);
        let needs_unchanged = !self.replaces(role);
        let position = state.add(ClaimedFile {
            shown: path.to_owned(),
            // A copy has no spare capacity.
            target: target.as_path().into(),
            role,
            rows: None,
            digest: None,
            encryption: None,
            peers,
            found,
            needs_unchanged,
            is_kept: false,
            kept_bytes: None,
        });
        Ok(Claim(position))
    }

    /// Records that a file repeats the records of `input`. If it replaces no file and stands beside none, it is then no
    /// more readable than that input, or than the older outputs in its folder.
    pub fn repeat_input(&self, claim: Claim, input: &Path) -> Result {
        let ClaimedFile { shown, peers, role, .. } = &mut self.state()?.entries[claim.0];
        let named = if self.replaces(*role) { Some(&*shown) } else { peers.files.first() };
        if named.is_some_and(|named| !named.exists()) {
            // A public input sets no limit, and must not give the file its group.
            peers.files.extend(access::Access::of_private(input).map(|_| input.to_owned()));
            peers.includes_folder = true;
        }
        Ok(())
    }

    /// Moves a reject file with its side files, or the file of a replay, to a name in `archive/` that says that it is
    /// superseded. It may be in the archive already.
    pub fn supersede(&self, path: &Path) -> Result {
        let mut state = self.state()?;
        if let Some(position) = state.position_of(&identity(path)) {
            let role = &mut state.entries[position].role;
            if *role == OutputRole::ArchivedRejects {
                *role = OutputRole::Superseded;
            }
            return Ok(());
        }
        drop(state);
        self.claim(path, OutputRole::Superseded)?;
        let sides = SIDE_SUFFIXES.map(|suffix| with_suffix(path, suffix));
        sides.iter().filter(|side| side.exists()).try_for_each(|side| self.claim(side, OutputRole::Rejects).map(drop))
    }

    /// Has the new content uploaded as well, if the claimed file is the stand-in of a remote one.
    pub fn upload_copy(&self, claim: Claim) -> Result {
        let state = &mut *self.state()?;
        let ClaimedFile { shown, target, role, .. } = &state.entries[claim.0];
        state.uploads.note_copy(shown, target, *role);
        Ok(())
    }

    /// Records that the new content continues the older file, so that the run must fail if that file changes.
    pub fn require_unchanged(&self, claim: Claim) -> Result {
        self.state()?.entries[claim.0].needs_unchanged = true;
        Ok(())
    }

    /// Leaves the target as it is if it gets no new content, and makes any that it gets no more readable than `peer`.
    pub fn keep_unless_completed(&self, claim: Claim, peer: Option<&Path>) -> Result {
        let entry = &mut self.state()?.entries[claim.0];
        entry.is_kept = true;
        entry.peers.files.extend(peer.map(Path::to_owned));
        Ok(())
    }

    /// Records that the new content is to follow the target's first `kept_bytes`. The target is then changed in place, so
    /// only whoever has claimed it may read it.
    pub fn extend_from(&self, claim: Claim, kept_bytes: u64) -> Result {
        self.state()?.entries[claim.0].kept_bytes = Some(kept_bytes);
        Ok(())
    }

    /// Creates the file to write the new content to. It is no more readable than the one that it replaces or stands
    /// beside.
    pub fn create(&self, claim: Claim) -> Result<File> {
        let mut state = self.state()?;
        let peers = state.peer_files(claim.0, &self.inputs);
        let ClaimedFile { shown, target, .. } = &state.entries[claim.0];
        let _ = fs::remove_file(staged_path(target));
        access::create(&staged_path(target), target, &peers).cannot("write", shown)
    }

    /// Opens the file to write a pipe's or a device's bytes to.
    pub(in crate::io) fn open_stream(&self, path: &Path) -> io::Result<FileWriter> {
        match self.held_streams.as_ref().filter(|_| self.publish_mode != PublishMode::Nothing) {
            Some(held) => held.hold(path).map(FileWriter::Held),
            None => open_stream(path).map(FileWriter::File),
        }
    }

    /// Finds an older data output that the run would remove, or replace with other content. It considers the outputs
    /// whose paths, as the job spells them, are accepted by `is_wanted`.
    pub fn find_overwritten(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<Option<PathBuf>> {
        let state = self.state()?;
        let is_wanted = |path: &Path| is_wanted(path) || whole_of(path).is_some_and(|whole| is_wanted(&whole));
        let overwritten = state.entries.iter().find(|entry| is_wanted(&entry.shown) && entry.overwrites_data());
        Ok(overwritten.map(|entry| entry.shown.clone()))
    }

    /// Records that the rows of `sources` take the place of a table's older rows.
    pub fn note_replaced_table(&self, table: &str, sources: &[usize]) -> Result {
        self.state()?.replaced_tables.extend(sources.iter().map(|&source| (source, table.to_owned())));
        Ok(())
    }

    /// Names a table whose older rows give way to those of `source`.
    pub fn table_replaced_by(&self, source: usize) -> Result<Option<String>> {
        Ok(self.state()?.replaced_tables.get(&source).cloned())
    }

    pub fn note_digest(&self, claim: Claim, digest: Digest) -> Result {
        self.state()?.entries[claim.0].digest = Some(digest);
        Ok(())
    }

    pub fn note_encryption(&self, claim: Claim, encryption: Option<Arc<Encryption>>) -> Result {
        self.state()?.entries[claim.0].encryption = encryption;
        Ok(())
    }

    /// Records that the new content is on disk.
    pub fn complete(&self, claim: Claim, rows: u64) -> Result {
        let state = &mut *self.state()?;
        let entry = &mut state.entries[claim.0];
        entry.rows = Some(rows).filter(|&rows| rows > 0 || self.replaces(entry.role));
        state.uploads.complete(&entry.target).cannot("write", &entry.shown)
    }

    /// Adds to the new content of a state file, which still lacks its ending.
    pub fn append(&self, state: &Path, bytes: &[u8]) -> Result {
        let claimed = self.state()?;
        let position = claimed.position_of(&identity(state)).ok_or(RunError::Aborted)?;
        claimed.entries[position].append(bytes).map(drop).cannot("write", state)
    }
}
