//! A reject file whose records have been matched with its state file, so that each has its identity and its reasons.

use std::cell::OnceCell;
use std::sync::Arc;

use super::scan::{ScannedChunk, Scanner};
use super::spreadsheet;
use crate::batch::{FileStamp, Record, RecordMark, SourceFile, reasons_in};
use crate::diagnostic::{Result, RunError};
use crate::format::FileProfile;
use crate::io::ByteStream;
use crate::io::layers::Packing;
use crate::job::Plan;
use crate::operator::Target;
use crate::rejects::matching::Comparison;
use crate::rejects::{Archive, Entries, Reasons, RecordReason, RejectState};
use crate::store::{Pager, Store};

pub struct RejectFile {
    pub scanner: Scanner,
    pub profile: Arc<FileProfile>,
    pub(super) comparison: Comparison,
    pub(super) pager: Pager,
    pub(super) packing: Packing,
    /// They are read when the first is asked for.
    reasons: OnceCell<Reasons>,
}

/// One record of a reject file.
pub struct Reject<'a> {
    pub chunk: &'a ScannedChunk,
    /// Its index in the chunk.
    pub index: u32,
    pub mark: RecordMark,
    /// Its position among the file's records.
    pub(super) number: usize,
    file: &'a RejectFile,
}

impl RejectFile {
    /// Reads and matches the file at `index` of a replay's plan.
    pub fn open(plan: &Plan, index: usize, store: &Arc<Store>) -> Result<RejectFile> {
        let pager = Pager::new(store);
        let scanner = Scanner::new(plan, index);
        let path = &plan.files[index].path;
        let state = RejectState::read(path)?;
        let entries = Entries::read(path, &state, &pager)?;
        let mut records = pager.vec();
        let profile = scanner.scan(ByteStream::open(path)?, &mut |chunk| {
            chunk.own_records().for_each(|index| records.push(scanner.describe(chunk, index)));
            Ok(())
        })?;
        let comparison = Comparison::new(state, entries, records, &pager);
        let packing = Target::packing_of_rejects(&plan.targets, &plan.files[index]);
        let file = RejectFile { scanner, profile, comparison, pager, packing, reasons: OnceCell::new() };
        file.check().map(|()| file)
    }

    pub fn file(&self) -> &SourceFile {
        &self.scanner.files[self.scanner.index]
    }

    pub fn state(&self) -> &RejectState {
        &self.comparison.state
    }

    /// Fails if what has been read may be wrong.
    pub(super) fn check(&self) -> Result {
        self.pager.check()?;
        check_unchanged(self.file())
    }

    /// Streams all records in their order, context records too.
    pub fn for_each(&self, visit: &mut dyn FnMut(Reject<'_>) -> Result) -> Result {
        let mut numbers = 0..;
        self.scanner.scan(ByteStream::open(&self.file().path)?, &mut |chunk| {
            let mut records = chunk.own_records().zip(&mut numbers);
            records.try_for_each(|(index, number)| visit(self.reject(chunk, index, number)))
        })?;
        self.check()
    }

    pub(super) fn reject<'a>(&'a self, chunk: &'a ScannedChunk, index: u32, number: usize) -> Reject<'a> {
        Reject { chunk, index, mark: self.comparison.mark(number), number, file: self }
    }

    /// The first reason not to replay the file as it stands.
    pub(super) fn objection(&self, archive: &mut Archive) -> Result<Option<String>> {
        match self.comparison.objection(&self.file().path, &self.profile, archive) {
            None => spreadsheet::objection(self),
            objection => Ok(objection),
        }
    }

    /// The packed reasons of the entry at a position.
    pub(super) fn packed_reasons(&self, position: usize) -> Vec<u8> {
        let reasons = self.reasons.get_or_init(|| Reasons::read(&self.file().path, self.state(), &self.pager));
        reasons.of(&self.comparison.entries.get(position))
    }

    /// Whether some record was rejected with a code, or has lost the reasons that would tell.
    pub(super) fn may_have_reason(&self, code: &str) -> bool {
        let comparison = &self.comparison;
        let rejected = (0..comparison.len()).filter(|&number| !comparison.mark(number).is_context);
        rejected.filter_map(|number| comparison.position_of(number)).any(|position| {
            let reasons = self.packed_reasons(position);
            reasons.is_empty() || reasons_in(&reasons).any(|reason| reason.code == code.as_bytes())
        })
    }

    pub(super) fn reasons(&self, position: usize) -> Vec<RecordReason> {
        reasons_in(&self.packed_reasons(position)).map(RecordReason::from).collect()
    }
}

pub(super) fn check_unchanged(file: &SourceFile) -> Result {
    if FileStamp::of(&file.path) == file.stamp {
        return Ok(());
    }
    Err(RunError::new(format!("{} has changed since it was read; look at it again, and retry", file.path.display())))
}

impl Reject<'_> {
    pub fn record(&self) -> &Record {
        self.chunk.record(self.index)
    }

    /// The position of its entry in the state file. A record that an editor added has none.
    pub(super) fn position(&self) -> Option<usize> {
        self.file.comparison.position_of(self.number)
    }

    /// Why it was rejected, for [`reasons_in`]. An edit leaves that as it was.
    pub fn packed_reasons(&self) -> Vec<u8> {
        self.position().map(|position| self.file.packed_reasons(position)).unwrap_or_default()
    }

    pub fn reasons(&self) -> Vec<RecordReason> {
        self.position().map(|position| self.file.reasons(position)).unwrap_or_default()
    }

    /// The text with which it was rejected. There is none if it was added later, or changed in a file of version 1.
    pub fn rejected_text(&self) -> Option<String> {
        if !self.mark.is_changed {
            return Some(self.chunk.text(self.index));
        }
        Some(self.file.comparison.entries.text(self.position()?)).filter(|text| !text.is_empty())
    }
}
